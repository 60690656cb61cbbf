"""`flawscope serve`: Triton with a repository of its own, and all that stands around it."""

import os
import signal
import socket
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from tritonclient.utils import InferenceServerException

from flawscope import defaults
from flawscope.console import launch
from flawscope.errors import FlawscopeError, ServerError
from flawscope.io import cache
from flawscope.monitoring import records
from flawscope.runtimes.table import RUNTIMES
from flawscope.runtimes.target import Target, choose, on_first_working
from flawscope.serving import control, gateway, installation, preparing, repository, supervisor
from flawscope.serving.live import LiveServer
from flawscope.serving.manifest import Home, Manifest
from flawscope.serving.supervisor import LOOPBACK, Ports
from flawscope.serving.swaps import KeptSwap

Say = Callable[[str], None]


@dataclass(frozen=True)
class Options:
    ports: Ports
    host: str
    lock: gateway.Lock | None
    monitor: tuple[str, int] | None
    records: Path
    image_budget_gb: float
    passed_budget_gb: float | None
    warn_free_gb: float | None
    max_queue: int
    console: launch.Door | None = None


def run_server(
    recipes: Path, runtime: str | None, precision: str | None, int8_images: Path | None, options: Options, say: Say
) -> None:
    """Serve until SIGINT or SIGTERM. With no `precision`, it is that of the last swap."""
    _require_usable(options)
    records.Log(options.records, 0).close()
    swapped = KeptSwap(options.records, recipes, options.ports.grpc)
    kept = None if precision else swapped.precision()
    if kept:
        say(f"The precision is {kept}, from the last `flawscope swap`. Give --precision for another.")
    if options.warn_free_gb is not None:
        os.environ[defaults.WARN_FREE_VARIABLE] = str(options.warn_free_gb)
    if options.passed_budget_gb is not None:
        os.environ[defaults.PASSED_BUDGET_VARIABLE] = str(options.passed_budget_gb)
    os.environ[defaults.RECORDS_VARIABLE] = str(options.records)
    os.environ[defaults.IMAGE_BUDGET_VARIABLE] = str(options.image_budget_gb)
    shown = launch.Shown(choose(runtime, precision or kept, int8_images))
    with ExitStack() as held:
        if options.console:
            held.enter_context(launch.running(options.console, recipes, options.records, options.ports, shown, say))
        serve = partial(_serve, recipes, swapped, kept, options, shown, say)
        on_first_working(serve, runtime, precision or kept, int8_images)


def _first_recipes(recipes: Path, target: Target, shown: launch.Shown, say: Say) -> tuple[preparing.Stamps, Manifest]:
    """With a console, the first one can be made there."""
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: sys.exit(0))
    while True:
        seen, shown.target, shown.fault = preparing.stamps(recipes), target, "It is starting."
        try:
            return seen, preparing.prepare(recipes, target)
        except ServerError as error:
            shown.fault = str(error) if seen else "No product is live yet. Set one up in the console."
            say(shown.fault)
        while preparing.stamps(recipes) == seen:
            time.sleep(0.5)


def _serve(
    recipes: Path,
    swapped: KeptSwap,
    kept: str | None,
    options: Options,
    shown: launch.Shown,
    say: Say,
    target: Target,
) -> None:
    if options.console:
        seen, manifest = _first_recipes(recipes, target, shown, say)
    else:
        seen, manifest = preparing.stamps(recipes), preparing.prepare(recipes, target)
    for name, cause in manifest.broken.items():
        say(f'Not serving "{name}": {cause}')
    native = RUNTIMES[target.runtime].triton_backend or ""
    backend = native if native and (installation.find_triton() / "backends" / native).is_dir() else repository.PYTHON
    swapped.keep(kept)
    with ExitStack() as held:
        held.callback(lambda: records.Log(options.records, 0).close())  # for the backends that were killed
        home = Home(Path(held.enter_context(tempfile.TemporaryDirectory(prefix="flawscope-"))))
        repository.write_steps(manifest, home, backend, options.max_queue)
        ports = replace(options.ports, private=home.folder if options.lock else None)
        live, listener = (
            LiveServer(ports, recipes, home, backend, manifest),
            held.enter_context(control.listen(ports.grpc)),
        )
        if options.lock:
            held.enter_context(gateway.locked_door(options.host, ports, options.lock, 2 * options.max_queue + 16))
        triton = ports.connect()

        def ready() -> bool:
            return live.is_live and not home.closing.exists() and supervisor.is_ready(triton)

        shown.fault, shown.manifest, shown.is_ready = "It is starting, or stopping.", lambda: live.manifest, ready
        if options.monitor:
            held.enter_context(gateway.monitor(*options.monitor, ports, ready))

        def swap(precision: str) -> str:
            say(told := live.swap(precision, swapped.keep))
            return told

        chores = [partial(control.answer_swaps, listener, swap), partial(_follow, live, recipes, seen, say)]
        chores.append(partial(_renew, live))

        faults: list[Exception] = []

        def announce() -> None:
            try:
                live.go_live()
            except Exception as error:
                if not home.closing.exists():  # Otherwise it was told to stop meanwhile.
                    faults.append(error)
                    signal.raise_signal(signal.SIGTERM)
                return
            try:
                live.warm_up(live.manifest)
            except Exception as error:  # The chores must start whatever becomes of it.
                say(str(error))
            how = "gRPC with TLS and a token" if options.lock else "gRPC"
            say(f"{live.serving()} at {options.host}:{ports.grpc} ({how}). Records go to {options.records}.")
            while chores:  # once, however often Triton starts
                _in_background(chores.pop())

        supervisor.run_triton(home, ports, partial(_in_background, announce), say)
        if faults:
            raise faults[0]


def _in_background(work: Callable[[], None]) -> None:
    threading.Thread(target=work, daemon=True).start()


def _follow(live: LiveServer, recipes: Path, served: preparing.Stamps, say: Say) -> None:
    """Recipes are taken up once they have stopped changing. What failed for no fault of theirs is tried again."""
    last, pause = served, 1
    while True:
        time.sleep(pause)
        try:
            now = preparing.stamps(recipes)
            if now == last != served:
                for told in live.reload():
                    say(told)
                served = now
            last, pause = now, 1
        except (FlawscopeError, OSError, InferenceServerException) as error:
            say(f"The recipes stay as they were: {error}")
            pause = min(4 * pause, 300)
        with suppress(InferenceServerException):
            live.drain()


def _renew(live: LiveServer) -> None:
    while True:
        time.sleep(cache.RENEW_SECONDS)
        with suppress(FlawscopeError, OSError):
            preparing.renew(live.manifest)


def _require_usable(options: Options) -> None:
    ports = options.ports
    if options.host not in (LOOPBACK, "localhost") and options.lock is None:
        raise ServerError(f"Serving on {options.host} needs --tls-cert, --tls-key and --token-file. Give all three.")
    wanted = {"grpc-port": (options.host, ports.grpc), "metrics-port": (LOOPBACK, ports.metrics)}
    wanted |= {} if options.lock else {"http-port": (LOOPBACK, ports.http)}
    wanted |= {"monitor": options.monitor} if options.monitor else {}
    if console := options.console:
        if console.host not in (LOOPBACK, "localhost") and not console.tls:
            raise ServerError(f"A console on {console.host} needs --tls-cert and --tls-key. Give both.")
        wanted["console-port"] = (console.host, console.port)
    if len({port for _, port in wanted.values()}) < len(wanted):
        raise ServerError("The gRPC, HTTP, metrics, monitor and console ports must differ. Give each its own.")
    for option, (host, port) in wanted.items():
        try:
            socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET).close()
        except OSError as error:
            raise ServerError(
                f"{host}:{port} cannot be used: {error.strerror}. Choose another with --{option}."
            ) from None
