"""A video file, a camera or a network stream, as a source of frames."""

import threading
from collections import deque
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from flawscope_client import errors

Frame = tuple[int, NDArray[Any]]  # its number from 0, and RGB


def frames(source: str) -> Iterator[Frame]:
    """A file gives every frame. A camera's number or a URL gives the newest, so a slow reader never falls behind."""
    try:
        if Path(source).is_file():
            from flawscope_client import videos

            return videos.frames(Path(source))
        import cv2
    except ImportError:
        raise errors.SourceError('Streams need PyAV and OpenCV. Run `pip install "./client[video]"`.') from None
    capture = cv2.VideoCapture(int(source) if source.isdecimal() else source)
    if not capture.isOpened():
        raise errors.SourceError(f"{name_of(source)} cannot be opened. Give a video file, a camera's number or a URL.")

    def decoded() -> Iterator[Frame]:
        try:
            number = 0
            while (read := capture.read())[0]:
                yield number, cv2.cvtColor(read[1], cv2.COLOR_BGR2RGB)
                number += 1
        finally:
            capture.release()
        raise errors.SourceError(f"{name_of(source)} broke off after {number} frames. Check the camera.")

    return newest(decoded())


def name_of(source: str) -> str:
    """A camera's URL may hold its password."""
    scheme, found, rest = source.partition("://")
    return f"{scheme}://{rest.rpartition('@')[2].partition('?')[0]}" if found else source


def newest(source: Iterator[Frame]) -> Iterator[Frame]:
    """Reads `source` as fast as it comes. Frames that nobody was waiting for are dropped."""
    held: deque[Frame] = deque(maxlen=1)
    ended: list[Exception | None] = []
    changed, wanted = threading.Condition(), True

    def read() -> None:
        fault = None
        try:
            for frame in source:
                if not wanted:
                    break
                with changed:
                    held.append(frame)
                    changed.notify()
        except Exception as error:
            fault = error
        with changed:
            ended.append(fault)
            changed.notify()

    threading.Thread(target=read, daemon=True).start()
    try:
        while True:
            with changed:
                changed.wait_for(lambda: held or ended)
                if not held:
                    break
                frame = held.pop()
            yield frame
    finally:
        wanted = False
    if fault := ended[0]:
        raise fault
