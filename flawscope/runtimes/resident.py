"""Tensors that stay where the engines are. Between engines on a GPU, nothing passes through the host."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from flawscope.arrays import Array


@dataclass(eq=False)
class Resident:
    """It never changes. `np.asarray` reads it, and `on` takes it to a device; either copies at most once."""

    host: Array | None = None
    values: dict[str, Any] = field(default_factory=dict)  # ONNX Runtime's OrtValue, by device

    @cached_property
    def shape(self) -> tuple[int, ...]:
        return self.host.shape if self.host is not None else tuple(next(iter(self.values.values())).shape())

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        if self.host is None:
            self.host = next(iter(self.values.values())).numpy()
        return self.host.astype(dtype or self.host.dtype, copy=bool(copy))

    def on(self, device: str) -> Any:
        from flawscope.runtimes.onnxruntime import ort

        if device not in self.values:
            self.values[device] = ort.OrtValue.ortvalue_from_numpy(np.asarray(self, order="C"), device, 0)
        return self.values[device]
