"""The one array type. Shape, dtype and axis order stand in each docstring, where a type cannot hold them."""

from typing import Any

from numpy.typing import NDArray

Array = NDArray[Any]
