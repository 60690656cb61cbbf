"""Child processes that end with their parent, however that ends."""

import os
import socket
import subprocess
import sys
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

from flawscope.errors import EngineError, FlawscopeError

# Set in the child itself, since code that runs between fork and exec is not safe beside threads. 1 is PDEATHSIG.
_SHIM = "import ctypes, os, sys; ctypes.CDLL(None).prctl(1, 15); os.execv(sys.argv[1], sys.argv[1:])"


def ending_with_parent(*command: object) -> list[str]:
    """The child gets SIGTERM when the thread that started it ends."""
    return [sys.executable, "-I", "-S", "-c", _SHIM, *map(str, command)]


def free_ports(count: int) -> list[int]:
    with ExitStack() as held:
        return [held.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]


def dead_children(pid: int) -> set[int]:
    """Those that have ended, and that `pid` has not waited for."""
    import psutil

    try:
        return {child.pid for child in psutil.Process(pid).children() if child.status() == psutil.STATUS_ZOMBIE}
    except psutil.NoSuchProcess:
        return set()


def remove_shared_memory(prefix: str) -> None:
    for region in Path("/dev/shm").glob(f"{prefix}*"):
        region.unlink(missing_ok=True)


def in_child(module: str, *arguments: str | Path, what: str) -> str:
    """What the module gives to `answer`. The server then gets all its memory back."""
    command = ending_with_parent(sys.executable, "-P", "-m", module, *arguments)
    child = subprocess.run(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, check=False)
    if child.returncode:
        raise EngineError(os.fsdecode(child.stdout) or f"{what} failed. Is memory or disk short?")
    return os.fsdecode(child.stdout)


def answer(work: Callable[[], str | Path]) -> None:
    """The child's side of `in_child`."""
    try:
        sys.stdout.buffer.write(os.fsencode(work()))
    except (FlawscopeError, OSError) as failure:
        sys.stdout.buffer.write(os.fsencode(str(failure)))
        sys.exit(1)
