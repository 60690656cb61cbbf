"""Changing a live server's precision or recipes: load, calibrate, warm up, flip one pointer, and drain."""

import shutil
import threading
import time
from collections.abc import Callable, Collection
from dataclasses import replace
from functools import partial
from pathlib import Path

import cv2
import grpc
import numpy as np
import tritonclient.grpc
from tritonclient.utils import InferenceServerException

from flawscope.arrays import Array
from flawscope.calibration.artifact import Calibration, Metadata
from flawscope.errors import ServerError
from flawscope.io.images import encode_lossless
from flawscope.runtimes.target import choose
from flawscope.serving import contract, preparing, repository
from flawscope.serving.context import RequestContext
from flawscope.serving.manifest import Home, Manifest
from flawscope.serving.supervisor import Ports

_LOAD_SECONDS = 900
_IDLE_SECONDS = 60  # Old engines go once no request has used any of them for this long.


class LiveServer:
    def __init__(self, ports: Ports, recipes: Path, home: Home, backend: str, manifest: Manifest) -> None:
        self._recipes, self._home, self._backend, self.manifest = recipes, home, backend, manifest
        self._triton = ports.connect()
        self._lock = threading.Lock()
        self._swapped_at = 0.0

    def serving(self) -> str:
        return f"Serving {', '.join(self.manifest.calibrations)} on {self.manifest.target}"

    def swap(self, precision: str, keep: Callable[[str], None] = lambda _: None) -> str:
        """`keep` is called when all is ready. If it fails, nothing changes."""
        with self._lock:
            old = self.manifest
            target = replace(choose(old.target.runtime, precision), int8_images=old.target.int8_images)
            new = preparing.prepare(self._recipes, target)
            if lost := sorted(old.calibrations.keys() - new.calibrations.keys()):
                raise ServerError(f'Recipe "{lost[0]}" would be lost: {new.broken.get(lost[0], "its file is gone.")}')
            self._change_to(new, partial(keep, precision))
            return f"{self.serving()}."

    def reload(self) -> list[str]:
        """Take up the recipes as they are now, and say what changed."""
        with self._lock:
            old = self.manifest
            self._change_to(new := preparing.prepare(self._recipes, old.target, old))
        told = [
            f'Keeping the earlier "{name}": {cause}' if name in new.calibrations else f'Not serving "{name}": {cause}'
            for name, cause in new.broken.items()
            if cause != old.broken.get(name)
        ]
        told += [f'No longer serving "{name}".' for name in old.calibrations if name not in new.calibrations]
        changed = {name: at for name, at in new.calibrations.items() if at != old.calibrations.get(name)}
        return told + [
            f'Serving "{name}", revision {Calibration.load(at).metadata.revision}.' for name, at in changed.items()
        ]

    def _change_to(self, new: Manifest, when_ready: Callable[[], None] = lambda: None) -> None:
        before = set(self._home.models.iterdir())
        try:
            repository.add_engines(new, self._home, self._backend)
            self._await(set(new.engines.values()))
            self.warm_up(new, set(self.manifest.calibrations.values()))
            when_ready()
        except BaseException:
            for folder in set(self._home.models.iterdir()) - before:
                self._remove(folder)
            raise
        self._home.point_at(new)
        self.manifest, self._swapped_at = new, time.time()

    def warm_up(self, manifest: Manifest, warm: Collection[Path] = ()) -> None:
        """Send each recipe a frame that does not pass, so that every engine compiles before a real one comes."""
        for recipe, folder in manifest.calibrations.items():
            if folder in warm:
                continue
            context = RequestContext(recipe=recipe, manifest=manifest.name, warm_up=True).model_dump_json().encode()
            image = encode_lossless(_mosaic(Calibration.load(folder).metadata))
            tensors = {"CONTEXT": np.array([context], object), "IMAGE": np.array([image], object)}
            for step in contract.ENSEMBLES["inspect"][1:]:
                given = {each.name: tensors[each.name] for each in contract.STEPS[step].inputs if each.name in tensors}
                inputs = [
                    tritonclient.grpc.InferInput(name, x.shape, "BYTES").set_data_from_numpy(x)
                    for name, x in given.items()
                ]
                try:
                    answer = self._triton.infer(step, inputs)
                except InferenceServerException as error:
                    if error.status() == str(grpc.StatusCode.UNAVAILABLE):  # A full queue says nothing against it.
                        break
                    raise ServerError(f'Recipe "{recipe}" fails on {manifest.target}: {error.message()}') from None
                tensors |= {each.name: answer.as_numpy(each.name) for each in contract.STEPS[step].outputs}

    def drain(self) -> None:
        """Unload the engines that no request can still need."""
        if not self._swapped_at or time.time() < self._swapped_at + _IDLE_SECONDS or self._lock.locked():
            return
        with self._lock:
            wanted = {*self.manifest.engines.values(), *contract.STEPS, *contract.ENSEMBLES}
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


def _mosaic(metadata: Metadata) -> Array:
    """Like no part, and yet in shades that the recipe's camera gives."""
    height, width = metadata.camera.typical_hw
    if tray := metadata.settings.tray:
        height, width = (tray.box[3], tray.box[2]) if tray.box else (height * tray.rows, width * tray.columns)
    highlight = min(metadata.conclusions.exposure.highlight, 240) if metadata.conclusions else 240
    tiles = np.random.default_rng(0).integers(2, size=(height // 8 + 1, width // 8 + 1), dtype=np.uint8)
    shades, camera = tiles * np.uint8(highlight), metadata.camera
    if camera.white is not None and (camera.narrow or camera.floats):
        shades = (camera.black + (camera.white - camera.black) * (shades / 256 + 1 / 512)).astype(np.float32)
    return cv2.resize(shades, (width, height), interpolation=cv2.INTER_NEAREST)
