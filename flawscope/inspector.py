"""The embedded runner: the pipeline in this process."""

import os
from functools import cache, partial

from flawscope.arrays import Array
from flawscope.calibration import fit
from flawscope.calibration.artifact import Calibration
from flawscope.inference import pipeline
from flawscope.inference.experts import CALLABLE, CallableEngine, Expert
from flawscope.io.images import Image, name_of, read_pages
from flawscope.models.presets import Zoom
from flawscope.recipes.recipe import Recipe
from flawscope.result import Result
from flawscope.runtimes.target import Target, on_first_working


class Inspector:
    """Inspects images against one recipe. It keeps nothing of an image, and threads may share it.

    `expert` chooses where to zoom, in place of the recipe's. A callable cannot be cached, so this calibrates anew.
    """

    def __init__(
        self,
        recipe: Recipe | str | os.PathLike[str],
        *,
        runtime: str | None = None,
        precision: str | None = None,
        expert: Expert | None = None,
    ) -> None:
        loaded = recipe if isinstance(recipe, Recipe) else Recipe.load(recipe)
        on_first_working(partial(self._load, loaded, expert), runtime, precision)

    def _load(self, loaded: Recipe, expert: Expert | None, target: Target) -> None:
        self.target = target
        self.engines = cache(
            lambda network: CallableEngine(expert) if expert and network == CALLABLE else target.engine(network)
        )
        if expert:
            preset = fit.preset_of(loaded)
            preset = preset.model_copy(update={"expert": CALLABLE, "zoom": preset.zoom or Zoom()})
            self.calibration = fit.derive(loaded, preset, target, self.engines)
        else:
            self.calibration = Calibration.load(fit.calibration_folder(loaded, target))
        for network in self.calibration.metadata.preset.inspecting():
            self.engines(network)  # A missing engine must fail now, and not on the first part that needs it.

    def inspect(self, image: Image) -> Result:
        """`image` is a path, encoded bytes, or an RGB or grey array. Raises ImageError if it cannot be inspected."""
        name = name_of(image)
        return self.inspect_pages(read_pages(image, name), name)

    def inspect_pages(self, pages: list[Array], name: str) -> Result:
        return pipeline.inspect(pages, name, self.calibration, self.engines)
