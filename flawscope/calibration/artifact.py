"""A calibration: all that inspection needs of a recipe, for one set of engines, as kept in the cache."""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import BaseModel, ConfigDict

from flawscope.arrays import Array
from flawscope.calibration.augment import Clusters
from flawscope.checks import CHECKS
from flawscope.inference.coarse import FittedModel, Scorer
from flawscope.inference.preprocess import Preprocessed
from flawscope.inference.zoning import Areas
from flawscope.io import cache
from flawscope.models.presets import Preset
from flawscope.recipes.recipe import Settings
from flawscope.runtimes.engine import Engines
from flawscope.runtimes.target import Target
from flawscope.stages import frames, verdict
from flawscope.stages.augmentations import Variation
from flawscope.stages.exposure import Exposure
from flawscope.stages.frames import Camera
from flawscope.stages.geometry import Box
from flawscope.stages.memory_bank import MemoryBank
from flawscope.stages.registration import Template
from flawscope.stages.verdict import Thresholds

_METADATA = "calibration.json"
_CLUSTERS = ("whole", "close")
_KINDS: dict[str, Any] = {
    "memory": MemoryBank,
    "close_memory": MemoryBank,
    "template": Template,
    **CHECKS,
    **dict.fromkeys(_CLUSTERS, Clusters),
}
_CODE = [f"flawscope.{name}:*.py" for name in ("calibration", "checks", "inference", "stages")]


def method_key(preset: Preset, target: Target) -> str:
    """All that shapes a calibration, besides its recipe."""
    graphs = [target.graph_key(network) for network in (preset.text, *preset.inspecting())]
    code = cache.code_digest(
        *_CODE, "flawscope:data/*.toml", "flawscope:data/graphs/*", "flawscope.recipes:descriptions.py"
    )
    return cache.fingerprint(preset.model_dump(), graphs, target.fingerprint(), code)


@dataclass(frozen=True)
class LeftOut:
    """One of the recipe's images, as a model without it judges it."""

    sha256: str  # of its file
    digest: str  # of its pixels
    scores: dict[str, float]  # by check, on the users' scale. A good lesson and a lone part have none.
    suspect: bool = False
    learned_xy: tuple[tuple[float, float], ...] = ()  # what is taken for its defect, in fractions of the frame

    @property
    def score(self) -> float:
        return max(self.scores.values())

    @property
    def reasons(self) -> tuple[str, ...]:
        """Why it is a suspect."""
        return verdict.reasons(self.scores) or (max(self.scores, key=self.scores.__getitem__),)


@dataclass(frozen=True)
class Conclusions:
    """What the good images have shown."""

    parts: int  # distinct ones
    fixtured: bool
    variation: Variation
    exposure: Exposure  # the worst of them, each way
    good_scores: tuple[float, ...]  # by leave-one-out, on the users' scale
    left_out: tuple[LeftOut, ...]

    @property
    def suspects(self) -> list[LeftOut]:
        """Worst first."""
        return sorted((each for each in self.left_out if each.suspect), key=lambda each: -each.score)


class Metadata(BaseModel):
    model_config = ConfigDict(frozen=True)

    settings: Settings
    revision: str
    preset: Preset
    patch_px: int
    target: Target
    camera: Camera
    thresholds: Thresholds
    descriptions: tuple[str, ...]  # of the abnormal prompts, in order
    conclusions: Conclusions | None  # without good images

    def preprocessed(self, frame: Array) -> Preprocessed:
        return Preprocessed.of(frame.shape, lambda: frame, self.camera, self.preset, self.patch_px)

    def pockets(self, size_hw: Sequence[int], name: str) -> dict[str, Box]:
        return self.settings.tray.pockets(size_hw, name) if self.settings.tray else {}

    def shown(self, page: Array, name: str) -> Array:
        """A page of any shape as uint8, for a picture."""
        return frames.to_8_bit(page, replace(self.camera, fixed_size=False), name, self.settings.name)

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
    clusters: dict[str, Clusters] = field(default_factory=dict)  # for other precisions to follow

    def scorer(self, engines: Engines) -> Scorer:
        preset, settings, few_shot = self.metadata.preset, self.metadata.settings, self.fitted.memory is not None
        return Scorer(self.fitted, preset, engines, few_shot, settings.zones, settings.min_defect_size)

    def for_parts(self) -> "Calibration":
        """For frames of a single part, where the recipe is for trays."""
        settings = self.metadata.settings.model_copy(update={"tray": None})
        return replace(self, metadata=self.metadata.model_copy(update={"settings": settings}))

    def areas(self, pose: Array) -> Areas:
        settings = self.metadata.settings
        return Areas(self.fitted.ignored, settings.zones, pose, settings.min_defect_size)

    def save(self, folder: Path) -> None:
        (folder / _METADATA).write_text(self.metadata.model_dump_json(), "utf-8")
        own = {each.name: getattr(self.fitted, each.name) for each in fields(self.fitted)}
        held: dict[str, Any] = {**own, **self.fitted.checks, **self.clusters}
        for name, value in held.items():
            if value is not None and name != "checks":
                parts = {x.name: getattr(value, x.name) for x in fields(value)} if name in _KINDS else {"": value}
                for part, array in parts.items():
                    np.save(folder / f"{name}-{part}.npy", array)

    @classmethod
    def load(cls, folder: Path) -> "Calibration":
        metadata = Metadata.model_validate_json((folder / _METADATA).read_bytes())
        found: dict[str, Any] = {name: {} for name in metadata.thresholds.levels if metadata.conclusions}
        for path in folder.glob("*.npy"):
            name, part = path.stem.split("-")
            # Mapped, so that all the processes of a server share one copy.
            found.setdefault(name, {})[part] = np.asarray(np.load(path, mmap_mode="r"))
        known = {name: _KINDS[name](**arrays) if name in _KINDS else arrays[""] for name, arrays in found.items()}
        checks = {name: known.pop(name) for name in CHECKS if name in known}
        clusters = {name: known.pop(name) for name in _CLUSTERS if name in known}
        return cls(metadata, FittedModel(checks=checks, **known), clusters)
