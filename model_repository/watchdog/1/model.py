import json
import threading
from typing import Any

import numpy as np
import triton_python_backend_utils as triton

from flawscope.monitoring import watchdog


class TritonPythonModel:
    """One process for what must see all parts, or must go on while none comes. It is light, and starts quickly."""

    def initialize(self, args: dict[str, str]) -> None:
        self._stop = threading.Event()
        self._disks = threading.Thread(target=watchdog.watch_disks, args=(self._stop,), daemon=True)
        self._disks.start()

    def execute(self, requests: list[Any]) -> list[Any]:
        scored = (json.loads(triton.get_input_tensor_by_name(each, "SCORED").as_numpy().item()) for each in requests)
        ratios = (np.array([watchdog.follow_drift(**each)], np.float32) for each in scored)
        return [triton.InferenceResponse([triton.Tensor("DRIFT", ratio)]) for ratio in ratios]

    def finalize(self) -> None:
        self._stop.set()
        self._disks.join()
