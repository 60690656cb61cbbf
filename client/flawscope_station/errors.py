"""Each message names the cause and the remedy."""

import importlib
from types import ModuleType


class StationError(Exception):
    """The station cannot start as it is set up."""


class CameraError(StationError):
    """There is no frame."""


class NoFrameError(CameraError):
    """None came in time, though the camera may be well."""


def optional(module: str, extra: str) -> ModuleType:
    """One of the station's own modules, which needs the libraries of an extra."""
    try:
        return importlib.import_module(f"flawscope_station.{module}")
    except ImportError as error:
        raise StationError(f'{error}. Run `pip install "./client[{extra}]"` in Flawscope\'s folder.') from None
