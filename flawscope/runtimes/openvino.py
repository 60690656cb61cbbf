"""OpenVINO on a CPU."""

import os
import threading
from collections.abc import Mapping, Sequence
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import numpy as np

from flawscope.arrays import Array
from flawscope.errors import EngineError
from flawscope.privacy import import_without_telemetry
from flawscope.runtimes.engine import in_batches

ov = import_without_telemetry("openvino")

SHAPES_KEPT_VARIABLE = "FLAWSCOPE_SHAPES_KEPT"
_SHAPES_KEPT = 3  # Each takes about 100 MB over the encoder and the head, and inspection must stay under 1 GB.

Shapes = tuple[tuple[str, tuple[int, ...]], ...]


@cache
def cpu_has_bf16() -> bool:
    return "BF16" in ov.Core().get_property("CPU", "OPTIMIZATION_CAPABILITIES")


class OpenVinoEngine:
    """Compiles the graph for each input shape that it meets: a fixed shape runs about a fifth faster."""

    def __init__(self, graph: Path, precision: str, least_shapes: int = 1) -> None:
        self._graph = graph
        # Around INT8 layers, the rest of the graph runs in the fastest float type that the CPU has.
        self._float_type = "bf16" if precision == "bf16" or (precision == "int8" and cpu_has_bf16()) else "f32"
        self._requests: dict[Shapes, Any] = {}  # the least recently used first
        kept = os.environ.get(SHAPES_KEPT_VARIABLE) or str(_SHAPES_KEPT)
        if not kept.isdecimal() or not int(kept):
            raise EngineError(f"{SHAPES_KEPT_VARIABLE} is {kept!r}. Set it to a positive whole number.")
        self._kept = max(int(kept), least_shapes)
        self._lock = threading.Lock()

    @cached_property
    def _model(self) -> Any:
        """Its clones share its weights."""
        return ov.Core().read_model(self._graph)

    def _request(self, shapes: Shapes) -> Any:
        if shapes not in self._requests and len(self._requests) == self._kept:
            del self._requests[next(iter(self._requests))]  # before compiling, so that the two never add up
        self._requests[shapes] = self._requests.pop(shapes, None) or self._compile(shapes)
        return self._requests[shapes]

    def _compile(self, shapes: Shapes) -> Any:
        core = ov.Core()
        model = self._model.clone()
        model.reshape({name: list(shape) for name, shape in shapes})
        # Pinned threads would all sit on the first cores, also when several processes share the machine.
        settings = {"PERFORMANCE_HINT": "LATENCY", "ENABLE_CPU_PINNING": False}
        compiled = core.compile_model(model, "CPU", {**settings, "INFERENCE_PRECISION_HINT": self._float_type})
        used = compiled.get_property("INFERENCE_PRECISION_HINT").get_type_name()
        if used != self._float_type:
            raise EngineError(f"OpenVINO chose {used} where {self._float_type} was asked for. Use --precision fp32.")
        return compiled.create_infer_request()

    def run(self, inputs: Mapping[str, Array], outputs: Sequence[str]) -> list[Array]:
        # One item at a time: it already fills the cores, and its result then never depends on the batch.
        return in_batches(self._run_one, inputs, outputs, 1)

    def _run_one(self, inputs: Mapping[str, Array], outputs: Sequence[str]) -> list[Array]:
        with self._lock:
            request = self._request(tuple((name, x.shape) for name, x in inputs.items()))
            answer = request.infer({name: np.ascontiguousarray(x) for name, x in inputs.items()}, share_outputs=True)
            return [answer[name].copy() for name in outputs]
