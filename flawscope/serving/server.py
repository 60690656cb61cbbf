"""Starting Triton, waiting until it is ready, and stopping it."""

import ctypes
import http.client
import os
import signal
import socket
import subprocess
import tempfile
import threading
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import asdict, dataclass
from pathlib import Path

from flawscope.errors import ServerError
from flawscope.runtimes.target import Target
from flawscope.serving import installation, repository
from flawscope.serving.catalogue import Catalogue

_LOOPBACK = "127.0.0.1"
_DRAIN_SECONDS = 5
_PR_SET_PDEATHSIG = 1


@dataclass(frozen=True)
class Ports:
    grpc: int
    http: int
    metrics: int


def run_server(recipes: Path, ports: Ports, target: Target, say: Callable[[str], None]) -> None:
    """Serve until SIGINT or SIGTERM."""
    _require_free(ports)
    catalogue = repository.prepare(recipes, target)
    for name, cause in catalogue.broken.items():
        say(f'Not serving "{name}": {cause}')
    run_triton(catalogue, ports, say)


def run_triton(catalogue: Catalogue, ports: Ports, say: Callable[[str], None]) -> None:
    triton = installation.find_triton()
    stop = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda *_: stop.set())
    with tempfile.TemporaryDirectory(prefix="flawscope-") as scratch:
        command = [
            str(triton / "bin" / "tritonserver"),
            f"--model-repository={repository.write(catalogue, Path(scratch))}",
            f"--backend-directory={installation.link_backends(triton, Path(scratch))}",
            *(f"--{name}-address={_LOOPBACK}" for name in asdict(ports)),
            *(f"--{name}-port={port}" for name, port in asdict(ports).items()),
            "--model-control-mode=none",  # Whoever may load a model may run code.
            "--disable-auto-complete-config",
            "--allow-gpu-metrics=false",
            "--pinned-memory-pool-byte-size=0",
            "--log-info=false",
            "--log-warning=false",
            f"--exit-timeout-secs={_DRAIN_SECONDS}",
        ]
        # In a session of its own, Ctrl-C reaches only this process, which then stops Triton in order.
        server = subprocess.Popen(
            command, env=installation.environment(triton), start_new_session=True, preexec_fn=_end_with_parent
        )
        try:
            ready, served = False, ", ".join(catalogue.calibrations)
            while not stop.wait(0.1):
                if server.poll() is not None:
                    raise ServerError(f"Triton stopped with status {server.returncode}. Its log above names the cause.")
                if not ready and (ready := _is_ready(ports)):
                    say(f"Serving {served} on {catalogue.target} at {_LOOPBACK}:{ports.grpc} (gRPC).")
        finally:
            _stop(server)


def _require_free(ports: Ports) -> None:
    if len(set(asdict(ports).values())) < len(asdict(ports)):
        raise ServerError("The gRPC, HTTP and metrics ports must differ. Give each its own.")
    for name, port in asdict(ports).items():
        try:
            socket.create_server((_LOOPBACK, port)).close()
        except OSError as error:
            cause = os.strerror(error.errno or 0)
            raise ServerError(f"Port {port} cannot be used: {cause}. Choose another with --{name}-port.") from None


def _end_with_parent() -> None:
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGTERM)


def _is_ready(ports: Ports) -> bool:
    with suppress(OSError), closing(http.client.HTTPConnection(_LOOPBACK, ports.http, timeout=1)) as connection:
        connection.request("GET", "/v2/health/ready")
        return connection.getresponse().status == http.HTTPStatus.OK
    return False


def _stop(server: subprocess.Popen[bytes]) -> None:
    server.terminate()
    with suppress(subprocess.TimeoutExpired):
        server.wait(_DRAIN_SECONDS + 4)
    with suppress(ProcessLookupError):
        os.killpg(server.pid, signal.SIGKILL)  # any backend that outlived it
    server.wait()
