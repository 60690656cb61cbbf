"""The blocking client and the asyncio one."""

import asyncio
import json
import math
import os
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, Literal, Self

import tritonclient.grpc
import tritonclient.grpc.aio

from flawscope_client import errors, wire
from flawscope_client.result import Result

TIMEOUT = 30.0
ENSEMBLE = "inspect"  # serves recipes of every preset

Master = Literal["good", "bad"]  # a known part, which is recorded but counts in no yield


class _Connection:
    _transport: Any

    def __init__(
        self,
        address: str | Sequence[str] = "localhost:8001",
        timeout: float = TIMEOUT,
        *,
        ensemble: str = ENSEMBLE,
        token: str | None = None,
        ca_file: str | os.PathLike[str] | None = None,
    ) -> None:
        """`address` may be several, as a list or with commas. A token goes only over TLS, which trusts `ca_file`."""
        self.addresses = [each.strip() for each in (address.split(",") if isinstance(address, str) else address)]
        if not self.addresses or not all(self.addresses):
            raise ValueError(f"address is {address!r}. Give host:port, or several of those.")
        self.address = self.addresses[0]  # the one that is tried first
        self.timeout, self.ensemble = timeout, ensemble
        self._seconds(None)
        self._headers = {"authorization": f"Bearer {token}"} if token else None
        tls = {"ssl": True, "root_certificates": ca_file} if token or ca_file else {}
        self._servers = {
            each: self._transport.InferenceServerClient(each, channel_args=wire.CHANNEL_OPTIONS, **tls)
            for each in self.addresses
        }

    def _seconds(self, timeout: float | None) -> float:
        """There is no way to wait for ever: a line must get an answer or an error in bounded time."""
        seconds = self.timeout if timeout is None else timeout
        if seconds is None or not 0 < seconds < math.inf:
            raise ValueError(f"timeout is {seconds!r}. Give a positive number of seconds.")
        return seconds

    def _turns(self, seconds: float) -> Iterator[tuple[str, dict[str, Any]]]:
        """Each server, with the call's options. One that gives no answer loses its place, for later calls too."""
        deadline, first, count = time.monotonic() + seconds, self.addresses.index(self.address), len(self.addresses)
        for turn in range(count):
            self.address = address = self.addresses[(first + turn) % count]
            # A server that hangs must leave the others some of the time.
            left = max(deadline - time.monotonic(), 0.001) / min(2, count - turn)
            yield address, {"client_timeout": left, "timeout": math.ceil(1e6 * left), "headers": self._headers}

    def _readiness(self) -> dict[str, Any]:
        return {"client_timeout": self.timeout / len(self.addresses), "headers": self._headers}


class Client(_Connection):
    """A connection to `flawscope serve`, or to several that stand in for each other. Threads may share it."""

    _transport = tritonclient.grpc

    def inspect(
        self,
        image: wire.Image,
        recipe: str,
        *,
        timeout: float | None = None,
        part_id: str | None = None,
        master: Master | None = None,
    ) -> Result:
        """`image` is a path, encoded bytes, or an RGB or grey array. Raises a ClientError if there is no verdict."""
        seconds, inputs = self._seconds(timeout), wire.request(image, recipe, part_id, master)
        for address, options in self._turns(seconds):
            try:
                with wire.typed_errors(address, options["client_timeout"]):
                    return wire.result(self._servers[address].infer(self.ensemble, inputs, **options))
            except errors.SERVERS_FAULT as error:
                last = error
        raise last

    def is_ready(self) -> bool:
        """Whether any server is."""
        for address, server in self._servers.items():
            with suppress(errors.ClientError), wire.typed_errors(address, self.timeout):
                if server.is_model_ready(self.ensemble, **self._readiness()):
                    return True
        return False

    def close(self) -> None:
        for server in self._servers.values():
            server.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class AsyncClient(_Connection):
    """`Client` for asyncio. Make it inside the event loop that uses it."""

    _transport = tritonclient.grpc.aio

    async def inspect(
        self,
        image: wire.Image,
        recipe: str,
        *,
        timeout: float | None = None,
        part_id: str | None = None,
        master: Master | None = None,
    ) -> Result:
        seconds = self._seconds(timeout)
        request = partial(wire.request, image, recipe, part_id, master)
        # A file must be read, and an array converted. For bytes, the way to a thread and back would take longer.
        inputs = request() if isinstance(image, bytes) else await asyncio.to_thread(request)
        for address, options in self._turns(seconds):
            try:
                with wire.typed_errors(address, options["client_timeout"]):
                    return wire.result(await self._servers[address].infer(self.ensemble, inputs, **options))
            except errors.SERVERS_FAULT as error:
                last = error
        raise last

    async def is_ready(self) -> bool:
        for address, server in self._servers.items():
            with suppress(errors.ClientError), wire.typed_errors(address, self.timeout):
                if await server.is_model_ready(self.ensemble, **self._readiness()):
                    return True
        return False

    async def tell_station(self, status: Mapping[str, Any]) -> None:
        """For the metrics and the console of each server that answers."""
        inputs = wire.tensors({"STATION": json.dumps(status).encode()})
        for address, server in self._servers.items():
            with suppress(errors.ClientError), wire.typed_errors(address, self.timeout):
                await server.infer("watchdog", inputs, **self._readiness())

    async def close(self) -> None:
        for server in self._servers.values():
            await server.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()
