"""`flawscope-station --check`: each connection in turn, and what is wrong with it."""

import asyncio
import socket
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from pathlib import Path

from flawscope_client import ClientError, ImageError, UnknownRecipeError
from flawscope_station import cameras
from flawscope_station.errors import NoFrameError, StationError, optional
from flawscope_station.settings import GenICam, Modbus, OpcUa, Settings
from flawscope_station.state import State
from flawscope_station.station import connect


def require_free(listener: Modbus | OpcUa) -> str:
    where, family = (listener.host, listener.port), socket.AF_INET6 if ":" in listener.host else socket.AF_INET
    try:
        socket.create_server(where, family=family).close()
    except OSError as error:
        raise StationError(
            f"{where[0]}:{where[1]} cannot be used: {error.strerror}. Is a station running? Else choose another `port`."
        ) from None
    return f"It can listen on {where[0]}:{where[1]}."


async def _server(settings: Settings) -> str:
    """The server looks the recipe up, and then refuses a part id that is too long. That leaves no record."""
    async with connect(settings) as client:
        unknown = []
        for recipe in dict.fromkeys(settings.recipes.values()):
            try:
                with suppress(ImageError):
                    await client.inspect(b"", recipe, timeout=10, part_id="x" * 1000)
            except UnknownRecipeError as error:
                unknown.append(str(error))
        if unknown:
            raise StationError(" ".join(unknown))
        return f"{client.address} serves {', '.join(settings.recipes.values())}."


def _camera(settings: Settings) -> str:
    camera = cameras.make(settings)
    try:
        camera.open()
        frame = camera.grab(now := time.monotonic(), now + settings.deadline, lambda: None)
    except Exception as error:
        if isinstance(error, NoFrameError) and isinstance(settings.camera, GenICam) and not settings.camera.by_software:
            return f"It is open, and waits for {settings.camera.trigger}. No pulse came in {settings.deadline:g} s."
        raise StationError(cameras.described(error)) from None
    finally:
        with suppress(Exception):
            camera.close()
    if shape := getattr(frame, "shape", None):
        return f"It gives {shape[1]}×{shape[0]} {'colour' if shape[2:] else 'grey'} frames."
    return f"Its first file is {frame!s}."


def _state(settings: Settings, file: Path) -> str:
    state = State(settings, file)
    if state.is_locked():
        raise StationError("It is locked, since the bad master part passed. Find out why, and then run --unlock.")
    return f"It is kept in {state.folder}."


def _modbus(settings: Modbus) -> str:
    optional("modbus", "modbus")
    return require_free(settings)


async def _opcua(settings: OpcUa) -> str:
    await optional("opcua", "opcua").secured(settings)
    return require_free(settings)


async def check(settings: Settings, file: Path) -> bool:
    checks: dict[str, Callable[[], Awaitable[str]] | None] = {
        "server": lambda: _server(settings),
        "camera": lambda: asyncio.to_thread(_camera, settings),
        "state": lambda: asyncio.to_thread(_state, settings, file),
        "modbus": (lambda: asyncio.to_thread(_modbus, modbus)) if (modbus := settings.modbus) else None,
        "opcua": (lambda: _opcua(opcua)) if (opcua := settings.opcua) else None,
        "mqtt": (lambda: asyncio.to_thread(optional("mqtt", "mqtt").check, settings.mqtt)) if settings.mqtt else None,
    }
    all_well = True
    for name, run in checks.items():
        try:
            if run:
                print(f"ok      {name:<7} {await run()}", flush=True)
        except (StationError, ClientError, OSError, ValueError) as error:
            all_well = False
            print(f"FAILED  {name:<7} {error}", flush=True)
    return all_well
