"""A simulated PLC. It is also the sequence that a real one should follow."""

import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from pymodbus.client import ModbusTcpClient
from pymodbus.exceptions import ModbusException

from flawscope_station import registers
from flawscope_station.handshake import Code, Fault
from flawscope_station.registers import Control, Holding, Input, Status


class NoAnswerError(Exception):
    """The PLC must reject the part itself."""


@dataclass(frozen=True)
class Seen:
    number: int
    code: Code
    fault: Fault
    part_id: str


class Plc:
    def __init__(self, host: str, port: int, timeout: float, scan: float = 0.005) -> None:
        """`timeout` is how long it waits for any one signal, and should be longer than the station's deadline."""
        self._link = ModbusTcpClient(host, port=port, timeout=min(timeout, 1), retries=0)
        self._timeout, self._scan, self._holding = timeout, scan, [0] * Holding.END

    def cycle(self, recipe: int = 0, part_id: str = "", master: int = 0) -> Seen:
        """`master` is a bit of Control."""
        self.prepare(recipe, part_id)
        return self.result(self.trigger(master))

    def prepare(self, recipe: int, part_id: str) -> None:
        """Whatever result is still held is of a part that was given up on, and is dropped."""
        self._holding[Holding.RECIPE], self._holding[Holding.PART_ID :] = recipe, registers.packed(part_id)
        self._exchange(
            lambda status: Status.READY in status, lambda status: Control.ACKNOWLEDGE * (Status.VALID in status)
        )

    def trigger(self, master: int = 0) -> int:
        """Gives the inspection's number."""
        inputs = self._exchange(lambda status: Status.TRIGGER_ACKNOWLEDGE in status, lambda _: Control.TRIGGER | master)
        return inputs[Input.NUMBER]

    def await_result(self, number: int) -> list[int]:
        inputs = self._exchange(lambda status: Status.VALID in status or Status.READY in status)
        if inputs[Input.NUMBER] != number or not inputs[Input.STATUS] & Status.VALID:
            raise NoAnswerError("The station has restarted.")
        return inputs

    def result(self, number: int) -> Seen:
        inputs = self.await_result(number)
        part_id = registers.unpacked(inputs[Input.PART_ID :])
        with suppress(NoAnswerError):  # The next cycle begins by acknowledging it.
            self._exchange(lambda status: Status.VALID not in status, lambda _: Control.ACKNOWLEDGE)
        return Seen(number, Code(inputs[Input.RESULT]), Fault(inputs[Input.FAULT]), part_id)

    def idle(self, seconds: float) -> None:
        end = time.monotonic() + seconds
        while time.monotonic() < end:
            self._exchange(lambda _: True)
            time.sleep(max(0, min(0.1, end - time.monotonic())))

    def close(self) -> None:
        self._link.close()

    def _exchange(self, done: Callable[[Status], bool], bits: Callable[[Status], int] = lambda _: 0) -> list[int]:
        """Scans until `done`, writing all its outputs and reading all its inputs each time."""
        deadline, status = time.monotonic() + self._timeout, Status(0)
        while time.monotonic() < deadline:
            self._holding[Holding.CONTROL] = int(Control.ENABLE | bits(status))
            self._holding[Holding.HEARTBEAT] = int(4 * time.monotonic()) % 2**16
            try:
                self._link.write_registers(0, self._holding)
                inputs = self._link.read_input_registers(0, count=Input.ZONES).registers
                if done(status := Status(inputs[Input.STATUS])):
                    return list(inputs)
            except (ModbusException, OSError):
                self._link.close()
                time.sleep(0.05)
            time.sleep(self._scan)
        raise NoAnswerError(f"The station did not answer in {self._timeout:g} s.")
