"""A calibration: all that inspection needs of a recipe, for one set of engines, as kept in the cache."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import BaseModel, ConfigDict

from flawscope.arrays import Array
from flawscope.inference.coarse import FittedModel, Preprocessed, Scorer
from flawscope.io import cache
from flawscope.models.presets import Preset
from flawscope.recipes.file import Settings
from flawscope.runtimes.engine import Engines
from flawscope.runtimes.target import Target
from flawscope.stages.augmentations import Variation
from flawscope.stages.exposure import Limits
from flawscope.stages.frames import Camera
from flawscope.stages.layout import Layout
from flawscope.stages.memory_bank import MemoryBank
from flawscope.stages.verdict import Thresholds

_FACTS = "calibration.json"
_PARTS = {"memory": MemoryBank, "close_memory": MemoryBank, "layout": Layout}
_CODE = (*(f"flawscope.{name}:*.py" for name in ("calibration", "inference", "stages")), "flawscope:data/*.toml")


def method_key(preset: Preset, target: Target) -> str:
    """All that shapes a calibration, besides its recipe."""
    graphs = [target.graph_key(network) for network in (preset.text, *preset.inspecting())]
    code = cache.code_digest(*_CODE, "flawscope.recipes:descriptions.py")
    return cache.fingerprint(preset.model_dump(), graphs, target.fingerprint(), code)


class Metadata(BaseModel):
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

    def working(self, frame: Array) -> Preprocessed:
        return Preprocessed.of(frame, self.camera, self.preset, self.patch_px)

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
    metadata: Metadata
    fitted: FittedModel

    def scorer(self, engines: Engines) -> Scorer:
        return Scorer(self.fitted, self.metadata.preset, engines)

    def save(self, folder: Path) -> None:
        (folder / _FACTS).write_text(self.metadata.model_dump_json(), "utf-8")
        for name, value in vars(self.fitted).items():
            if value is not None:
                for field, array in vars(value).items() if name in _PARTS else [("", value)]:
                    np.save(folder / f"{name}-{field}.npy", array)

    @classmethod
    def load(cls, folder: Path) -> "Calibration":
        metadata = Metadata.model_validate_json((folder / _FACTS).read_bytes())
        found: dict[str, Any] = {}
        for path in folder.glob("*.npy"):
            name, field = path.stem.split("-")
            # Mapped, so that all the processes of a server share one copy.
            found.setdefault(name, {})[field] = np.asarray(np.load(path, mmap_mode="r"))
        known = {name: _PARTS[name](**arrays) if name in _PARTS else arrays[""] for name, arrays in found.items()}
        return cls(metadata, FittedModel(**known))
