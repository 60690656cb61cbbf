"""A Modbus TCP server. It answers from the handshake itself, so a station that hangs answers nothing."""

import ipaddress
import logging
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from pymodbus.constants import ExcCodes
from pymodbus.server import ModbusTcpServer
from pymodbus.server.requesthandler import ServerRequestHandler
from pymodbus.simulator import DataType, SimData, SimDevice

from flawscope_station import registers
from flawscope_station.registers import Holding, Input
from flawscope_station.settings import Modbus
from flawscope_station.station import Station

_log = logging.getLogger(__name__)
_READ_INPUTS, _ON_HOLDING = 4, (3, 6, 16, 22, 23)  # function codes
_SILENCE = 600  # seconds. Connections that a cut cable left open must not pile up.


class _Connection(ServerRequestHandler):
    def callback_connected(self) -> None:
        assert isinstance(self.server, _Server)
        super().callback_connected()
        peer, allowed = ipaddress.ip_address(self.transport.get_extra_info("peername")[0]), self.server.allowed
        if allowed and not any(peer in network for network in allowed):
            _log.warning(f"Modbus refused {peer}, which is not in `allow`.")
            self.close()


class _Server(ModbusTcpServer):
    allowed: list[Any]

    def callback_new_connection(self) -> ServerRequestHandler:
        return _Connection(self, self.trace_packet, self.trace_pdu, self.trace_connect)


@asynccontextmanager
async def serving(settings: Modbus, station: Station) -> AsyncIterator[None]:
    async def access(function: int, _: int, address: int, count: int, block: list[int], values: Any) -> ExcCodes | None:
        if function == _READ_INPUTS:
            station.handshake.tick(time.monotonic())
            block[: Input.END] = registers.inputs(station)
        elif function not in _ON_HOLDING:
            return ExcCodes.ILLEGAL_FUNCTION
        elif values:
            block[address : address + count] = values
            station.handshake.signal(time.monotonic(), registers.signals(block))
        return None

    coils, bits = ([SimData(0, values=False, datatype=DataType.BITS)] for _ in range(2))
    holding, inputs = ([SimData(0, int(x.END), 0, DataType.REGISTERS)] for x in (Holding, Input))
    device = SimDevice(0, (coils, bits, holding, inputs), action=access)  # 0 answers to every unit id.
    server = _Server(device, address=(settings.host, settings.port), max_silence=_SILENCE)
    server.allowed = settings.allow
    await server.serve_forever(background=True)
    try:
        yield
    finally:
        await server.shutdown()
