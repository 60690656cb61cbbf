"""Imports of libraries that would report usage to their makers. Nothing may leave a factory's network."""

import importlib
import os
import sys
from types import ModuleType


def import_without_telemetry(name: str) -> ModuleType:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
    # OpenVINO sends an event as it is imported. Where this package is missing, it and NNCF use a silent stub.
    sys.modules.setdefault("openvino_telemetry", None)  # type: ignore[arg-type]
    return importlib.import_module(name)
