"""The embedded runner: the pipeline in this process."""

import os
from functools import cache

from flawscope import pipeline
from flawscope.arrays import Array
from flawscope.calibrating import calibration_folder
from flawscope.calibration import Calibration
from flawscope.images import Image, name_of, read_pages
from flawscope.recipe import Recipe
from flawscope.result import Result
from flawscope.runtimes.target import choose


class Inspector:
    """Inspects images against one recipe. It keeps nothing of an image, and threads may share it."""

    def __init__(
        self, recipe: Recipe | str | os.PathLike[str], *, runtime: str | None = None, precision: str | None = None
    ) -> None:
        self.target = choose(runtime, precision)
        loaded = recipe if isinstance(recipe, Recipe) else Recipe.load(recipe)
        self.calibration = Calibration.load(calibration_folder(loaded, self.target))
        self.engines = cache(self.target.engine)
        for network in self.calibration.facts.preset.inspecting():
            self.engines(network)  # A missing engine must fail now, and not on the first part that needs it.

    def inspect(self, image: Image) -> Result:
        """`image` is a path, encoded bytes, or an RGB or grey array. Raises ImageError if it cannot be inspected."""
        name = name_of(image)
        return self.inspect_pages(read_pages(image, name), name)

    def inspect_pages(self, pages: list[Array], name: str) -> Result:
        findings = pipeline.detect(pages, name, self.calibration, self.engines)
        facts = self.calibration.facts
        return pipeline.outline(pipeline.prompt(findings, facts, self.engines), facts, self.engines)
