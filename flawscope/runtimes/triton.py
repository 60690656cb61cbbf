"""Another model of the same Triton server, called from a Python backend (BLS)."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import triton_python_backend_utils as triton

from flawscope.arrays import Array
from flawscope.errors import EngineError
from flawscope.runtimes.engine import in_batches


@dataclass(frozen=True)
class TritonEngine:
    model: str
    max_batch: int

    def run(self, inputs: Mapping[str, Array], outputs: Sequence[str]) -> list[Array]:
        return in_batches(self._call, inputs, outputs, self.max_batch)

    def _call(self, inputs: Mapping[str, Array], outputs: Sequence[str]) -> list[Array]:
        response = triton.InferenceRequest(
            model_name=self.model,
            inputs=[triton.Tensor(name, np.ascontiguousarray(x)) for name, x in inputs.items()],
            requested_output_names=list(outputs),
            preferred_memory=triton.PreferredMemory(triton.TRITONSERVER_MEMORY_CPU, 0),
        ).exec()
        if response.has_error():
            raise EngineError(f"{self.model} failed: {response.error().message()}")
        # The copy outlives the response, whose shared memory Triton then uses again.
        return [triton.get_output_tensor_by_name(response, name).as_numpy().copy() for name in outputs]
