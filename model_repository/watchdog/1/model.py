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
        return [self._respond(each) for each in requests]

    def _respond(self, request: Any) -> Any:
        told = {tensor.name(): json.loads(tensor.as_numpy().item()) for tensor in request.inputs()}
        if "STATION" in told:
            watchdog.follow_station(**told["STATION"])
        ratio = watchdog.follow_drift(**told["SCORED"]) if "SCORED" in told else 1
        return triton.InferenceResponse([triton.Tensor("DRIFT", np.array([ratio], np.float32))])

    def finalize(self) -> None:
        self._stop.set()
        self._disks.join()
