"""Has each patch the colour and shade that such a patch has on good parts? The encoder hardly sees either."""

from dataclasses import dataclass
from typing import ClassVar, Self

import cv2
import numpy as np

from flawscope.checks.interface import Examples, Features, Reading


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

    def score(self, frame: Features) -> Reading:
        # A patch on an edge mixes two colours in any shares, but its neighbours do not.
        return Reading(cv2.blur((frame.colour_gaps * frame.weights).astype(np.float32), (3, 3)), ["wrong colour"])
