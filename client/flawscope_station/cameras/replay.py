"""Files in place of a camera: one for each trigger, in sorted order."""

from collections import deque
from collections.abc import Callable
from pathlib import Path

from flawscope_client.common.listing import list_given
from flawscope_station.errors import CameraError
from flawscope_station.settings import Replay, Settings


class Files:
    def __init__(self, settings: Replay) -> None:
        self._settings, self._waiting, self._used = settings, deque[Path](), set[Path]()

    def open(self) -> None:
        self.probe()

    def probe(self) -> None:
        if self._waiting:
            return
        if not (path := self._settings.path).exists():
            raise CameraError(f"{path} does not exist. Name a folder of images as `path`.")
        try:
            self._waiting += (each for each in list_given([path]).images if each not in self._used)
        except ValueError as error:
            raise CameraError(str(error)) from None
        if not self._waiting:
            raise CameraError(f"Every file of {path} has had its turn. Add some, or set loop = true.")

    def grab(self, since: float, deadline: float, armed: Callable[[], None]) -> Path:
        self.probe()
        path = self._waiting.popleft()
        if not self._settings.loop:
            self._used.add(path)
        return path

    def close(self) -> None:
        """It keeps its place."""


def make(settings: Settings) -> Files:
    assert isinstance(settings.camera, Replay)
    return Files(settings.camera)
