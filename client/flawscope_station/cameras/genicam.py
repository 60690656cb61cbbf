"""What all GenICam cameras share, whichever driver reaches them: features, triggers and pixel formats."""

import re
import time
from collections.abc import Callable
from typing import Any, Protocol

import cv2
import numpy as np
from numpy.typing import NDArray

from flawscope_station.errors import CameraError, NoFrameError
from flawscope_station.settings import GenICam, Settings

_FORMAT = re.compile(r"(Mono|Bayer(RG|GR|GB|BG))(8|10|12|14|16)|(RGB|BGR)(8|16)(Packed)?")
# GenICam names a pattern by its first two pixels.
_BAYER = {"RG": "RGGB", "GR": "GRBG", "GB": "GBRG", "BG": "BGGR"}
_NAMES = {"exposure_us": ("ExposureTime", "ExposureTimeAbs"), "gain": ("Gain", "GainAbs", "GainRaw")}
_AUTOMATIC = {"exposure_us": "ExposureAuto", "gain": "GainAuto"}


class Driver(Protocol):
    """An open camera."""

    def has(self, feature: str) -> bool: ...
    def get(self, feature: str) -> str: ...
    def set(self, feature: str, value: str) -> None: ...
    def probe(self) -> None: ...
    def close(self) -> None: ...
    def software_trigger(self) -> None: ...

    def start(self) -> None:
        """With no frame left from before."""

    def stop(self) -> None: ...

    def fetch(self, seconds: float) -> tuple[bytes, int, int] | None:
        """The next frame's rows, its height and its width."""


def decoded(rows: bytes, height: int, width: int, pixel_format: str) -> NDArray[Any]:
    """Grey or RGB, with the sensor's own values."""
    found = _FORMAT.fullmatch(pixel_format)
    assert found
    channels, sample = 3 if found[4] else 1, np.dtype("u1" if "8" in (found[3], found[5]) else "<u2")
    padded = np.frombuffer(rows, np.uint8, len(rows) // height * height).reshape(height, -1)
    pixels = np.ascontiguousarray(padded[:, : width * channels * sample.itemsize]).view(sample)
    if found[2]:
        return cv2.cvtColor(pixels, getattr(cv2, f"COLOR_Bayer{_BAYER[found[2]]}2RGB"))
    return pixels.reshape(height, width, 3)[..., :: 1 if found[4] == "RGB" else -1] if found[4] else pixels


class Triggered:
    """The camera exposes only when it is triggered, so no frame can be from before."""

    def __init__(self, settings: Settings, connect: Callable[[GenICam], Driver]) -> None:
        assert isinstance(settings.camera, GenICam)
        self._settings, self._connect = settings.camera, connect
        # A pulse on its line must count only within a PLC's cycle.
        self._always_armed = settings.camera.by_software or not settings.has_plc

    def open(self) -> None:
        settings = self._settings
        self._driver = driver = self._connect(settings)
        features: dict[str, object] = {"PixelFormat": settings.pixel_format, "AcquisitionMode": "Continuous"}
        for key, names in _NAMES.items():
            if (value := getattr(settings, key)) is not None:
                features |= {_AUTOMATIC[key]: "Off"} if driver.has(_AUTOMATIC[key]) else {}
                features[next(filter(driver.has, names), names[0])] = f"{value:.12g}"
        source = "Software" if settings.by_software else settings.trigger
        trigger = {"TriggerSelector": "FrameStart", "TriggerMode": "On", "TriggerSource": source}
        for name, value in (*features.items(), *trigger.items(), *settings.features.items(), *trigger.items()):
            if value is not None:
                self._set(name, str(value).lower() if isinstance(value, bool) else str(value))
        self._format = driver.get("PixelFormat")
        if not _FORMAT.fullmatch(self._format):
            raise CameraError(f"The camera gives {self._format}. Set `pixel_format` to unpacked Mono, Bayer or RGB.")
        if self._always_armed:
            driver.start()

    def _set(self, name: str, value: str) -> None:
        if not self._driver.has(name):
            raise CameraError(f"The camera has no feature {name!r}. Check it in the maker's viewer.")
        try:
            self._driver.set(name, value)
        except Exception as error:
            raise CameraError(f"The camera refuses {name} = {value}: {error}. Choose a value that it has.") from None

    def grab(self, since: float, deadline: float, armed: Callable[[], None]) -> NDArray[Any]:
        driver, by_software, frame = self._driver, self._settings.by_software, None
        if not self._always_armed:
            driver.start()
        try:
            if by_software:
                driver.software_trigger()
            armed()
            if not (frame := driver.fetch(max(deadline - time.monotonic(), 0))):
                raise NoFrameError("No frame came in time. Check the camera's trigger, exposure and cable.")
            return decoded(*frame, self._format)
        finally:
            if not self._always_armed:
                driver.stop()
            elif by_software and not frame:  # It may yet come, and must not be taken for the next part's.
                driver.stop()
                driver.start()

    def probe(self) -> None:
        self._driver.probe()

    def close(self) -> None:
        self._driver.close()
        del self._driver
