"""ONNX Runtime, on a CPU or an NVIDIA GPU."""

import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from flawscope.errors import EngineError
from flawscope.privacy import import_without_telemetry
from flawscope.runtimes.resident import Resident

ort = import_without_telemetry("onnxruntime")

_CPU, _CUDA = "CPUExecutionProvider", "CUDAExecutionProvider"
_HARMFUL = {"MatMulAddFusion"}  # It makes an INT8 layer of fixed size a Gemm, which then runs in floats.


def has_cuda() -> bool:
    return _CUDA in ort.get_available_providers()


@contextmanager
def _explained(what: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # Its errors have no base class of their own.
        raise EngineError(f"ONNX Runtime could not {what}: {error}") from error


class OnnxRuntimeEngine:
    def __init__(self, graph: Path, *, cuda: bool = False, any_weights: bool = False, resident: bool = False) -> None:
        """With `any_weights`, INT8 takes a slower multiply on a CPU whose usual one would saturate.

        With `resident`, its answers stay on the device until they are read.
        """
        self._device, self._resident = "cuda" if cuda else "cpu", resident
        options = ort.SessionOptions()
        options.enable_mem_pattern = False  # It would plan, and keep, a block of memory for each shape.
        if (allowed := cv2.getNumberOfCPUs()) < (os.cpu_count() or 0):  # It knows of no affinity mask or quota.
            options.intra_op_num_threads = allowed
        options.add_session_config_entry("session.x64quantprecision", str(int(any_weights)))
        options.log_severity_level = 3
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")  # The next stage needs the cores.
        if cuda:
            with redirect_stdout(sys.stderr):
                ort.preload_dlls()  # finds CUDA and cuDNN in the NVIDIA wheels that torch brings
        # TF32, the default, would make "fp32" untrue.
        providers = [(_CUDA, {"use_tf32": "0"}), _CPU] if cuda else [_CPU]
        with _explained(f"load {graph.parent.name}"):
            self._session = ort.InferenceSession(
                graph, options, providers=providers, enable_fallback=False, disabled_optimizers=_HARMFUL
            )
        if cuda and _CUDA not in self._session.get_providers():
            raise EngineError(
                "ONNX Runtime could not start CUDA; its log above names the cause. "
                "Install CUDA 13 and cuDNN 9, or use --runtime openvino."
            )

    def run(self, inputs: Mapping[str, Any], outputs: Sequence[str]) -> list[Any]:
        with _explained("run"):
            if not self._resident:
                return self._session.run(list(outputs), {name: np.asarray(x, order="C") for name, x in inputs.items()})
            binding = self._session.io_binding()
            given = {name: x if isinstance(x, Resident) else Resident(x) for name, x in inputs.items()}
            for name, tensor in given.items():
                binding.bind_ortvalue_input(name, tensor.on(self._device if tensor is inputs[name] else "cpu"))
            for name in outputs:
                binding.bind_output(name, self._device)
            self._session.run_with_iobinding(binding)
            binding.synchronize_outputs()
            return [Resident(values={self._device: value}) for value in binding.get_outputs()]
