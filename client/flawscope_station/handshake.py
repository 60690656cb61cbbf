"""The handshake with a PLC. It knows no protocol, does no I/O, and is told the time.

idle ── trigger ──→ inspecting ── result, or the deadline ──→ holding the result ── acknowledge ──→ idle
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from enum import IntEnum
from typing import Any

from flawscope_client.client import Master
from flawscope_client.common.wording import STATION_ALARMS
from flawscope_client.result import failure

_STALL = 2.0  # seconds without an event. The station sends many ticks in each.
_DEAF = 0.25  # seconds after a stall, in which the signals that queued up meanwhile arrive


class Code(IntEnum):
    NONE, PASS, REVIEW, REJECT, ERROR = range(5)


class Fault(IntEnum):
    NONE, SERVER, CAMERA, IMAGE, RECIPE, DEADLINE, STATION, BAD_MASTER_PASSED, GOOD_MASTER_FAILED, ABORTED = range(10)


@dataclass(frozen=True)
class Job:
    recipe: int = 0
    part_id: str = ""
    master: Master | None = None


@dataclass(frozen=True)
class Signals:
    """The levels that a PLC writes."""

    enable: bool = False
    trigger: bool = False
    acknowledge: bool = False
    clear_error: bool = False
    unlock: bool = False
    heartbeat: int = 0
    job: Job = Job()


@dataclass(frozen=True)
class Cycle:
    number: int
    job: Job
    started: float
    deadline: float
    signalled: bool  # whether its result is held until it is acknowledged


@dataclass(frozen=True)
class Outcome:
    report: Mapping[str, Any]  # a result's summary
    fault: Fault = Fault.NONE

    @classmethod
    def failed(cls, fault: Fault, cause: object) -> "Outcome":
        return cls(failure(cause, None), fault)

    @property
    def code(self) -> Code:
        return Code.__members__.get(self.report["verdict"].upper(), Code.ERROR)


@dataclass
class Handshake:
    deadline: float  # seconds for each cycle
    plc_timeout: float
    on_start: Callable[[Cycle], None]
    on_end: Callable[[Cycle, Outcome], None]  # once for each cycle
    number: int = 0  # of the last cycle
    locked: bool = False  # since a bad master passed
    signals: Signals = field(default=Signals(), init=False)
    cycle: Cycle | None = field(default=None, init=False)  # the one that is being inspected
    held: tuple[Cycle, Outcome] | None = field(default=None, init=False)
    trigger_acknowledged: bool = field(default=False, init=False)
    fault: Fault = field(default=Fault.NONE, init=False)  # These two last until the next cycle, or `clear_error`.
    missed: bool = field(default=False, init=False)
    missed_count: int = field(default=0, init=False)
    plc_lost: bool = field(default=False, init=False)
    _now: float | None = field(default=None, init=False)
    _deaf_until: float = field(default=float("-inf"), init=False)
    _plc_heard: float | None = field(default=None, init=False)

    @property
    def idle(self) -> bool:
        deaf = self._now is not None and self._now < self._deaf_until
        return not (self.cycle or self.held or self.locked or deaf)

    @property
    def ready(self) -> bool:
        return self.idle and self.signals.enable and not self.signals.trigger

    def tick(self, now: float) -> None:
        """Every other event begins with this, so none can slip in between a deadline and its notice."""
        stalled, self._now = self._now is not None and now - self._now > _STALL, now
        if stalled:  # The PLC may have given up, and moved on to another part.
            self._deaf_until = now + _DEAF
            hung = Outcome.failed(Fault.STATION, "The station hung. Check its computer's load, memory and disk.")
            if self.held and self.held[1].code == Code.PASS:
                self.held, self.fault = (self.held[0], hung), hung.fault
            self._end(hung)
        if self.cycle and now >= self.cycle.deadline:
            late = f"There was no result in {self.deadline:g} s. Check the server's load, or raise `deadline`."
            self._end(Outcome.failed(Fault.DEADLINE, late))
        self.plc_lost = self._plc_heard is not None and now - self._plc_heard > self.plc_timeout

    def signal(self, now: float, signals: Signals) -> None:
        self.tick(now)
        was, self.signals = self.signals, signals
        if signals.heartbeat != was.heartbeat:
            self.hear_plc(now)
        if signals.acknowledge and not was.acknowledge:
            self.held = None
        if signals.clear_error and not was.clear_error:
            self.clear_error()
        if signals.unlock and not was.unlock:
            self.unlock()
        if not signals.trigger:
            self.trigger_acknowledged = False
        elif not was.trigger and not signals.enable:
            self._miss()
        elif not was.trigger:
            self.trigger_acknowledged = bool(self.start(now, signals.job, signalled=True))

    def start(self, now: float, job: Job, *, signalled: bool = False) -> Cycle | None:
        """None if the trigger is missed."""
        self.tick(now)
        if not self.idle:
            self._miss()
            return None
        self.clear_error()
        self.number += 1
        self.cycle = cycle = Cycle(self.number, job, now, now + self.deadline, signalled)
        self.on_start(cycle)
        return cycle

    def finish(self, now: float, cycle: Cycle, outcome: Outcome) -> None:
        """What comes for a cycle that has ended is dropped."""
        self.tick(now)
        if cycle.job.master == "bad" and outcome.code == Code.PASS:
            self.locked, outcome = True, Outcome.failed(Fault.BAD_MASTER_PASSED, STATION_ALARMS["locked"])
        elif cycle.job.master == "good" and outcome.code in (Code.REVIEW, Code.REJECT):
            outcome = replace(outcome, fault=Fault.GOOD_MASTER_FAILED)
        if cycle is self.cycle:
            self._end(outcome)

    def hear_plc(self, now: float) -> None:
        """A PLC's heartbeat is watched from its first beat."""
        self._plc_heard, self.plc_lost = now, False

    def clear_error(self) -> None:
        self.fault, self.missed = Fault.NONE, False

    def unlock(self) -> None:
        self.locked = False
        self.clear_error()

    def _miss(self) -> None:
        self.missed, self.missed_count = True, self.missed_count + 1

    def _end(self, outcome: Outcome) -> None:
        if cycle := self.cycle:
            self.cycle, self.fault = None, outcome.fault
            self.held = (cycle, outcome) if cycle.signalled else None
            self.on_end(cycle, outcome)
