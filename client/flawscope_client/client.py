"""The blocking client and the asyncio one."""

import asyncio
from typing import Self

import tritonclient.grpc
import tritonclient.grpc.aio

from flawscope_client import errors, wire
from flawscope_client.result import Result

TIMEOUT = 30.0
ENSEMBLE = "inspect"  # serves recipes of every preset


class _Connection:
    def __init__(self, address: str, timeout: float, ensemble: str) -> None:
        self.address = address
        self.timeout = timeout
        self.ensemble = ensemble
        self._seconds(None)

    def _seconds(self, timeout: float | None) -> float:
        """There is no way to wait for ever: a line must get an answer or an error in bounded time."""
        seconds = self.timeout if timeout is None else timeout
        if seconds is None or not 0 < seconds < float("inf"):
            raise ValueError(f"timeout is {seconds!r}. Give a positive number of seconds.")
        return seconds


class Client(_Connection):
    """A connection to `flawscope serve`. Threads may share it. Timeouts are in seconds."""

    def __init__(self, address: str = "localhost:8001", timeout: float = TIMEOUT, *, ensemble: str = ENSEMBLE) -> None:
        super().__init__(address, timeout, ensemble)
        self._triton = tritonclient.grpc.InferenceServerClient(address, channel_args=wire.CHANNEL_OPTIONS)

    def inspect(self, image: wire.Image, recipe: str, *, timeout: float | None = None) -> Result:
        """`image` is a path, encoded bytes, or an RGB or grey array. Raises a ClientError if there is no verdict."""
        seconds = self._seconds(timeout)
        with wire.typed_errors(self.address, seconds):
            return wire.result(self._triton.infer(self.ensemble, wire.request(image, recipe), client_timeout=seconds))

    def is_ready(self) -> bool:
        try:
            with wire.typed_errors(self.address, self.timeout):
                return self._triton.is_model_ready(self.ensemble, client_timeout=self.timeout)
        except errors.ClientError:
            return False

    def close(self) -> None:
        self._triton.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class AsyncClient(_Connection):
    """`Client` for asyncio. Make it inside the event loop that uses it."""

    def __init__(self, address: str = "localhost:8001", timeout: float = TIMEOUT, *, ensemble: str = ENSEMBLE) -> None:
        super().__init__(address, timeout, ensemble)
        self._triton = tritonclient.grpc.aio.InferenceServerClient(address, channel_args=wire.CHANNEL_OPTIONS)

    async def inspect(self, image: wire.Image, recipe: str, *, timeout: float | None = None) -> Result:
        seconds = self._seconds(timeout)
        inputs = await asyncio.to_thread(wire.request, image, recipe)  # It may read a file.
        with wire.typed_errors(self.address, seconds):
            return wire.result(await self._triton.infer(self.ensemble, inputs, client_timeout=seconds))

    async def is_ready(self) -> bool:
        try:
            with wire.typed_errors(self.address, self.timeout):
                return await self._triton.is_model_ready(self.ensemble, client_timeout=self.timeout)
        except errors.ClientError:
            return False

    async def close(self) -> None:
        await self._triton.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()
