"""The page of the images that enrolment set aside."""

from pathlib import Path

from flawscope.errors import FlawscopeError, ImageError
from flawscope.inspector import Inspector
from flawscope.recipes.recipe import Recipe
from flawscope.reports import overlay, page
from flawscope.stages import frames

_SIDE = 560


def write_page(recipe: Recipe, inspector: Inspector, path: Path) -> None:
    if path.suffix.lower() not in (".html", ".htm"):
        raise FlawscopeError(f"{path} is not the name of a page. End it in .html.")
    pictures = []
    for each in recipe.suspects:
        small = overlay.shrunk(frames.scaled(each.pixels(), inspector.calibration.metadata.camera), _SIDE)
        try:
            pictures.append(page.inline(overlay.draw(small, inspector.inspect(each.png), _SIDE)))
        except ImageError:  # A black or blurred frame has nothing to outline.
            pictures.append(page.inline(small))
    page.write("suspects.html", path, recipe=recipe, pictures=pictures)
