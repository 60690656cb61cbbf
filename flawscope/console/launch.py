"""The server's side: it keeps the console's process running, and tells it what is served. It never waits for it."""

import importlib.util
import json
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass
from pathlib import Path

from flawscope.errors import ServerError
from flawscope.runtimes.target import Target
from flawscope.serving import processes
from flawscope.serving.manifest import Manifest
from flawscope.serving.supervisor import Ports

_LIBRARIES = ("argon2", "cryptography", "itsdangerous", "prometheus_client", "python_multipart", "starlette", "uvicorn")


@dataclass(frozen=True)
class Door:
    host: str
    port: int
    tls: tuple[Path, Path] | None  # the certificate and its key


@dataclass
class Shown:
    """What the server keeps up to date."""

    target: Target
    fault: str = ""
    manifest: Callable[[], Manifest | None] = lambda: None
    is_ready: Callable[[], bool] = lambda: False

    def line(self) -> bytes:
        manifest = self.manifest()
        # A calibration's folder begins with its revision.
        served = {name: at.name.partition("-")[0] for name, at in manifest.calibrations.items()} if manifest else {}
        told = {"ready": self.is_ready(), "fault": self.fault, "served": served}
        told |= {"broken": manifest.broken if manifest else {}, "target": asdict((manifest or self).target)}
        return json.dumps(told).encode() + b"\n"


@contextmanager
def running(
    door: Door, recipes: Path, records: Path, ports: Ports, shown: Shown, say: Callable[[str], None]
) -> Iterator[None]:
    if not all(map(importlib.util.find_spec, _LIBRARIES)):
        raise ServerError('The console is not installed. Run `pip install ".[serve]"` in Flawscope\'s folder.')
    if recipes.suffix.lower() == ".recipe" and not recipes.is_dir():
        raise ServerError(f"The console needs a folder of recipes, and {recipes} is a single one. Name its folder.")
    recipes.mkdir(parents=True, exist_ok=True)
    given = asdict(door) | {"recipes": recipes.absolute(), "records": records, "metrics_port": ports.metrics}
    command = processes.ending_with_parent(sys.executable, "-Pm", "flawscope.console", json.dumps(given, default=str))
    stop = threading.Event()

    def keep() -> None:
        while not stop.is_set():
            child = subprocess.Popen(command, stdin=subprocess.PIPE, bufsize=0, start_new_session=True)
            with child, suppress(BrokenPipeError):
                while child.stdin and child.stdin.write(shown.line()) and not stop.wait(0.5):
                    pass
            if not stop.is_set():
                say("The console has stopped. Starting it again.")
                stop.wait(2)

    threading.Thread(target=keep, daemon=True).start()
    try:
        yield
    finally:
        stop.set()
