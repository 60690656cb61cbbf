"""A calibration: all that inspection needs of a recipe, for one set of engines, as kept in the cache."""

from dataclasses import asdict, dataclass, fields
from pathlib import Path

import numpy as np
from pydantic import BaseModel, ConfigDict

from flawscope.presets import Preset
from flawscope.recipe import Settings
from flawscope.runtimes.target import Target
from flawscope.scoring import Knowledge
from flawscope.stages.frames import Camera
from flawscope.stages.memory import Memory
from flawscope.stages.verdict import Thresholds

_FACTS = "calibration.json"


class Facts(BaseModel):
    model_config = ConfigDict(frozen=True)

    settings: Settings
    revision: str
    preset: Preset
    patch_px: int
    target: Target
    camera: Camera
    thresholds: Thresholds
    descriptions: tuple[str, ...]  # of the abnormal prompts, in order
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
    knowledge: Knowledge

    def save(self, folder: Path) -> None:
        (folder / _FACTS).write_text(self.facts.model_dump_json(), "utf-8")
        for name, value in (
            vars(self.knowledge) | (vars(self.knowledge.memory) if self.knowledge.memory else {})
        ).items():
            if isinstance(value, np.ndarray):
                np.save(folder / f"{name}.npy", value)

    @classmethod
    def load(cls, folder: Path) -> "Calibration":
        facts = Facts.model_validate_json((folder / _FACTS).read_bytes())
        # Mapped, so that all the processes of a server share one copy.
        arrays = {path.stem: np.asarray(np.load(path, mmap_mode="r")) for path in folder.glob("*.npy")}
        memory = Memory(*(arrays.pop(each.name) for each in fields(Memory))) if "bank" in arrays else None
        return cls(facts, Knowledge(memory, **arrays))
