"""TensorRT, through NVIDIA's Polygraphy. Precision lives in the ONNX file, so every network is strongly typed."""

import threading
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path

import numpy as np
from polygraphy.backend import trt as backend
from polygraphy.exception import PolygraphyException
from polygraphy.logger import G_LOGGER

from flawscope.arrays import Array
from flawscope.errors import EngineError
from flawscope.io import cache
from flawscope.models.networks import Network, max_batch
from flawscope.runtimes import profiles
from flawscope.runtimes.engine import in_batches

PLAN_FILE = "model.plan"
G_LOGGER.module_severity = G_LOGGER.CRITICAL  # It logs to standard output, where JSON lines go.


def plan_file(network: Network, form: str, graph: Path, builder: Sequence[object]) -> Path:
    """`builder` names the GPU and TensorRT's version. It is in the key, so a plan from any other is never loaded."""
    spans = profiles.profile(network)
    timings = cache.root() / "plans" / f"timings-{cache.fingerprint(builder)}"

    def build(folder: Path) -> None:
        shapes = backend.Profile()
        for name, span in spans.items():
            shapes.add(name, min=span.least, opt=span.usual, max=span.most)
        parsed = backend.NetworkFromOnnxPath(str(graph), strongly_typed=True)
        config = backend.CreateConfig(profiles=[shapes], load_timing_cache=str(timings))
        try:
            plan = backend.EngineBytesFromNetwork(parsed, config, save_timing_cache=str(timings))()
        except PolygraphyException as error:
            raise EngineError(f"TensorRT could not build {network.kind}: {error} Try --runtime cuda.") from None
        (folder / PLAN_FILE).write_bytes(plan)
        profiles.require_like_fp32(TensorRtEngine(folder / PLAN_FILE, network), network, form)

    key = cache.fingerprint(builder, {name: asdict(span) for name, span in spans.items()})
    return cache.entry("plans", f"{graph.parent.name}-{key}", build) / PLAN_FILE


class TensorRtEngine:
    def __init__(self, plan: Path, network: Network) -> None:
        self._runner = backend.TrtRunner(backend.EngineFromBytes(plan.read_bytes()))
        self._runner.activate()
        self._max_batch, self._lock = max_batch(network.kind), threading.Lock()

    def run(self, inputs: Mapping[str, Array], outputs: Sequence[str]) -> list[Array]:
        return in_batches(self._run_some, inputs, outputs, self._max_batch)

    def _run_some(self, inputs: Mapping[str, Array], outputs: Sequence[str]) -> list[Array]:
        with self._lock:  # The runner has one context, and uses its output buffers again.
            answer = self._runner.infer({name: np.ascontiguousarray(x) for name, x in inputs.items()})
            return [answer[name].copy() for name in outputs]

    def __del__(self) -> None:
        if getattr(self, "_runner", None) and self._runner.is_active:
            self._runner.deactivate()
