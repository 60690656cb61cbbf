"""Choosing a runtime and a precision for this machine, and loading engines for that choice."""

import ctypes
import sys
from dataclasses import dataclass
from functools import cache
from importlib import metadata
from weakref import WeakValueDictionary

from flawscope.errors import EngineError
from flawscope.networks import Network
from flawscope.runtimes.engine import Engine
from flawscope.runtimes.graphs import graph_file, graph_key

PRECISIONS = {"openvino": ("int8", "bf16", "fp32"), "onnxruntime": ("fp32", "int8"), "cuda": ("fp32",)}

# Recipes that use the same network share its engine, for as long as any of them holds it.
_loaded: WeakValueDictionary[tuple["Target", str], Engine] = WeakValueDictionary()


@dataclass(frozen=True)
class Target:
    runtime: str
    precision: str

    def __str__(self) -> str:
        return f"{self.runtime} {self.precision}"

    def fingerprint(self) -> list[object]:
        """What shapes an engine's numbers besides its graph."""
        if self.runtime == "openvino":
            from flawscope.runtimes.openvino import cpu_has_bf16

            return [str(self), metadata.version("openvino"), cpu_has_bf16()]
        from flawscope.runtimes.onnxruntime import ort

        return [str(self), ort.__version__]

    def engine(self, network: Network) -> Engine:
        key = (self, graph_key(network, self.precision))
        engine = _loaded.get(key)
        if engine is None:
            engine = _loaded[key] = self._load(network)
        return engine

    def _load(self, network: Network) -> Engine:
        graph = graph_file(network, self.precision)
        if self.runtime == "openvino":
            from flawscope.runtimes.openvino import OpenVinoEngine

            return OpenVinoEngine(graph, self.precision)
        from flawscope.runtimes.onnxruntime import OnnxRuntimeEngine

        return OnnxRuntimeEngine(graph, cuda=self.runtime == "cuda")


def choose(runtime: str | None = None, precision: str | None = None) -> Target:
    """The fastest target on this machine. What the user asks for is given, or is an error."""
    if runtime is None:
        runtime = "cuda" if precision in (None, *PRECISIONS["cuda"]) and _cuda_usable() else "openvino"
    if runtime not in PRECISIONS:
        raise EngineError(f"There is no runtime {runtime!r}. Choose one of: {', '.join(PRECISIONS)}.")
    if runtime == "cuda" and not _cuda_usable():
        raise EngineError(
            "The cuda runtime needs an NVIDIA GPU, a driver for CUDA 13 and the onnxruntime-gpu package. "
            "Install what is missing, or use --runtime openvino."
        )
    offered = PRECISIONS[runtime]
    if runtime == "openvino":
        from flawscope.runtimes.openvino import cpu_has_bf16

        offered = tuple(name for name in offered if name != "bf16" or cpu_has_bf16())
    if precision not in (None, *offered):
        raise EngineError(f"{runtime} has no {precision!r} on this machine. Choose one of: {', '.join(offered)}.")
    return Target(runtime, precision or offered[0])


@cache
def _cuda_usable() -> bool:
    # Ask the driver first: on a machine with no GPU, that spares the import of ONNX Runtime.
    try:
        driver = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return False
    version = ctypes.c_int()
    if driver.cuInit(0) or driver.cuDriverGetVersion(ctypes.byref(version)) or version.value < 13000:
        return False
    from flawscope.runtimes.onnxruntime import has_cuda

    return has_cuda()
