"""A calibration: all that inspection needs of a recipe, for one set of engines, as kept in the cache."""

from dataclasses import asdict, dataclass, fields
from pathlib import Path

import numpy as np
from pydantic import BaseModel, ConfigDict

from flawscope.presets import Preset
from flawscope.recipe import Settings
from flawscope.runtimes.target import Target
from flawscope.stages.frames import Camera
from flawscope.stages.memory import Memory
from flawscope.stages.verdict import Thresholds

_FACTS = "calibration.json"


class Facts(BaseModel):
    model_config = ConfigDict(frozen=True)

    settings: Settings
    revision: str
    preset: Preset
    target: Target
    camera: Camera
    thresholds: Thresholds
    rotates: bool
    parts: tuple[int, ...]  # for each good image; near-copies share a number
    good_scores: tuple[float, ...]  # for each good image, by leave-one-out, on the users' scale
    odd: tuple[int, ...]  # the good images that are unlike the rest, and not used

    def made_by(self) -> dict[str, str]:
        """What a result says of its origin."""
        return {"recipe": self.settings.name, "revision": self.revision, **asdict(self.target)}


@dataclass(frozen=True)
class Calibration:
    facts: Facts
    memory: Memory

    def save(self, folder: Path) -> None:
        (folder / _FACTS).write_text(self.facts.model_dump_json(), "utf-8")
        for each in fields(Memory):
            np.save(folder / f"{each.name}.npy", getattr(self.memory, each.name))

    @classmethod
    def load(cls, folder: Path) -> "Calibration":
        facts = Facts.model_validate_json((folder / _FACTS).read_bytes())
        # Mapped, so that all the processes of a server share one copy.
        arrays = {path.stem: np.asarray(np.load(path, mmap_mode="r")) for path in folder.glob("*.npy")}
        return cls(facts, Memory(**arrays))
