"""A calibration: all that inspection needs of a recipe, for one set of engines, as kept in the cache."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import BaseModel, ConfigDict

from flawscope import cache
from flawscope.arrays import Array
from flawscope.presets import Preset
from flawscope.recipe import Settings
from flawscope.runtimes.engine import Engines
from flawscope.runtimes.target import Target
from flawscope.scoring import Judge, Knowledge, Working
from flawscope.stages.exposure import Limits
from flawscope.stages.frames import Camera
from flawscope.stages.layout import Layout
from flawscope.stages.memory import Memory
from flawscope.stages.verdict import Thresholds
from flawscope.stages.views import Variation

_FACTS = "calibration.json"
_PARTS = {"memory": Memory, "close_memory": Memory, "layout": Layout}
_CODE = (
    *("calibrating", "calibration", "descriptions", "encoding", "fallback", "lessons", "references", "remembering"),
    *("scoring", "texts", "trials", "zooming"),
)


def method_key(preset: Preset, target: Target) -> str:
    """All that shapes a calibration, besides its recipe."""
    graphs = [target.graph_key(network) for network in (preset.text, *preset.inspecting())]
    own = (f"flawscope:{name}.py" for name in _CODE)
    code = cache.code_digest("flawscope.stages:*.py", "flawscope:data/descriptions.toml", *own)
    return cache.fingerprint(preset.model_dump(), graphs, target.fingerprint(), code)


class Facts(BaseModel):
    model_config = ConfigDict(frozen=True)

    settings: Settings
    revision: str
    preset: Preset
    patch_px: int
    target: Target
    camera: Camera
    exposure: Limits | None  # without good images
    thresholds: Thresholds
    descriptions: tuple[str, ...]  # of the abnormal prompts, in order
    variation: Variation
    parts: tuple[int, ...]  # for each good image; near-copies share a number
    good_scores: tuple[float, ...]  # for each good image, by leave-one-out, on the users' scale
    odd: tuple[int, ...]  # the good images that are unlike the rest, and not used

    def working(self, frame: Array) -> Working:
        return Working.of(frame, self.camera, self.preset, self.patch_px)

    def made_by(self) -> dict[str, str]:
        """What a result says of its origin."""
        return {
            "recipe": self.settings.name,
            "revision": self.revision,
            "runtime": self.target.runtime,
            "precision": self.target.precision,
        }


@dataclass(frozen=True)
class Calibration:
    facts: Facts
    knowledge: Knowledge

    def judge(self, engines: Engines) -> Judge:
        return Judge(self.knowledge, self.facts.preset, engines)

    def save(self, folder: Path) -> None:
        (folder / _FACTS).write_text(self.facts.model_dump_json(), "utf-8")
        for name, value in vars(self.knowledge).items():
            if value is not None:
                for field, array in vars(value).items() if name in _PARTS else [("", value)]:
                    np.save(folder / f"{name}-{field}.npy", array)

    @classmethod
    def load(cls, folder: Path) -> "Calibration":
        facts = Facts.model_validate_json((folder / _FACTS).read_bytes())
        found: dict[str, Any] = {}
        for path in folder.glob("*.npy"):
            name, field = path.stem.split("-")
            # Mapped, so that all the processes of a server share one copy.
            found.setdefault(name, {})[field] = np.asarray(np.load(path, mmap_mode="r"))
        known = {name: _PARTS[name](**arrays) if name in _PARTS else arrays[""] for name, arrays in found.items()}
        return cls(facts, Knowledge(**known))
