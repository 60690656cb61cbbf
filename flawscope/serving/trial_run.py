"""`flawscope doctor --gpu`: generated parts through one runtime, embedded and then on a real server."""

import signal
import socket
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

from flawscope.arrays import Array
from flawscope.errors import EngineError, ServerError
from flawscope.generated import specimen
from flawscope.inspector import Inspector
from flawscope.recipes.enrolment import enroll
from flawscope.runtimes.engine import Engine
from flawscope.serving.processes import ending_with_parent

_PRODUCT, _SIZE, _GOOD, _TIMED = 103, 600, 4, 7


@dataclass(frozen=True)
class _Timed:
    engine: Engine
    kind: str
    seconds: dict[str, float]

    def run(self, inputs: Mapping[str, Array], outputs: Sequence[str]) -> list[Array]:
        start = time.perf_counter()
        answer = self.engine.run(inputs, outputs)
        self.seconds[self.kind] += time.perf_counter() - start
        return answer


def lines(runtime: str, scratch: Path) -> Iterator[str]:
    """What is found, as it is found. Raises at the first thing that fails."""
    good = [specimen(_PRODUCT, serial, size=_SIZE).image for serial in range(_GOOD)]
    enroll(good, "generated plate", runtime=runtime).save(recipe := scratch / "plate.recipe", force=True)
    inspector = Inspector(recipe, runtime=runtime)
    yield f"Engines built and calibrated: {inspector.target}"
    spent, usual = defaultdict[str, float](float), inspector.engines
    inspector.engines = cache(lambda network: _Timed(usual(network), network.kind, spent))
    flawed = specimen(_PRODUCT, _GOOD, flaws=2, kind="hole", size=_SIZE).image
    for name, image in (("A good part", good[0]), ("A flawed part", flawed)):
        if ((verdict := inspector.inspect(image).verdict) == "pass") == (image is flawed):
            raise EngineError(f"{name} gets the verdict {verdict!r}.")
        rows = []
        for _ in range(_TIMED):
            spent.clear()
            start = time.perf_counter()
            inspector.inspect(image)
            whole = time.perf_counter() - start
            rows.append({"all": whole, **spent, "outside the engines": whole - sum(spent.values())})
        times = ", ".join(f"{row} {1000 * np.median([each[row] for each in rows]):.1f}" for row in rows[0])
        yield f"{name}, {_SIZE}×{_SIZE}: {verdict}. Median ms: {times}"
    yield from _served(recipe, runtime, scratch)


def _served(recipe: Path, runtime: str, scratch: Path) -> Iterator[str]:
    """The server's own log, until it goes live."""
    with ExitStack() as held:
        ports = [held.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(3)]
    options = [f"--{name}-port={port}" for name, port in zip(("grpc", "http", "metrics"), ports, strict=True)]
    options += [f"--runtime={runtime}", f"--records={scratch}/records"]
    program = (sys.executable, "-P", "-c", "from flawscope.cli import main; main()")
    command = ending_with_parent(*program, "serve", recipe, *options)
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, errors="replace") as server:
        try:
            for line in server.stdout or ():
                if line.startswith("Serving"):
                    yield "The server passed its self-test."
                    return
                yield f"serve: {line.rstrip()}"
        finally:
            server.send_signal(signal.SIGTERM)
    raise ServerError("The server did not go live.")
