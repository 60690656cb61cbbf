"""Changing a live server's precision: load, calibrate, warm up, flip one pointer, and drain."""

import shutil
import threading
import time
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import tritonclient.grpc
from tritonclient.utils import InferenceServerException

from flawscope.calibration import Calibration
from flawscope.errors import ServerError
from flawscope.images import encode_png
from flawscope.runtimes.target import choose
from flawscope.serving import contract, repository
from flawscope.serving.catalogue import Catalogue, Home

_LOAD_SECONDS = 900
_IDLE_SECONDS = 60  # Old engines go once no request has used any of them for this long.
_CHANNEL = [
    ("grpc.max_send_message_length", -1),
    ("grpc.max_receive_message_length", -1),
    ("grpc.enable_http_proxy", 0),
]


class LiveServer:
    def __init__(self, address: str, recipes: Path, home: Home, backend: str, catalogue: Catalogue) -> None:
        self._recipes, self._home, self._backend, self.catalogue = recipes, home, backend, catalogue
        self._triton = tritonclient.grpc.InferenceServerClient(address, channel_args=_CHANNEL)
        self._lock = threading.Lock()
        self._swapped_at = 0.0

    def swap(self, precision: str) -> str:
        with self._lock:
            old = self.catalogue
            target = replace(choose(old.target.runtime, precision), int8_images=old.target.int8_images)
            new = repository.prepare(self._recipes, target)
            if lost := sorted(old.calibrations.keys() - new.calibrations.keys()):
                raise ServerError(f'Recipe "{lost[0]}" would be lost: {new.broken.get(lost[0], "its file is gone.")}')
            before = set(self._home.models.iterdir())
            try:
                repository.add_engines(new, self._home, self._backend)
                self._await(set(new.engines.values()))
                self.warm_up(new)
            except BaseException:
                for folder in set(self._home.models.iterdir()) - before:
                    self._remove(folder)
                raise
            self._home.point_at(new)
            self.catalogue, self._swapped_at = new, time.time()
            return f"Serving {', '.join(new.calibrations)} on {target}."

    def warm_up(self, catalogue: Catalogue) -> None:
        """Send each recipe a frame that does not pass, so that every engine compiles before a real one comes."""
        for recipe, folder in catalogue.calibrations.items():
            frame = np.full(Calibration.load(folder).facts.camera.typical_hw, 128, np.uint8)
            cv2.circle(frame, (frame.shape[1] // 2, frame.shape[0] // 2), min(frame.shape) // 20 + 2, (0,), cv2.FILLED)
            tensors = {
                "RECIPE": [recipe.encode()],
                "IMAGE": [encode_png(frame)],
                "CATALOGUE": [catalogue.name.encode()],
            }
            for step in contract.ENSEMBLES["inspect"]:
                inputs = [
                    tritonclient.grpc.InferInput(each.name, [1], "BYTES").set_data_from_numpy(
                        np.array(tensors[each.name], dtype=object)
                    )
                    for each in contract.STEPS[step].inputs
                    if each.name in tensors
                ]
                try:
                    tensors["FINDINGS"] = self._triton.infer(step, inputs).as_numpy("FINDINGS")
                except InferenceServerException as error:
                    raise ServerError(f'Recipe "{recipe}" fails on {catalogue.target}: {error.message()}') from None

    def drain(self) -> None:
        """Unload the engines that no request can still need."""
        if not self._swapped_at or time.time() < self._swapped_at + _IDLE_SECONDS or self._lock.locked():
            return
        with self._lock:
            wanted = {*self.catalogue.engines.values(), *contract.STEPS, *contract.ENSEMBLES}
            models = self._triton.get_inference_statistics(client_timeout=10).model_stats
            old = [model for model in models if model.name not in wanted]
            self._swapped_at = max((model.last_inference / 1000 for model in old), default=0)
            if time.time() >= self._swapped_at + _IDLE_SECONDS:
                for model in old:
                    self._remove(self._home.models / model.name)
                self._swapped_at = 0

    def _remove(self, folder: Path) -> None:
        shutil.rmtree(folder.rename(self._home.folder / f"old-{folder.name}"))

    def _await(self, names: set[str]) -> None:
        deadline = time.monotonic() + _LOAD_SECONDS
        if self._failures(names):  # of an earlier try, until Triton looks at the folder again
            time.sleep(2.5)
        while not all(self._triton.is_model_ready(name) for name in names):
            if (failures := self._failures(names)) or time.monotonic() > deadline:
                raise ServerError(f"Triton could not load an engine: {next(iter(failures), 'it took too long')}")
            time.sleep(0.1)

    def _failures(self, names: set[str]) -> list[str]:
        models = self._triton.get_model_repository_index().models
        return [
            each.reason
            for each in models
            if each.name in names and each.state == "UNAVAILABLE" and each.reason != "unloaded"
        ]
