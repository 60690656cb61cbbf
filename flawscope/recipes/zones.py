"""Named places on a part, the pockets of a tray, and how users write them."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Self

import cv2
import numpy as np
from pydantic import BaseModel, ConfigDict, Field, StrictBool, model_validator

from flawscope.errors import RecipeError
from flawscope.recipes.descriptions import read_toml
from flawscope.stages import pockets
from flawscope.stages.geometry import Box

MAX_ZONES, MAX_POCKETS = 64, 400
_EXAMPLE = "Write each zone as [zones.head], with points = [[10, 10], [200, 10], [200, 90]]"

Px = Annotated[float, Field(ge=-1e6, le=1e6, strict=True)]


class Zone(BaseModel):
    """A polygon, in px of the recipe's zone image. Where zones overlap, the later one holds."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    name: Annotated[str, Field(min_length=1, max_length=100)]
    points: Annotated[tuple[tuple[Px, Px], ...], Field(min_length=3, max_length=1000)]
    sensitivity: Annotated[float, Field(ge=0.1, le=10, strict=True)] = 1  # multiplies its scores
    min_defect_size: Annotated[float, Field(ge=1, strict=True)] | None = None
    ignored: StrictBool = False

    @model_validator(mode="after")
    def _has_area(self) -> Self:
        if cv2.contourArea(cv2.convexHull(np.array(self.points, np.float32))) < 4:
            raise ValueError("its points enclose nothing. Give them in px")
        return self


class Tray(BaseModel):
    """A grid of equal pockets, each of which holds one part."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    columns: Annotated[int, Field(ge=1)]
    rows: Annotated[int, Field(ge=1)]
    box: tuple[int, int, int, int] | None = None  # left, top, right and bottom of the grid; by default, the frame

    @model_validator(mode="after")
    def _is_possible(self) -> Self:
        if self.columns * self.rows > MAX_POCKETS:
            raise ValueError(f"a tray has at most {MAX_POCKETS} pockets")
        if self.box and not (0 <= self.box[0] < self.box[2] and 0 <= self.box[1] < self.box[3]):
            raise ValueError("its box is left, top, right and bottom, in px")
        return self

    def pockets(self, size_hw: Sequence[int], name: str) -> dict[str, Box]:
        return pockets.boxes(size_hw, self.columns, self.rows, self.box, name)

    def __str__(self) -> str:
        return f"{self.columns}x{self.rows}" + ("@" + ",".join(map(str, self.box)) if self.box else "")


def tray_fields(text: str) -> dict[str, object]:
    """From COLUMNSxROWS, or COLUMNSxROWS@LEFT,TOP,RIGHT,BOTTOM."""
    found = re.fullmatch(r"(\d{1,9})[x×](\d{1,9})(?:@((?:\d{1,9},){3}\d{1,9}))?", "".join(text.lower().split()))
    if not found:
        raise RecipeError(f"The tray {text!r} is not COLUMNSxROWS, as in 4x3, or 4x3@LEFT,TOP,RIGHT,BOTTOM.")
    return {"columns": found[1], "rows": found[2], "box": found[3] and found[3].split(",")}


def read(path: Path) -> tuple[list[dict[str, object]], Path | None]:
    """Each zone's fields, and the image that they were drawn on."""
    told = read_toml(path, _EXAMPLE)
    zones, image = told.pop("zones", None), told.pop("image", None)
    if told:
        raise RecipeError(f"{path} has the unknown key {next(iter(told))!r}. Its keys are `image` and `zones`.")
    if not isinstance(zones, dict) or not zones or not all(isinstance(each, dict) for each in zones.values()):
        raise RecipeError(f"{path} names no zones. {_EXAMPLE}")
    if not isinstance(image, str | None):
        raise RecipeError(f'{path}: `image` is {image!r}. Name a file, as in image = "good/1.png".')
    return [{"name": name} | fields for name, fields in zones.items()], path.parent / image if image else None
