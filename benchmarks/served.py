"""A real `flawscope serve` on loopback, for the benchmarks that need one."""

import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import psutil

from flawscope.serving.processes import free_ports

COMMAND = Path(sys.executable).with_name("flawscope")


@dataclass(frozen=True)
class Server:
    address: str
    process: psutil.Process
    records: Path

    def family(self) -> list[psutil.Process]:
        return [self.process, *self.process.children(recursive=True)]

    def gigabytes(self) -> float:
        """Pages that its processes share count once."""
        return sum(each.memory_full_info().pss for each in self.family()) / 1e9


@contextmanager
def serving(recipes: Path, *options: str, records: Path | None = None, ports: Sequence[int] = ()) -> Iterator[Server]:
    ports = ports or free_ports(3)
    named = [f"--{name}-port={port}" for name, port in zip(("grpc", "http", "metrics"), ports, strict=True)]
    with tempfile.TemporaryDirectory() as scratch, tempfile.TemporaryFile("w+") as log:
        records = records or Path(scratch)
        command = [COMMAND, "serve", recipes, *named, "--records", records, *options]
        process = psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=log)
        try:
            while "Serving" not in Path(f"/proc/self/fd/{log.fileno()}").read_text():
                try:
                    sys.exit(f"The server stopped with status {process.wait(0.2)}.")
                except (psutil.TimeoutExpired, subprocess.TimeoutExpired):
                    continue
            yield Server(f"127.0.0.1:{ports[0]}", process, records)
        finally:
            if process.poll() is None:
                process.terminate()
                process.wait()
