"""A USB camera or a network stream. It runs all the time, so a frame is chosen by when it was exposed."""

import math
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any

import av
import cv2
from numpy.typing import NDArray

from flawscope_client.streams import name_of
from flawscope_station.errors import CameraError, NoFrameError
from flawscope_station.settings import Settings, Stream

_SILENCE = 5  # seconds
_DRIFT = 1e-3  # The camera's clock may be this much slower than ours.
_BACKLOG = 0.005  # seconds by which a frame is prompter than all before it, while those are still being caught up with

Pixels = Callable[[], NDArray[Any]]  # Only the frame that is wanted is converted.
Frames = Iterator[tuple[float | None, Pixels]]  # with the camera's own time


def _from_device(source: int | str) -> Frames:
    capture = cv2.VideoCapture(source)
    try:
        while (read := capture.read())[0]:
            yield None, lambda bgr=read[1]: cv2.cvtColor(bgr, cv2.COLOR_BGR2RGB)  # type: ignore[misc]
    finally:
        capture.release()


def _from_network(url: str) -> Frames:
    """Over TCP, and up to the first damage: a decoder would patch a frame with the part before."""
    options = {"rtsp_transport": "tcp", "analyzeduration": "100000"}
    with av.open(url, options=options, timeout=_SILENCE) as container:
        video, started = container.streams.video[0], False
        video.codec_context.options = {"err_detect": "explode"}
        for packet in container.demux(video):
            for frame in packet.decode() if (started := started or packet.is_keyframe) else ():
                if frame.is_corrupt:
                    return
                timed = url.startswith("rtsp")  # Other streams may only count their frames.
                if frame.pts is not None or not timed:
                    yield frame.time if timed else None, lambda x=frame: x.to_ndarray(format="rgb24")  # type: ignore[misc]


class _Reader(threading.Thread):
    def __init__(self, frames: Frames) -> None:
        super().__init__(daemon=True)
        self.changed, self.wanted, self.ended = threading.Condition(), True, ""
        self.newest: tuple[float, Pixels] | None = None  # with the time at which it would have come, undelayed
        self.heard, self._frames = time.monotonic(), frames

    def run(self) -> None:
        offset, cause = math.inf, "it gives no more frames"
        try:
            for own_time, pixels in self._frames:
                now = time.monotonic()
                # After a stall of the network, old frames come in a burst. The camera's own clock shows their age.
                lag, least = now - (own_time or 0), offset + _DRIFT * (now - self.heard)
                offset, self.heard = min(lag, least), now
                if not self.wanted:
                    return
                if own_time is None or lag > least - _BACKLOG:
                    with self.changed:
                        self.newest = (now if own_time is None else own_time + offset, pixels)
                        self.changed.notify_all()
        except Exception as error:
            cause = getattr(error, "strerror", None) or type(error).__name__  # Its text may hold the password.
        with self.changed:
            self.ended = cause
            self.changed.notify_all()


class Live:
    def __init__(self, settings: Stream) -> None:
        self._settings, self._reader = settings, _Reader(iter(()))

    def open(self) -> None:
        source = self._settings.source
        if isinstance(source, str) and "://" in source:
            self._reader = _Reader(_from_network(source))
        elif isinstance(source, int) or source.isdecimal() or source.startswith("/dev/"):
            self._reader = _Reader(_from_device(int(source) if str(source).isdecimal() else source))
        else:
            raise CameraError(f'{source!r} is no camera. Give its number, its device or a URL, or use kind = "replay".')
        self._reader.start()
        self._after(-math.inf, time.monotonic() + 2 * _SILENCE)

    def grab(self, since: float, deadline: float, armed: Callable[[], None]) -> NDArray[Any]:
        return self._after(since + self._settings.latency, deadline)()

    def _after(self, moment: float, deadline: float) -> Pixels:
        reader = self._reader
        with reader.changed:
            reader.changed.wait_for(
                lambda: reader.ended or (reader.newest and reader.newest[0] > moment), deadline - time.monotonic()
            )
            self.probe()
            if not reader.newest or reader.newest[0] <= moment:
                raise NoFrameError("No new frame came in time. Check the camera's frame rate, and `latency`.")
            return reader.newest[1]

    def probe(self) -> None:
        if cause := self._reader.ended or "it is silent" * (time.monotonic() > self._reader.heard + _SILENCE):
            name = name_of(str(self._settings.source))
            raise CameraError(f"Camera {name} cannot be read: {cause}. Check its cable, address and password.")

    def close(self) -> None:
        self._reader.wanted = False


def make(settings: Settings) -> Live:
    assert isinstance(settings.camera, Stream)
    return Live(settings.camera)
