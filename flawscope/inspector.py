"""The embedded runner: the pipeline in this process."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache, partial
from typing import TypeVar

from flawscope.arrays import Array
from flawscope.calibration import fit
from flawscope.calibration.artifact import Calibration
from flawscope.errors import ImageError
from flawscope.inference import graphs, pipeline
from flawscope.inference.experts import CALLABLE, CallableEngine, Expert
from flawscope.io.images import Image, find_images, name_of, read_pages
from flawscope.models.presets import Zoom
from flawscope.recipes.recipe import Recipe
from flawscope.result import Result
from flawscope.runtimes.target import Target, on_first_working

_AT_ONCE = 2  # images. The engines take one at a time, and meanwhile the other is decoded or scored.

T = TypeVar("T")
R = TypeVar("R")


def side_by_side(work: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """In order. No item is taken before there is a thread for it, so a long list needs no more memory."""
    from threadpoolctl import threadpool_limits

    # BLAS' own threads would spin beside the engine's, and cost more than all this gains.
    with threadpool_limits(1, "blas"), ThreadPoolExecutor(_AT_ONCE) as pool:
        begun = deque[Future[R]]()
        for item in items:
            begun.append(pool.submit(work, item))
            if len(begun) == _AT_ONCE:
                yield begun.popleft().result()
        yield from (each.result() for each in begun)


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
        for network in (*self.calibration.metadata.preset.inspecting(), *graphs.NETWORKS.values()):
            self.engines(network)  # A missing engine must fail now, and not on the first part that needs it.

    def inspect(self, image: Image) -> Result:
        """`image` is a path, encoded bytes, or an RGB or grey array. Raises ImageError if it cannot be inspected."""
        name = name_of(image)
        return self.inspect_pages(read_pages(image, name), name)

    def inspect_many(
        self, images: Iterable[Image] | str | os.PathLike[str]
    ) -> Iterator[tuple[Image, Result | ImageError]]:
        """Each image of a folder or a list, in order, with its result or why it has none."""

        def outcome(image: Image) -> tuple[Image, Result | ImageError]:
            try:
                return image, self.inspect(image)
            except ImageError as error:
                return image, error

        if isinstance(images, str | os.PathLike) and not (images := find_images([folder := images])):
            raise ImageError(f"{folder} holds no image files. Name images, or a folder of them.")
        return side_by_side(outcome, images)

    def inspect_pages(self, pages: list[Array], name: str) -> Result:
        return pipeline.inspect(pages, name, self.calibration, self.engines)
