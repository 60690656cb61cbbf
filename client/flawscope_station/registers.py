"""The handshake as Modbus registers, counted from 0. docs/station.md has the table."""

import struct
from collections.abc import Sequence
from enum import IntEnum, IntFlag

from flawscope_client.client import Master
from flawscope_client.common.wording import REASONS
from flawscope_station.handshake import Code, Job, Signals
from flawscope_station.station import Station

ID_REGISTERS, ZONE_REGISTERS = 16, 32


class Control(IntFlag):
    ENABLE, TRIGGER, ACKNOWLEDGE, CLEAR_ERROR, GOOD_MASTER, BAD_MASTER, UNLOCK = (1 << bit for bit in range(7))


class Status(IntFlag):
    ONLINE, READY, TRIGGER_ACKNOWLEDGE, VALID, PASS, ERROR, MISSED = (1 << bit for bit in range(7))
    ARMED, ACQUIRED, MASTER, LOCKED, PLC_LOST = (1 << bit for bit in range(7, 12))


class Holding(IntEnum):
    CONTROL, RECIPE, HEARTBEAT = range(3)
    PART_ID = 16
    END = PART_ID + ID_REGISTERS


class Input(IntEnum):
    STATUS, RESULT, NUMBER, HEARTBEAT, FAULT, RECIPE, SCORE, REASONS, DEFECTS, MISSED, PLC_HEARTBEAT = range(11)
    PART_ID = 16
    ZONES = PART_ID + ID_REGISTERS
    END = ZONES + ZONE_REGISTERS


def packed(part_id: str) -> list[int]:
    """Two characters to a register, the first in its high byte."""
    size = 2 * ID_REGISTERS
    return list(struct.unpack(f">{ID_REGISTERS}H", part_id.encode("latin-1", "replace")[:size].ljust(size, b"\0")))


def unpacked(registers: Sequence[int]) -> str:
    return struct.pack(f">{ID_REGISTERS}H", *registers[:ID_REGISTERS]).partition(b"\0")[0].decode("latin-1").rstrip(" ")


def signals(holding: Sequence[int]) -> Signals:
    bits = Control(holding[Holding.CONTROL])
    master: Master | None = "bad" if Control.BAD_MASTER in bits else "good" if Control.GOOD_MASTER in bits else None
    return Signals(
        enable=Control.ENABLE in bits,
        trigger=Control.TRIGGER in bits,
        acknowledge=Control.ACKNOWLEDGE in bits,
        clear_error=Control.CLEAR_ERROR in bits,
        unlock=Control.UNLOCK in bits,
        heartbeat=holding[Holding.HEARTBEAT],
        job=Job(holding[Holding.RECIPE], unpacked(holding[Holding.PART_ID :]), master),
    )


def inputs(station: Station) -> list[int]:
    """All at one moment, so a result and its valid bit never part."""
    shake, registers = station.handshake, [0] * Input.END
    cycle, outcome = shake.held or (shake.cycle if shake.cycle and shake.cycle.signalled else None, None)
    job = cycle.job if cycle else shake.signals.job
    bits = {
        Status.ONLINE: station.online,
        Status.READY: shake.ready,
        Status.TRIGGER_ACKNOWLEDGE: shake.trigger_acknowledged,
        Status.VALID: outcome,
        Status.PASS: outcome and outcome.code == Code.PASS,
        Status.ERROR: shake.fault,
        Status.MISSED: shake.missed,
        Status.ARMED: cycle and not outcome and station.camera.armed_for == cycle.started,
        Status.ACQUIRED: cycle and station.acquired == cycle.number,
        Status.MASTER: cycle and job.master,
        Status.LOCKED: shake.locked,
        Status.PLC_LOST: shake.plc_lost,
    }
    values = {
        Input.STATUS: sum(bit for bit, on in bits.items() if on),
        Input.NUMBER: shake.number,
        Input.HEARTBEAT: station.heartbeat,
        Input.FAULT: outcome.fault if outcome else shake.fault,
        Input.RECIPE: station.settings.recipe_number(job.recipe) if station.recipe_of(job) else 0,
        Input.MISSED: shake.missed_count,
        Input.PLC_HEARTBEAT: shake.signals.heartbeat,
    }
    if cycle:
        registers[Input.PART_ID : Input.ZONES] = packed(cycle.job.part_id)
    if outcome:
        report = outcome.report
        values |= {
            Input.RESULT: outcome.code,
            Input.SCORE: int(min(1000 * (report["score"] or 0), 2**15 - 1)),
            Input.REASONS: sum(1 << bit for bit, name in enumerate(REASONS) if name in report["reasons"]),
            Input.DEFECTS: min(len(report["defects"]), 2**15 - 1),
        }
        for number, zone in enumerate(report["zones"][: 16 * ZONE_REGISTERS]):
            registers[Input.ZONES + number // 16] |= (zone["verdict"] == "pass") << number % 16
    for address, value in values.items():
        registers[address] = int(value) % 2**16
    return registers
