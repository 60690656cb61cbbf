"""Running the real `flawscope-station`, and the programs around it."""

import json
import os
import re
import socket
import subprocess
from contextlib import contextmanager, suppress

from helpers import BIN, eventually, peer


def listens(port):
    with suppress(OSError), socket.create_connection(("127.0.0.1", port), 1):
        return True
    return False


@contextmanager
def running(*command, **options):
    process = subprocess.Popen(list(map(str, command)), **options)
    try:
        yield process
    finally:
        process.kill()
        process.wait()


def settings_file(folder, address, camera, more="", top=""):
    (file := folder / "station.toml").write_text(
        f'server = "{address}"\nstate = "state"\n{top}\n[recipes]\n1 = "stud"\n[camera]\n{camera}\n{more}\n'
    )
    return file


@contextmanager
def station(file, *options, before=(), env=None):
    """Yields its process. `results()` gives its JSON lines so far, and `log()` its notices."""
    out, log = file.with_name("out"), file.with_name("log")
    command = [*before, BIN / "flawscope-station", file, "--json", *options]
    with (
        out.open("w") as stdout,
        log.open("w") as stderr,
        running(*command, stdout=stdout, stderr=stderr, env=os.environ | (env or {})) as process,
    ):
        process.log = log.read_text
        process.results = lambda: [json.loads(line) for line in out.read_text().split("\n")[:-1]]
        eventually(lambda: "is running" in process.log() or process.poll() is not None)
        assert process.poll() is None, process.log()
        yield process


class Mbpoll:
    """A PLC made of libmodbus' command, by the table in the docs."""

    def __init__(self, port):
        self._command = [peer("mbpoll"), "-0", "-1", "-o", "0.5", "-p", str(port)]

    def write(self, address, *values):
        subprocess.run(
            [*self._command, "-r", str(address), "127.0.0.1", *map(str, values)], capture_output=True, check=True
        )

    def read(self):
        """The input registers, or nothing if there is no answer."""
        told = subprocess.run(
            [*self._command, "-t", "3", "-r", "0", "-c", "33", "127.0.0.1"], capture_output=True, text=True
        )
        return [int(value) for value in re.findall(r"^\[\d+\]:\s+(\d+)", told.stdout, re.MULTILINE)]

    def until(self, bit, on=True):
        return eventually(lambda: (inputs := self.read()) and bool(inputs[0] >> bit & 1) == on and inputs, 30)

    def trigger(self, recipe=1, more_bits=0):
        self.write(0, 1, recipe)
        self.until(1)
        self.write(0, 3 | more_bits)
        self.until(2)
        self.write(0, 1)

    def acknowledge(self):
        self.write(0, 5)
        after = self.until(3, on=False)
        self.write(0, 1)
        return after

    def cycle(self, recipe=1, more_bits=0):
        self.trigger(recipe, more_bits)
        inputs = self.until(3)
        self.acknowledge()
        return inputs
