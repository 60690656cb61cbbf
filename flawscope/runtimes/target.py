"""Choosing a runtime and a precision for this machine, and loading engines for that choice."""

import ctypes
import sys
from dataclasses import dataclass
from functools import cache
from importlib import metadata
from pathlib import Path
from weakref import WeakValueDictionary

from flawscope.errors import EngineError
from flawscope.networks import Network
from flawscope.runtimes import graphs
from flawscope.runtimes.engine import Engine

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
            return [str(self), metadata.version("openvino"), _offered(self.runtime)]
        from flawscope.runtimes.onnxruntime import ort

        return [str(self), ort.__version__]

    def precision_of(self, network: Network) -> str:
        return network.precision_under(self.precision, "bf16" if "bf16" in _offered(self.runtime) else "fp32")

    def graph_key(self, network: Network) -> str:
        return graphs.graph_key(network, self.precision_of(network)) + f"-{network.steps}" * bool(network.steps)

    def graph_file(self, network: Network) -> Path:
        return graphs.graph_file(network, self.precision_of(network))

    def engine(self, network: Network) -> Engine:
        key = (self, self.graph_key(network))
        engine = _loaded.get(key)
        if engine is None:
            engine = _loaded[key] = self._load(network)
        return engine

    def _load(self, network: Network) -> Engine:
        graph = self.graph_file(network)
        if network.kind == "sd_upscaler":
            from flawscope.runtimes.diffusion import DiffusionEngine

            return DiffusionEngine(graph.parent, network.steps, cuda=self.runtime == "cuda")
        if self.runtime == "openvino":
            from flawscope.runtimes.openvino import OpenVinoEngine

            # SAM's decoder is small, and has a shape for each number of points.
            return OpenVinoEngine(graph, self.precision_of(network), 4 if network.kind == "sam_decoder" else 1)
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
    offered = _offered(runtime)
    if precision not in (None, *offered):
        raise EngineError(f"{runtime} has no {precision!r} on this machine. Choose one of: {', '.join(offered)}.")
    return Target(runtime, precision or offered[0])


@cache
def _offered(runtime: str) -> tuple[str, ...]:
    if runtime != "openvino":
        return PRECISIONS[runtime]
    from flawscope.runtimes.openvino import cpu_has_bf16

    return tuple(name for name in PRECISIONS[runtime] if name != "bf16" or cpu_has_bf16())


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
