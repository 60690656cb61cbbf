"""What was drawn in the browser, as a recipe's settings."""

from typing import Annotated, Any

import cv2
import numpy as np
from pydantic import Field, TypeAdapter, ValidationError

from flawscope.errors import ConsoleError
from flawscope.io.images import read_pages
from flawscope.recipes.recipe import Recipe
from flawscope.recipes.zones import Px
from flawscope.stages.screening import ignored_on

_POLYGONS = TypeAdapter(list[Annotated[list[tuple[Px, Px]], Field(min_length=3)]])


def as_settings(given: dict[str, Any], recipe: Recipe) -> dict[str, Any]:
    """`masked` are polygons that join the ignore mask, or with `clear_mask` replace it. The rest are settings."""
    settings = {name: value for name, value in given.items() if name not in ("masked", "clear_mask")}
    try:
        polygons = _POLYGONS.validate_python(given.get("masked", []))
    except ValidationError:
        raise ConsoleError("A masked area needs three points or more. Draw it again.") from None
    kept = None if given.get("clear_mask") else recipe.ignored
    if not polygons:
        return settings | ({} if kept == recipe.ignored else {"ignore": None})
    if not (drawn_on := recipe.zone_image or next((each.png for each in recipe.good_images), None)):
        raise ConsoleError("A mask is drawn on a good image. Enrol some first.")
    size_hw = read_pages(drawn_on, "")[0].shape[:2]
    mask = (ignored_on(read_pages(kept, "")[0], size_hw) if kept else np.zeros(size_hw, bool)).astype(np.uint8)
    for points in polygons:  # One at a time, or their overlap would be a hole.
        cv2.fillPoly(mask, [np.rint(points).astype(np.int32)], (1,))
    return settings | {"ignore": mask}
