"""The `flawscope-station` command."""

import argparse
import asyncio
import itertools
import json
import logging
import os
import queue
import signal
import socket
import sys
import threading
import time
import traceback
from collections.abc import Callable
from contextlib import AsyncExitStack, suppress
from pathlib import Path

from flawscope_client.cli import for_people
from flawscope_station import cameras, settings
from flawscope_station.check import check, require_free
from flawscope_station.errors import StationError, optional
from flawscope_station.settings import Settings
from flawscope_station.state import State
from flawscope_station.station import Line, Station, connect

_log = logging.getLogger("flawscope_station")
_UNPRINTED = 10_000  # lines


def _parsed() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description="Inspect a camera's frames on a Flawscope server, for a PLC. It runs until Ctrl-C or SIGTERM.",
        epilog="Exit status: 2 for an error, or a check that fails.",
    )
    parser.add_argument("file", type=Path, help="the station's settings, as TOML")
    parser.add_argument("--json", action="store_true", help="print JSON lines")
    one = parser.add_mutually_exclusive_group()
    one.add_argument("--check", action="store_true", help="test each connection, and exit")
    one.add_argument("--simulate-plc", action="store_true", help="trigger it over Modbus, once a second or `interval`")
    one.add_argument("--master", choices=("good", "bad"), help="tell a running station with no PLC what comes next")
    one.add_argument("--unlock", action="store_true", help="bring it back online after the bad master passed")
    return parser.parse_args()


class _Output(logging.Handler):
    """A terminal that is paused, or a pipe that nobody reads, must not hold up the line. Lines are then dropped."""

    def __init__(self) -> None:
        super().__init__()
        self.lines = queue.Queue[tuple[str, bool]](_UNPRINTED)
        threading.Thread(target=self._print, daemon=True).start()

    def emit(self, record: logging.LogRecord) -> None:
        self.put(self.format(record), notice=True)

    def put(self, text: str, *, notice: bool = False) -> None:
        with suppress(queue.Full):
            self.lines.put_nowait((text, notice))

    def drain(self) -> None:
        deadline = time.monotonic() + 1
        while self.lines.unfinished_tasks and time.monotonic() < deadline:
            time.sleep(0.01)

    def _print(self) -> None:
        while True:
            text, notice = self.lines.get()
            with suppress(OSError):
                os.write(2 if notice else 1, f"{text}\n".encode(errors="backslashreplace"))
            self.lines.task_done()


def _feeding_systemd() -> Callable[[], None]:
    """For a unit with WatchdogSec, which restarts a station that hangs."""
    address, sender = os.environ["NOTIFY_SOCKET"], socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
    sender.setblocking(False)

    def feed() -> None:
        with suppress(OSError):
            sender.sendto(b"READY=1\nWATCHDOG=1", "\0" + address[1:] if address.startswith("@") else address)

    return feed


def _simulate(chosen: Settings) -> None:
    assert chosen.modbus
    simulated, recipe = optional("plc", "modbus"), chosen.recipe_number(0) or next(iter(chosen.recipes))
    host = {"0.0.0.0": settings.LOOPBACK, "::": "::1"}.get(chosen.modbus.host, chosen.modbus.host)
    plc = simulated.Plc(host, chosen.modbus.port, chosen.deadline + 1, scan=0.02)
    for serial in itertools.count(int(time.time()) % 10**6 * 100):
        try:
            plc.cycle(recipe, f"SIM-{serial}")
            plc.idle(chosen.interval or 1)
        except simulated.NoAnswerError as error:
            _log.warning(f"The simulated PLC rejects its part. {error}")


async def _run(chosen: Settings, state: State, show: Callable[[Line], None], *, simulate: bool) -> None:
    stop, loop = asyncio.Event(), asyncio.get_running_loop()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: loop.call_soon_threadsafe(stop.set))
    for listener in (chosen.modbus, chosen.opcua):
        if listener:
            require_free(listener)
    async with AsyncExitStack() as held:
        held.callback((camera := cameras.Keeper(cameras.make(chosen))).close)
        station = Station(chosen, state, camera, await held.enter_async_context(connect(chosen)))
        station.on_result.append(lambda _cycle, _outcome, line: show(line))
        station.on_tick += [_feeding_systemd()] if "NOTIFY_SOCKET" in os.environ else []
        await asyncio.gather(station.look_at_server(), asyncio.to_thread(camera.tried.wait, 15))
        if chosen.mqtt:
            await held.enter_async_context(optional("mqtt", "mqtt").publishing(chosen.mqtt, station))
        for name in ("opcua", "modbus"):
            if table := getattr(chosen, name):
                await held.enter_async_context(optional(name, name).serving(table, station))
                _log.info(f"{name} listens on {table.host}:{table.port}.")
        _log.info(f'Station "{chosen.name}" is running.')
        if simulate:
            threading.Thread(target=_simulate, args=(chosen,), daemon=True).start()
        running, stopping = asyncio.create_task(station.run()), asyncio.create_task(stop.wait())
        await asyncio.wait((running, stopping), return_when=asyncio.FIRST_COMPLETED)
        station.abort("The station was stopped.")
        if not running.cancel():
            running.result()


def _status(args: argparse.Namespace, output: _Output) -> int:
    chosen = settings.read(args.file)
    if args.check:
        return 0 if asyncio.run(check(chosen, args.file)) else 2
    state = State(chosen, args.file)
    if args.unlock:
        _log.info("It is unlocked." if state.is_locked() else f"It is not locked, by the state in {state.folder}.")
        state.keep_locked(False)
    elif args.master and chosen.has_plc:
        raise StationError("This station has a PLC, which marks a master part with its trigger.")
    elif args.master:
        state.announce_master(args.master)
        _log.info(f"The next part counts as the {args.master} master.")
    elif args.simulate_plc and not chosen.modbus:
        raise StationError(f"The simulated PLC speaks Modbus. Add [modbus] to {args.file}.")
    else:

        def show(line: Line) -> None:
            name = line["part_id"] + (f" ({line['master']} master)" if line["master"] else "")
            output.put(json.dumps(line) if args.json else for_people(line, name))

        asyncio.run(_run(chosen, state, show, simulate=args.simulate_plc))
    return 0


def main() -> None:
    args, output, status = _parsed(), _Output(), 2
    logging.basicConfig(format="%(message)s", level=logging.ERROR, handlers=[output])
    _log.setLevel(logging.INFO)
    try:
        status = _status(args, output)
    except (StationError, OSError, ValueError) as error:
        _log.error(f"Error: {error}")
    except Exception:
        traceback.print_exc()
    output.drain()
    sys.exit(status)
