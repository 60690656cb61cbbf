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
from flawscope.runtimes import gpu
from flawscope.runtimes.target import Target
from flawscope.serving import control, installation, repository
from flawscope.serving.catalogue import Home
from flawscope.serving.swapping import LiveServer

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
    triton = installation.find_triton()
    native = repository.NATIVE_BACKENDS.get(target.runtime, "")
    backend = native if native and (triton / "backends" / native).is_dir() else repository.PYTHON
    with tempfile.TemporaryDirectory(prefix="flawscope-") as scratch, control.listen(ports.grpc) as listener:
        home = Home(Path(scratch))
        repository.write(catalogue, home, backend)
        live = LiveServer(f"{_LOOPBACK}:{ports.grpc}", recipes, home, backend, catalogue)

        def swap(precision: str) -> str:
            say(told := live.swap(precision))
            return told

        def attend() -> None:
            try:
                live.warm_up(catalogue)
            except ServerError as error:
                say(str(error))
            say(f"Serving {', '.join(catalogue.calibrations)} on {target} at {_LOOPBACK}:{ports.grpc} (gRPC).")
            control.answer_swaps(listener, swap)

        run_triton(home, ports, threading.Thread(target=attend, daemon=True).start, live.drain)


def run_triton(
    home: Home, ports: Ports, on_ready: Callable[[], None] = lambda: None, tick: Callable[[], None] = lambda: None
) -> None:
    triton = installation.find_triton()
    stop = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda *_: stop.set())
    with tempfile.TemporaryDirectory(prefix="flawscope-") as scratch:
        command = [
            str(triton / "bin" / "tritonserver"),
            f"--model-repository={home.models}",
            f"--backend-directory={installation.link_backends(triton, Path(scratch))}",
            *(f"--{name}-address={_LOOPBACK}" for name in asdict(ports)),
            *(f"--{name}-port={port}" for name, port in asdict(ports).items()),
            # Whoever may load a model through the API may run code. Watching a private folder leaves that API shut.
            "--model-control-mode=poll",
            "--repository-poll-secs=1",
            "--strict-readiness=false",  # Engines that load for a swap, or fail to, say nothing of those in use.
            "--disable-auto-complete-config",
            "--allow-gpu-metrics=false",
            *["--pinned-memory-pool-byte-size=0"] * (gpu.first_gpu() is None),
            "--log-info=false",
            "--log-warning=false",
            f"--exit-timeout-secs={_DRAIN_SECONDS}",
        ]
        # In a session of its own, Ctrl-C reaches only this process, which then stops Triton in order.
        server = subprocess.Popen(
            command, env=installation.environment(triton), start_new_session=True, preexec_fn=_end_with_parent
        )
        try:
            ready = False
            while not stop.wait(0.1):
                if server.poll() is not None:
                    raise ServerError(f"Triton stopped with status {server.returncode}. Its log above names the cause.")
                if ready:
                    tick()
                elif ready := _is_ready(ports):
                    on_ready()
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
