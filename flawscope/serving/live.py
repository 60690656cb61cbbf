"""Changing a live server's precision or recipes: load, calibrate, test, flip one pointer, and drain."""

import shutil
import threading
import time
from collections.abc import Callable, Collection
from dataclasses import replace
from functools import partial
from pathlib import Path

from flawscope.calibration.artifact import Calibration
from flawscope.errors import ServerError
from flawscope.runtimes.target import choose
from flawscope.serving import contract, preparing, repository, self_test
from flawscope.serving.local_engines import IDLE_SECONDS
from flawscope.serving.manifest import Home, Manifest
from flawscope.serving.supervisor import Ports

_LOAD_SECONDS = 900


class LiveServer:
    def __init__(self, ports: Ports, recipes: Path, home: Home, backend: str, manifest: Manifest) -> None:
        self._recipes, self._home, self._backend, self.manifest = recipes, home, backend, manifest
        self._triton = ports.connect()
        self._lock = threading.Lock()
        self._swapped_at, self.is_live = 0.0, False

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
            self_test.run(self._triton, new, self_test.representatives(self.manifest))
            self.warm_up(new, set(self.manifest.calibrations.values()))
            when_ready()
        except BaseException:
            for folder in set(self._home.models.iterdir()) - before:
                self._remove(folder)
            raise
        self._home.point_at(new)
        self.manifest, self._swapped_at = new, time.time()

    def go_live(self) -> None:
        """Clients find nothing to call until the engines have passed the self-test."""
        if not self.is_live:
            self_test.run(self._triton, self.manifest)
            repository.add_ensembles(self._home)
            self._await(set(contract.ENSEMBLES))
            self.is_live = True

    def warm_up(self, manifest: Manifest, warm: Collection[Path] = ()) -> None:
        for recipe, folder in manifest.calibrations.items():
            if folder not in warm:
                self_test.warm_up(self._triton, manifest, recipe)

    def drain(self) -> None:
        """Unload the engines that no request can still need."""
        if not self._swapped_at or time.time() < self._swapped_at + IDLE_SECONDS or self._lock.locked():
            return
        with self._lock:
            wanted = {*self.manifest.engines.values(), *contract.STEPS, *contract.ENSEMBLES}
            models = self._triton.get_inference_statistics(client_timeout=10).model_stats
            old = [model for model in models if model.name not in wanted]
            self._swapped_at = max((model.last_inference / 1000 for model in old), default=0)
            if time.time() >= self._swapped_at + IDLE_SECONDS:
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
