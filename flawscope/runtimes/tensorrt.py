"""TensorRT, through NVIDIA's Polygraphy. Precision lives in the ONNX file, so every network is strongly typed."""

import importlib.util
import logging
import os
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from logging.handlers import BufferingHandler
from pathlib import Path
from typing import Any

import numpy as np
from polygraphy.backend import trt as backend
from polygraphy.cuda import cuda
from polygraphy.datatype import DataType
from polygraphy.exception import PolygraphyException
from polygraphy.logger import G_LOGGER

from flawscope.arrays import Array
from flawscope.errors import EngineError
from flawscope.io import cache
from flawscope.models.networks import ENCODERS, Network, max_batch
from flawscope.runtimes import profiles
from flawscope.runtimes.engine import in_batches
from flawscope.runtimes.onnxruntime import ort
from flawscope.runtimes.resident import Resident

PLAN_FILE = "model.plan"
# It would log to standard output, where JSON lines go. The parser's and the builder's causes are only in its errors.
G_LOGGER.module_severity, G_LOGGER.use_python_logging_system, G_LOGGER.colors = G_LOGGER.ERROR, True, False
_LOG = logging.getLogger("Polygraphy")
_CAUSES, _DEVICE = 5, "cuda"


def _show_cuda_runtime() -> None:
    """Polygraphy searches this variable when it first needs CUDA, and not the folder where CUDA 13's wheels keep it."""
    wheels = importlib.util.find_spec("nvidia")
    folders = [Path(each, "cu13", "lib") for each in (wheels and wheels.submodule_search_locations) or ()]
    known = [*filter(None, os.environ.get("LD_LIBRARY_PATH", "").split(os.pathsep))]
    if new := [str(each) for each in folders if each.is_dir() and str(each) not in known]:
        os.environ["LD_LIBRARY_PATH"] = os.pathsep.join(known + new)


@contextmanager
def _explained(what: str) -> Iterator[None]:
    _LOG.addHandler(logged := BufferingHandler(10**6))
    try:
        yield
    except (PolygraphyException, OSError) as error:
        causes = [each.getMessage().strip() for each in logged.buffer if each.levelno == logging.ERROR][:_CAUSES]
        told = " ".join([*causes, str(error)])
        raise EngineError(f"TensorRT could not {what}: {told} Try --runtime cuda.") from None
    finally:
        _LOG.removeHandler(logged)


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
        with _explained(f"build {network.kind}"):
            plan = backend.EngineBytesFromNetwork(parsed, config, save_timing_cache=str(timings))()
        (folder / PLAN_FILE).write_bytes(plan)
        profiles.require_like_fp32(TensorRtEngine(folder / PLAN_FILE, network), network, form)

    key = cache.fingerprint(builder, {name: asdict(span) for name, span in spans.items()})
    return cache.entry("plans", f"{graph.parent.name}-{key}", build) / PLAN_FILE


def _view(tensor: Resident) -> cuda.DeviceView:
    value = tensor.on(_DEVICE)
    return cuda.DeviceView(value.data_ptr(), tensor.shape, DataType.from_dtype(value.data_type(), "onnxruntime"))


class TensorRtEngine:
    def __init__(self, plan: Path, network: Network) -> None:
        _show_cuda_runtime()
        self._runner = backend.TrtRunner(backend.EngineFromBytes(plan.read_bytes()))
        with _explained(f"load {network.kind}"):
            self._runner.activate()
        self._kind, self._max_batch, self._lock = network.kind, max_batch(network.kind), threading.Lock()

    def run(self, inputs: Mapping[str, Array], outputs: Sequence[str]) -> list[Array]:
        return in_batches(self._run_some, inputs, outputs, self._max_batch)

    def _run_some(self, inputs: Mapping[str, Array], outputs: Sequence[str]) -> list[Any]:
        feed = {name: _view(x) if isinstance(x, Resident) else np.ascontiguousarray(x) for name, x in inputs.items()}
        stays = self._kind in ENCODERS
        # The runner has one context, and uses its output buffers again.
        with self._lock, _explained(f"run {self._kind}"):
            answer = self._runner.infer(feed, copy_outputs_to_host=not stays)
            return [self._kept(answer[name]) if stays else answer[name].copy() for name in outputs]

    def _kept(self, answer: cuda.DeviceView) -> Resident:
        """A copy on the GPU, in memory of ONNX Runtime's, which runs the graphs that come next."""
        value = ort.OrtValue.ortvalue_from_shape_and_type(list(answer.shape), np.float32, _DEVICE, 0)
        stream = self._runner.stream
        cuda.wrapper().memcpy(value.data_ptr(), answer.ptr, answer.nbytes, cuda.MemcpyKind.DeviceToDevice, stream.ptr)
        stream.synchronize()
        return Resident(values={_DEVICE: value})

    def __del__(self) -> None:
        if getattr(self, "_runner", None) and self._runner.is_active:
            self._runner.deactivate()
