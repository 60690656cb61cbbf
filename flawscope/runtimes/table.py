"""All that differs between the runtimes. Each imports its library only when it is used."""

import importlib
import importlib.util
from collections.abc import Callable
from dataclasses import dataclass
from importlib import metadata
from typing import TYPE_CHECKING

from flawscope.models.networks import ENCODERS, Network
from flawscope.runtimes import gpu
from flawscope.runtimes.engine import Engine
from flawscope.runtimes.graphs import FUSED, cpu_has_only_avx2, cpu_int8_form

if TYPE_CHECKING:
    from flawscope.runtimes.target import Target

_CUDA_13, _LEAST_CAPABILITY = 13000, 7.5  # CUDA 13 runs on no older GPU.


@dataclass(frozen=True)
class Runtime:
    precisions: tuple[str, ...]  # the default first
    load: Callable[["Target", Network], Engine]
    version: Callable[[], str]
    obstacle: Callable[[], str | None] = lambda: None  # what keeps it from working here, and the remedy
    lacking: Callable[[], tuple[str, ...]] = tuple  # the precisions that this machine cannot give it
    on_gpu: bool = False
    narrow_float: str = "fp32"  # what networks that are not quantised run in beside INT8 ones, if it is to be had
    int8_form: Callable[[], str] = cpu_int8_form  # of the graph
    reference: str = "onnxruntime"  # the runtime whose FP32 it is held to
    triton_backend: str | None = None  # the native one that runs its engines


def _tensorrt(target: "Target", network: Network) -> Engine:
    if network.kind == "expert":  # A user's model may hold any operator.
        return _onnxruntime(target, network)
    from flawscope.runtimes.tensorrt import TensorRtEngine

    return TensorRtEngine(target.plan_file(network), network)


def _onnxruntime(target: "Target", network: Network) -> Engine:
    from flawscope.runtimes.onnxruntime import OnnxRuntimeEngine

    return OnnxRuntimeEngine(
        target.graph_file(network), cuda=target.runtime == "cuda", resident=network.kind in ENCODERS
    )


def _openvino(target: "Target", network: Network) -> Engine:
    from flawscope.runtimes.openvino import OpenVinoEngine

    return OpenVinoEngine(target.graph_file(network), target.precision_of(network))


def _onnxruntime_version() -> str:
    from flawscope.runtimes.onnxruntime import ort

    return str(ort.__version__)


def _openvino_lacks() -> tuple[str, ...]:
    from flawscope.runtimes.openvino import cpu_has_bf16

    return () if cpu_has_bf16() else ("bf16",)


def _no_gpu() -> str | None:
    if (card := gpu.first_gpu()) is None:
        return "needs an NVIDIA GPU, and none answers. Check `nvidia-smi`, and in a container pass `--gpus all`."
    if float(card.capability) < _LEAST_CAPABILITY:
        return f"needs a GPU of compute capability {_LEAST_CAPABILITY} or later, and {card.name} has {card.capability}."
    if card.cuda < _CUDA_13:
        return f"needs a driver for CUDA 13, and this one is for CUDA {card.cuda // 1000}. Upgrade the driver."
    return None


def _no_tensorrt() -> str | None:
    found = all(importlib.util.find_spec(name) for name in ("tensorrt", "polygraphy"))
    return None if found else 'is not installed. Run `pip install ".[tensorrt]"` in Flawscope\'s folder.'


def _no_cuda() -> str | None:
    from flawscope.runtimes.onnxruntime import has_cuda

    return None if has_cuda() else "needs the onnxruntime-gpu package. Install it in place of onnxruntime."


RUNTIMES = {  # mostly the fastest first
    "tensorrt": Runtime(
        ("fp16", "int8", "fp32"),
        _tensorrt,
        lambda: str(importlib.import_module("tensorrt").__version__),
        lambda: _no_gpu() or _no_tensorrt() or _no_cuda(),  # The first look's own graphs run on that.
        on_gpu=True,
        narrow_float="fp16",
        int8_form=lambda: "int8+fp16",  # TensorRT takes every type from the graph.
        triton_backend="tensorrt",
    ),
    "cuda": Runtime(
        ("fp32", "fp16"),
        _onnxruntime,
        _onnxruntime_version,
        lambda: _no_gpu() or _no_cuda(),
        on_gpu=True,
        reference="cuda",
        triton_backend="onnxruntime",
    ),
    "openvino": Runtime(
        ("int8", "bf16", "fp16", "fp32"),
        _openvino,
        lambda: metadata.version("openvino"),
        lacking=_openvino_lacks,
        narrow_float="bf16",
        reference="openvino",
    ),
    "onnxruntime": Runtime(
        ("int8", "fp16", "fp32") if cpu_has_only_avx2() else ("fp32", "fp16", "int8"),
        _onnxruntime,
        _onnxruntime_version,
        int8_form=lambda: cpu_int8_form() + FUSED,
        triton_backend="onnxruntime",
    ),
}


def preferred() -> list[str]:
    """With AVX2 alone, OpenVINO's INT8 is no faster than its FP32, and ONNX Runtime's is."""
    return sorted(RUNTIMES, key=lambda name: name == "openvino" and cpu_has_only_avx2())
