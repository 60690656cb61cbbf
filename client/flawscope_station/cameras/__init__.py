"""Cameras, and the thread that keeps one connected."""

import asyncio
import queue
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from typing import Protocol

from flawscope_client import ImageError, wire
from flawscope_station.errors import CameraError, NoFrameError, optional
from flawscope_station.settings import Settings

_EXTRAS = {"replay": "station", "stream": "video", "pylon": "pylon", "aravis": "aravis"}
_LOOK = 0.5  # seconds between looks at an idle camera, and between tries to open a lost one


class Camera(Protocol):
    """One thread calls it. It may raise anything. If `probe` does, it is closed and opened again."""

    def open(self) -> None: ...

    def grab(self, since: float, deadline: float, armed: Callable[[], None]) -> wire.Image:
        """A frame that was exposed after `since`. It calls `armed` once the camera waits for its trigger."""
        ...

    def probe(self) -> None:
        """Raises if it is lost."""
        ...

    def close(self) -> None: ...


def make(settings: Settings) -> Camera:
    return optional(f"cameras.{settings.camera.kind}", _EXTRAS[settings.camera.kind]).make(settings)


def described(error: Exception) -> str:
    return (
        str(error) if isinstance(error, CameraError | ImageError) else f"{str(error) or repr(error)}. Check the camera."
    )


class Keeper:
    """A driver that hangs then costs frames, but never a deadline."""

    def __init__(self, camera: Camera) -> None:
        self.fault = "It is not open yet."
        self.armed_for: float | None = None  # the `since` of the frame that it waits for
        self.tried = threading.Event()
        self._camera, self._asked = camera, queue.SimpleQueue[tuple[float, float, Future[wire.Image]] | None]()
        self._thread = threading.Thread(target=self._keep, daemon=True)
        self._thread.start()

    async def grab(self, since: float, deadline: float) -> wire.Image:
        """By the time that a lost camera is back, the part may have gone. So that is an error at once."""
        if self.fault:
            raise CameraError(self.fault)
        self._asked.put((since, deadline, frame := Future[wire.Image]()))
        return await asyncio.wrap_future(frame)

    async def next_frame(self) -> wire.Image:
        return await self.grab(now := time.monotonic(), now + _LOOK)

    def close(self) -> None:
        self._asked.put(None)
        self._thread.join(2)

    def _keep(self) -> None:
        while True:
            self._look()
            self.tried.set()
            with suppress(queue.Empty):
                if (asked := self._asked.get(timeout=_LOOK)) is None:
                    return self._close()
                self._answer(*asked)

    def _look(self) -> None:
        try:
            self._camera.open() if self.fault else self._camera.probe()
            self.fault = ""
        except Exception as error:
            self.fault = described(error)
            self._close()

    def _answer(self, since: float, deadline: float, frame: Future[wire.Image]) -> None:
        if not frame.set_running_or_notify_cancel():
            return
        try:
            if self.fault or time.monotonic() >= deadline:
                raise NoFrameError(self.fault or "The camera was busy until the deadline. Check the camera.")
            grabbed = self._camera.grab(since, deadline, lambda: setattr(self, "armed_for", since))
            frame.set_result(wire.encoded(grabbed))  # here, where the camera's thread is awake anyway
        except Exception as error:
            frame.set_exception(error if isinstance(error, CameraError) else CameraError(described(error)))
        self.armed_for = None

    def _close(self) -> None:
        with suppress(Exception):
            self._camera.close()
