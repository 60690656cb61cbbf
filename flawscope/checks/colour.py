"""Has each patch the colour and shade that such a patch has on good parts? The encoder hardly sees either."""

from dataclasses import dataclass
from typing import ClassVar, Self

import cv2
import numpy as np
from array_api_compat import array_namespace

from flawscope.arrays import Array
from flawscope.checks.interface import Examples, Features, Reading, Run
from flawscope.stages.foreground import LIGHTNESS
from flawscope.stages.tensors import Named, median

_BLACK = 16 * LIGHTNESS  # With this added to L, a change of light scales all three axes alike.
_LIGHT = 1.5  # the most by which it does so


@dataclass(frozen=True)
class Colour:
    """It needs no fitting, since the memory bank holds the colours."""

    least: ClassVar[float] = 5  # Lab units. A lamp that is 3% warmer moves white by about 4.
    spread: ClassVar[float] = 0.4
    share: ClassVar[float] = 0.1
    gross: ClassVar[bool] = True
    patches: ClassVar[int] = 2

    @classmethod
    def fit(cls, examples: Examples) -> Self:
        return cls()

    @staticmethod
    def graph(colours: Array, neighbour_colours: Array, sources: Array) -> Named:
        """From each patch's colour to the nearest of its neighbours', in the light of this frame."""
        xp = array_namespace(colours)
        own, theirs = (
            xp.concat([each[:1] + _BLACK, each[1:]])
            for each in (
                colours.reshape(-1, 1, 3).swapaxes(0, 2),
                neighbour_colours[sources.reshape(-1)].swapaxes(0, 2),
            )
        )
        offsets = theirs - own * median(theirs[0, 0] / own[0, 0]).clip(1 / _LIGHT, _LIGHT)
        return {"gaps": xp.sqrt(xp.min((offsets * offsets).sum(0), axis=0)).reshape(sources.shape)}

    def score(self, frame: Features, run: Run) -> Reading:
        (gaps,) = run("gaps", colours=frame.colours, neighbour_colours=frame.neighbour_colours, sources=frame.sources)
        # A patch on an edge mixes two colours in any shares, but its neighbours do not.
        return Reading(cv2.blur(np.multiply(gaps, frame.weights), (3, 3)), ["wrong colour"])
