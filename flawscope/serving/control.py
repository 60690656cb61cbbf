"""How `flawscope swap` reaches `flawscope serve`: a socket that only this user, on this machine, can use."""

import json
import os
import re
import socket
import struct
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from flawscope.errors import FlawscopeError, ServerError

_MAX_LINE = 2**16


def _address(port: int) -> str:
    """In Linux's abstract namespace, so a killed server leaves nothing behind."""
    return f"\0flawscope-{os.getuid()}-{port}"


def _is_ours(connection: socket.socket) -> bool:
    _, user, _ = struct.unpack("3i", connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))
    return user == os.getuid()


def listen(port: int) -> socket.socket:
    listener = socket.socket(socket.AF_UNIX)
    listener.bind(_address(port))
    listener.listen()
    return listener


def answer_swaps(listener: socket.socket, swap: Callable[[str], str]) -> None:
    def answer(connection: socket.socket) -> None:
        with suppress(OSError), connection, connection.makefile("rw") as lines:
            if not _is_ours(connection) or not (precision := lines.readline(_MAX_LINE).strip()):
                return
            try:
                told = {"done": swap(precision)}
            except Exception as error:
                told = {"error": str(error) if isinstance(error, FlawscopeError) else repr(error)}
            lines.write(json.dumps(told) + "\n")

    while True:
        threading.Thread(target=answer, args=(listener.accept()[0],), daemon=True).start()


def running_ports() -> list[int]:
    listed = Path("/proc/net/unix").read_text(errors="replace")
    return sorted({int(port) for port in re.findall(rf" @flawscope-{os.getuid()}-(\d+)$", listed, re.MULTILINE)})


def request_swap(precision: str, port: int | None) -> str:
    ports = running_ports()
    if not ports or (port and port not in ports):
        where = f" on port {port}" if port else ""
        raise ServerError(
            f"This user runs no `flawscope serve`{where} on this machine. Run `swap` where the server runs."
        )
    if port is None and len(ports) > 1:
        raise ServerError(f"Several servers run here. Choose one with --grpc-port: {', '.join(map(str, ports))}.")
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect(_address(port or ports[0]))
        if not _is_ours(connection):
            raise ServerError("Another user's process holds that server's socket. Stop it, or use another port.")
        connection.sendall(f"{precision}\n".encode())
        line = connection.makefile().readline()
    told = json.loads(line) if line else {"error": "The server stopped."}
    if "error" in told:
        raise ServerError(f"Nothing was changed. {told['error']}")
    return told["done"]
