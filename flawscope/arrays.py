"""The one array type. Shape, dtype and axis order stand in each docstring, where a type cannot hold them."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


def relative_error(found: Array, expected: Array) -> float:
    return float(np.linalg.norm(found - expected) / (np.linalg.norm(expected) + 1e-12))
