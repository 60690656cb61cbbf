"""A Python callable as the vision expert."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from flawscope.arrays import Array
from flawscope.errors import EngineError
from flawscope.models.networks import Network

Expert = Callable[[Array], Array]  # from a uint8 RGB image to a map from 0 to 1 that covers it, of any size
CALLABLE = Network(kind="expert", source="a callable")


@dataclass(frozen=True)
class CallableEngine:
    expert: Expert

    def run(self, inputs: Mapping[str, Array], outputs: Sequence[str]) -> list[Array]:
        # A copy, since the image is still to be encoded.
        maps = [np.asarray(self.expert(image.copy()), np.float32) for image in inputs["pixels"]]
        if maps[0].ndim != 2 or not maps[0].size:
            raise EngineError(f"The expert gave an array of shape {maps[0].shape}. It must give [rows, columns].")
        return [np.stack(maps)]
