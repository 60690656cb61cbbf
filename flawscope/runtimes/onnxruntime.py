"""ONNX Runtime, on a CPU or an NVIDIA GPU."""

import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, redirect_stdout
from pathlib import Path

import numpy as np

from flawscope.arrays import Array
from flawscope.errors import EngineError
from flawscope.privacy import import_without_telemetry

ort = import_without_telemetry("onnxruntime")

_CPU, _CUDA = "CPUExecutionProvider", "CUDAExecutionProvider"


def has_cuda() -> bool:
    return _CUDA in ort.get_available_providers()


@contextmanager
def _explained(what: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # Its errors have no base class of their own.
        raise EngineError(f"ONNX Runtime could not {what}: {error}") from error


class OnnxRuntimeEngine:
    def __init__(self, graph: Path, *, cuda: bool = False, any_weights: bool = False) -> None:
        """With `any_weights`, INT8 takes a slower multiply on a CPU whose usual one would saturate."""
        options = ort.SessionOptions()
        options.add_session_config_entry("session.x64quantprecision", str(int(any_weights)))
        options.log_severity_level = 3
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")  # The next stage needs the cores.
        if cuda:
            with redirect_stdout(sys.stderr):
                ort.preload_dlls()  # finds CUDA and cuDNN in the NVIDIA wheels that torch brings
        # TF32, the default, would make "fp32" untrue.
        providers = [(_CUDA, {"use_tf32": "0"}), _CPU] if cuda else [_CPU]
        with _explained(f"load {graph.parent.name}"):
            self._session = ort.InferenceSession(graph, options, providers=providers, enable_fallback=False)
        if cuda and _CUDA not in self._session.get_providers():
            raise EngineError(
                "ONNX Runtime could not start CUDA; its log above names the cause. "
                "Install CUDA 13 and cuDNN 9, or use --runtime openvino."
            )

    def run(self, inputs: Mapping[str, Array], outputs: Sequence[str]) -> list[Array]:
        with _explained("run"):
            return self._session.run(list(outputs), {name: np.ascontiguousarray(x) for name, x in inputs.items()})
