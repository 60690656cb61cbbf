"""Keeping Triton running: starting it, starting it again when any part of it dies, and draining it at the end."""

import os
import signal
import subprocess
import tempfile
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import tritonclient.grpc
from tritonclient.utils import InferenceServerException

from flawscope.errors import ServerError
from flawscope.runtimes import gpu
from flawscope.serving import contract, installation, processes
from flawscope.serving.manifest import Home

LOOPBACK = "127.0.0.1"
CHANNEL = [
    ("grpc.max_send_message_length", -1),
    ("grpc.max_receive_message_length", -1),
    ("grpc.enable_http_proxy", 0),
    ("grpc.initial_reconnect_backoff_ms", 200),
    ("grpc.max_reconnect_backoff_ms", 200),
]
_TICK, _DRAIN_SECONDS, _EXIT_SECONDS = 0.25, 6, 2


@dataclass(frozen=True)
class Ports:
    grpc: int
    http: int
    metrics: int
    private: Path | None = None  # With this folder, gRPC is a socket in it, and there is no HTTP.

    @property
    def grpc_host(self) -> str:
        return f"unix:{self.private}/grpc" if self.private else LOOPBACK

    def connect(self) -> Any:
        return tritonclient.grpc.InferenceServerClient(f"{self.grpc_host}:{self.grpc}", channel_args=CHANNEL)


def is_ready(triton: Any) -> bool:
    try:
        return triton.is_server_ready(client_timeout=1)
    except InferenceServerException:
        return False


def run_triton(
    home: Home, ports: Ports, on_ready: Callable[[], None] = lambda: None, say: Callable[[str], None] = print
) -> None:
    """Until SIGINT or SIGTERM. Triton stays "ready" with a dead backend and never replaces it, so all starts anew."""
    stop, triton, has_served = threading.Event(), ports.connect(), False
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda *_: stop.set())
    while not stop.is_set():
        with _running(home, ports) as server:
            ready, dead = False, set[int]()
            while not stop.wait(_TICK) and server.poll() is None:
                # A backend that Triton unloads is dead for a moment too.
                if dead & (dead := processes.dead_children(server.pid)):
                    break
                if not ready and (ready := is_ready(triton)):
                    has_served = True
                    on_ready()
            if stop.is_set():
                _drain(server, triton, home)
            elif has_served:
                say("Triton or one of its backends has died. Starting it again.")
            else:
                raise ServerError("Triton stopped while it started. Its log above names the cause.")


@contextmanager
def _running(home: Home, ports: Ports) -> Iterator[subprocess.Popen[bytes]]:
    triton, regions = installation.find_triton(), f"flawscope_{uuid.uuid4().hex[:8]}_"
    with tempfile.TemporaryDirectory(prefix="flawscope-") as scratch:
        command = processes.ending_with_parent(
            triton / "bin" / "tritonserver",
            f"--model-repository={home.models}",
            f"--backend-directory={installation.link_backends(triton, Path(scratch))}",
            f"--backend-config=python,shm-region-prefix-name={regions}",
            *(f"--grpc-address={ports.grpc_host}", f"--grpc-port={ports.grpc}"),
            *(["--allow-http=false"] if ports.private else [f"--http-address={LOOPBACK}", f"--http-port={ports.http}"]),
            *(f"--metrics-address={LOOPBACK}", f"--metrics-port={ports.metrics}"),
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
        )
        # In a session of its own, Ctrl-C reaches only this process, which then stops Triton in order.
        server = subprocess.Popen(command, env=installation.environment(triton), start_new_session=True)
        try:
            yield server
        finally:
            with suppress(ProcessLookupError):
                os.killpg(server.pid, signal.SIGKILL)
            server.wait()
            processes.remove_shared_memory(regions)


def _drain(server: subprocess.Popen[bytes], triton: Any, home: Home) -> None:
    """On SIGTERM Triton would fail each request at its next step. So first the door shuts, and those inside finish."""
    home.closing.touch()
    deadline = time.monotonic() + _DRAIN_SECONDS
    with suppress(InferenceServerException):
        while time.monotonic() < deadline:
            time.sleep(0.1)
            models = triton.get_inference_statistics(client_timeout=1).model_stats
            ended = {each.name: each.inference_stats.success.count + each.inference_stats.fail.count for each in models}
            if sum(ended.get(name, 0) for name in contract.ENSEMBLES) >= ended.get(contract.ADMIT, 0):
                break
    server.terminate()
    with suppress(subprocess.TimeoutExpired):
        server.wait(_EXIT_SECONDS)
    home.closing.unlink()
