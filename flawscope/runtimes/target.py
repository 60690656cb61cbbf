"""Choosing a runtime and a precision for this machine, and loading engines for that choice."""

import importlib.util
import os
from dataclasses import dataclass
from functools import cache
from importlib import metadata
from pathlib import Path
from weakref import WeakValueDictionary

from flawscope.errors import EngineError
from flawscope.models.networks import Network
from flawscope.runtimes import gpu, graphs
from flawscope.runtimes.engine import Engine

PRECISIONS = {  # the runtimes in the order in which they are preferred, each with its default precision first
    "tensorrt": ("fp16", "int8", "fp32"),
    "cuda": ("fp32", "fp16"),
    "openvino": ("int8", "bf16", "fp16", "fp32"),
    "onnxruntime": ("fp32", "fp16", "int8"),
}
_GPU_RUNTIMES = ("tensorrt", "cuda")
_CUDA_13 = 13000

# Recipes that use the same network share its engine, for as long as any of them holds it.
_loaded: WeakValueDictionary[str, Engine] = WeakValueDictionary()


@dataclass(frozen=True)
class Target:
    runtime: str
    precision: str
    int8_images: str = ""  # the user's own, as `int8_images.keep` names them

    def __str__(self) -> str:
        return f"{self.runtime} {self.precision}"

    @property
    def on_gpu(self) -> bool:
        return self.runtime in _GPU_RUNTIMES

    def fingerprint(self) -> list[object]:
        """What shapes an engine's numbers besides its graph."""
        return [self.precision, *self.builder()]

    def builder(self) -> list[object]:
        if self.runtime == "openvino":
            return [self.runtime, metadata.version("openvino"), offered(self.runtime)]
        card = gpu.first_gpu() if self.on_gpu else None
        from flawscope.runtimes.onnxruntime import ort

        version = importlib.import_module("tensorrt").__version__ if self.runtime == "tensorrt" else ort.__version__
        return [self.runtime, version, card and card.name, card and card.capability]

    def precision_of(self, network: Network) -> str:
        if self.runtime == "tensorrt":
            return network.precision_under(self.precision, "fp16")
        precision = network.precision_under(self.precision, "bf16" if "bf16" in offered(self.runtime) else "fp32")
        # The detector's top-k turns small errors into other boxes, and bf16 has few digits.
        return "fp32" if (network.kind, precision) == ("grounding_dino", "bf16") else precision

    def form_of(self, network: Network) -> str:
        """Which graph runs. bf16 is OpenVINO's doing, while TensorRT takes every type from the graph."""
        precision = self.precision_of(network)
        if precision == "int8" and self.runtime == "tensorrt":
            return "int8+fp16"
        return "fp32" if precision == "bf16" else precision

    def graph_key(self, network: Network) -> str:
        key = graphs.graph_key(network, self.form_of(network), self.int8_images)
        return f"{key}-{network.steps}" if network.steps else key

    def graph_file(self, network: Network) -> Path:
        return graphs.graph_file(network, self.form_of(network), self.int8_images)

    def engine_name(self, network: Network) -> str:
        return f"{self.graph_key(network)}-{self.runtime}-{self.precision_of(network)}".replace("+", "-")

    def plan_file(self, network: Network) -> Path:
        from flawscope.runtimes.tensorrt import plan_file

        return plan_file(network, self.form_of(network), self.graph_file(network), self.builder())

    def engine(self, network: Network) -> Engine:
        name = self.engine_name(network)
        engine = _loaded.get(name)
        if engine is None:
            engine = _loaded[name] = self._load(network)
        return engine

    def _load(self, network: Network) -> Engine:
        graph = self.graph_file(network)
        if network.kind == "sd_upscaler":
            from flawscope.runtimes.diffusion import DiffusionEngine

            return DiffusionEngine(graph.parent, network.steps, cuda=self.on_gpu)
        if self.runtime == "openvino":
            from flawscope.runtimes.openvino import OpenVinoEngine

            return OpenVinoEngine(graph, self.precision_of(network))
        if self.runtime == "tensorrt" and network.kind != "expert":  # A user's model may hold any operator.
            from flawscope.runtimes.tensorrt import TensorRtEngine

            return TensorRtEngine(self.plan_file(network), network)
        from flawscope.runtimes.onnxruntime import OnnxRuntimeEngine

        return OnnxRuntimeEngine(graph, cuda=self.runtime == "cuda")


def choose(
    runtime: str | None = None, precision: str | None = None, int8_images: str | os.PathLike[str] | None = None
) -> Target:
    """The fastest target on this machine. What the user asks for is given, or is an error."""
    if runtime is None:
        usable = (each for each in _GPU_RUNTIMES if precision in (None, *PRECISIONS[each]) and not obstacle(each))
        runtime = next(usable, "openvino")
    if runtime not in PRECISIONS:
        raise EngineError(f"There is no runtime {runtime!r}. Choose one of: {', '.join(PRECISIONS)}.")
    if cause := obstacle(runtime):
        raise EngineError(f"The {runtime} runtime {cause} Or use --runtime openvino.")
    if precision not in (None, *offered(runtime)):
        raise EngineError(
            f"{runtime} has no {precision!r} on this machine. Choose one of: {', '.join(offered(runtime))}."
        )
    if int8_images is None:
        return Target(runtime, precision or offered(runtime)[0])
    from flawscope.runtimes.int8_images import keep

    return Target(runtime, precision or offered(runtime)[0], keep(Path(int8_images)))


@cache
def offered(runtime: str) -> tuple[str, ...]:
    if runtime != "openvino":
        return PRECISIONS[runtime]
    from flawscope.runtimes.openvino import cpu_has_bf16

    return tuple(name for name in PRECISIONS[runtime] if name != "bf16" or cpu_has_bf16())


@cache
def obstacle(runtime: str) -> str | None:
    """What keeps a runtime from working here, and the remedy."""
    if runtime not in _GPU_RUNTIMES:
        return None
    card = gpu.first_gpu()
    if card is None:
        return "needs an NVIDIA GPU, and none answers. Check `nvidia-smi`, and in a container pass `--gpus all`."
    if card.cuda < _CUDA_13:
        return f"needs a driver for CUDA 13, and this one is for CUDA {card.cuda // 1000}. Upgrade the driver."
    if runtime == "tensorrt":
        found = all(importlib.util.find_spec(name) for name in ("tensorrt", "polygraphy"))
        return None if found else 'is not installed. Run `pip install ".[tensorrt]"` in Flawscope\'s folder.'
    from flawscope.runtimes.onnxruntime import has_cuda

    return None if has_cuda() else "needs the onnxruntime-gpu package. Install it in place of onnxruntime."
