"""The running station: it gives the handshake frames, verdicts and the time. All of it is on one event loop."""

import asyncio
import logging
import time
from collections.abc import Callable, Coroutine
from contextlib import suppress
from datetime import datetime
from typing import Any

import flawscope_client
from flawscope_client import AsyncClient, wire
from flawscope_client.common.tokens import read_token
from flawscope_client.common.wording import STATION_ALARMS
from flawscope_station.cameras import Keeper
from flawscope_station.errors import CameraError, NoFrameError
from flawscope_station.handshake import Cycle, Fault, Handshake, Job, Outcome
from flawscope_station.settings import GenICam, Settings
from flawscope_station.state import State

_log = logging.getLogger(__name__)
_TICK, _BEAT, _HEALTH = 0.05, 0.25, 1  # seconds
_FAULTS: dict[type, Fault] = {
    CameraError: Fault.CAMERA,
    flawscope_client.ImageError: Fault.IMAGE,
    flawscope_client.UnknownRecipeError: Fault.RECIPE,
    flawscope_client.TimedOutError: Fault.DEADLINE,
    flawscope_client.ClientError: Fault.SERVER,
}

Line = dict[str, Any]


def connect(settings: Settings) -> AsyncClient:
    token = read_token(settings.token_file) if settings.token_file else None
    return AsyncClient(settings.server, 2 * _HEALTH, token=token, ca_file=settings.ca_file)


class Station:
    """`on_result` and `on_tick` hold the adapters' listeners, which must not block."""

    def __init__(self, settings: Settings, state: State, camera: Keeper, client: AsyncClient) -> None:
        self.settings, self.state, self.camera, self._client = settings, state, camera, client
        self._locked = state.is_locked()  # as it is on the disk
        self.handshake = Handshake(
            settings.deadline, settings.plc_timeout, self._begin, self._end, state.number(), self._locked
        )
        self.on_result: list[Callable[[Cycle, Outcome, Line], None]] = []
        self.on_tick: list[Callable[[], None]] = []
        self.server_ready, self.broker_away = False, False
        self.acquired = 0  # the last cycle whose frame is taken
        self._frame: wire.Image | None = None  # one that came on the camera's own trigger
        self._tasks: set[asyncio.Task[None]] = set()
        self._ended, self._last, self._told = asyncio.Event(), Fault.NONE, list[str]()

    @property
    def heartbeat(self) -> int:
        return int(time.monotonic() / _BEAT)

    @property
    def online(self) -> bool:
        return self.server_ready and not self.camera.fault and not self.handshake.locked

    def status(self) -> Line:
        raised = {
            "server": not self.server_ready,
            "camera": bool(self.camera.fault),
            "plc": self.handshake.plc_lost,
            "broker": self.broker_away,
            "missed": self.handshake.missed,
            "good_master": self.handshake.fault == Fault.GOOD_MASTER_FAILED,
            "locked": self.handshake.locked,
        }
        alarms = [name for name in STATION_ALARMS if raised[name]]
        return {"station": self.settings.name, "online": self.online, "alarms": alarms}

    def spawn(self, work: Coroutine[Any, Any, None]) -> None:
        self._tasks.add(task := asyncio.create_task(work))
        task.add_done_callback(self._tasks.discard)

    async def run(self) -> None:
        """Until it is cancelled."""
        async with asyncio.TaskGroup() as group:
            group.create_task(self._keep_time())
            group.create_task(self._keep_in_touch())
            if not self.settings.has_plc:
                by_line = isinstance(camera := self.settings.camera, GenICam) and not camera.by_software
                group.create_task(self._follow_camera() if by_line else self._run_freely())

    async def look_at_server(self) -> None:
        self.server_ready = await self._client.is_ready()

    def abort(self, cause: str) -> None:
        if cycle := self.handshake.cycle:
            self.handshake.finish(time.monotonic(), cycle, Outcome.failed(Fault.ABORTED, cause))

    def start(self, job: Job) -> Cycle | None:
        return self.handshake.start(time.monotonic(), job)

    async def _keep_time(self) -> None:
        while True:
            self.handshake.tick(time.monotonic())
            self._keep_lock()
            if (alarms := self.status()["alarms"]) != self._told:
                for alarm in (each for each in alarms if each not in self._told):
                    _log.warning(f"{STATION_ALARMS[alarm]} {self.camera.fault * (alarm == 'camera')}".strip())
                if not alarms:
                    _log.info("All alarms are gone.")
                self._told = alarms
            for listener in self.on_tick:
                listener()
            await asyncio.sleep(_TICK)

    def _keep_lock(self) -> None:
        if self._locked and not self.state.is_locked():
            self.handshake.unlock()
        with suppress(OSError):  # It stays locked in memory, and this is tried again.
            if self.handshake.locked != self._locked:
                self.state.keep_locked(self.handshake.locked)
                self._locked = self.handshake.locked

    async def _keep_in_touch(self) -> None:
        while True:
            await self.look_at_server()
            await self._client.tell_station(self.status())
            await asyncio.sleep(_HEALTH)

    def _unprompted_job(self) -> Job:
        return Job(master=self.state.take_master() if self.handshake.idle else None)

    async def _run_freely(self) -> None:
        """Nobody waits for a result, so no part is begun that could only be an error."""
        while True:
            self._ended.clear()
            if self.online and self.handshake.idle and (cycle := self.start(self._unprompted_job())):
                await self._ended.wait()
                pause = self.settings.interval - (time.monotonic() - cycle.started)
                await asyncio.sleep(max(pause, _HEALTH if self._last in (Fault.SERVER, Fault.RECIPE) else 0))
            else:
                await asyncio.sleep(_TICK)

    async def _follow_camera(self) -> None:
        while True:
            try:
                self._frame = await self.camera.next_frame()
                self.start(self._unprompted_job())
            except NoFrameError:
                pass
            except CameraError as error:
                if not self.camera.fault:  # The frame was damaged, but a part did come.
                    self._frame = None
                    if cycle := self.start(self._unprompted_job()):
                        self.handshake.finish(time.monotonic(), cycle, Outcome.failed(Fault.CAMERA, error))
                await asyncio.sleep(_TICK)

    def _begin(self, cycle: Cycle) -> None:
        with suppress(OSError):  # At worst a number comes twice.
            self.state.keep_number(cycle.number)
        self.spawn(self._inspect(cycle, self._frame))

    async def _inspect(self, cycle: Cycle, frame: wire.Image | None) -> None:
        if cycle is not self.handshake.cycle:
            return
        try:
            if frame is None:
                # It gives up first, so that the fault is known as the camera's.
                frame = await self.camera.grab(cycle.started, cycle.deadline - 0.05 * self.settings.deadline)
            self.acquired = cycle.number
            if (recipe := self.recipe_of(cycle.job)) is None:
                raise flawscope_client.UnknownRecipeError(
                    f"There is no recipe number {cycle.job.recipe}. Add it to [recipes], or send another."
                )
            seconds, part_id = max(cycle.deadline - time.monotonic(), 0.001), self.part_id_of(cycle)
            result = await self._client.inspect(
                frame, recipe, timeout=seconds, part_id=part_id, master=cycle.job.master
            )
            outcome = Outcome(result.summary())
        except Exception as error:
            fault = next((fault for kind, fault in _FAULTS.items() if isinstance(error, kind)), Fault.STATION)
            outcome = Outcome.failed(fault, error if fault != Fault.STATION else repr(error))
        self.handshake.finish(time.monotonic(), cycle, outcome)

    def recipe_of(self, job: Job) -> str | None:
        return self.settings.recipes.get(self.settings.recipe_number(job.recipe))

    def part_id_of(self, cycle: Cycle) -> str:
        return cycle.job.part_id or f"{self.settings.name}-{cycle.number}"

    def _end(self, cycle: Cycle, outcome: Outcome) -> None:
        if self.handshake.locked:
            self._keep_lock()
        line = {
            **outcome.report,
            "station": self.settings.name,
            "number": cycle.number,
            "time": datetime.now().astimezone().isoformat(timespec="milliseconds"),
            "part_id": self.part_id_of(cycle),
            "recipe": self.recipe_of(cycle.job),
            "master": cycle.job.master,
            "fault": outcome.fault.name.lower() if outcome.fault else None,
        }
        self._last = outcome.fault
        self._ended.set()
        for listener in self.on_result:
            listener(cycle, outcome, line)
