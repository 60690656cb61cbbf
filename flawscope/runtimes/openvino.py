"""OpenVINO on a CPU."""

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


@cache
def cpu_has_bf16() -> bool:
    return "BF16" in ov.Core().get_property("CPU", "OPTIMIZATION_CAPABILITIES")


class OpenVinoEngine:
    """Compiled once, at first use, for every shape. Fixed shapes are a seventh faster, and take 100 MB each."""

    def __init__(self, graph: Path, precision: str) -> None:
        self._graph = graph
        # Around INT8 layers, the rest of the graph runs in the fastest float type that the CPU has.
        self._float_type = "bf16" if precision == "bf16" or (precision == "int8" and cpu_has_bf16()) else "f32"
        self._lock = threading.Lock()

    @cached_property
    def _request(self) -> Any:
        core = ov.Core()
        model = core.read_model(self._graph)
        model.reshape({each.any_name: ov.PartialShape([1, *list(each.partial_shape)[1:]]) for each in model.inputs})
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
            given = {name: np.ascontiguousarray(x) for name, x in inputs.items()}
            answer = self._request.infer(given, share_outputs=True)
            return [answer[name].copy() for name in outputs]
