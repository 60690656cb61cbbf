"""A calibration: all that inspection needs of a recipe, for one set of engines, as kept in the cache."""

from dataclasses import dataclass, fields
from pathlib import Path

import numpy as np
from pydantic import BaseModel, ConfigDict
from safetensors import numpy as safetensors

from flawscope.presets import Preset
from flawscope.recipe import Settings
from flawscope.runtimes.target import Target
from flawscope.stages.frames import Camera
from flawscope.stages.memory import Memory
from flawscope.stages.verdict import Thresholds

_FACTS, _ARRAYS = "calibration.json", "arrays.safetensors"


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


@dataclass(frozen=True)
class Calibration:
    facts: Facts
    memory: Memory

    def save(self, folder: Path) -> None:
        (folder / _FACTS).write_text(self.facts.model_dump_json(), "utf-8")
        arrays = {each.name: np.ascontiguousarray(getattr(self.memory, each.name)) for each in fields(Memory)}
        (folder / _ARRAYS).write_bytes(safetensors.save(arrays))

    @classmethod
    def load(cls, folder: Path) -> "Calibration":
        facts = Facts.model_validate_json((folder / _FACTS).read_bytes())
        return cls(facts, Memory(**safetensors.load_file(folder / _ARRAYS)))
