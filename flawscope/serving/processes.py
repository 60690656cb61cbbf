"""Child processes that end with their parent, however that ends."""

import sys
from pathlib import Path

# Set in the child itself, since code that runs between fork and exec is not safe beside threads. 1 is PDEATHSIG.
_SHIM = "import ctypes, os, sys; ctypes.CDLL(None).prctl(1, 15); os.execv(sys.argv[1], sys.argv[1:])"


def ending_with_parent(*command: object) -> list[str]:
    """The child gets SIGTERM when the thread that started it ends."""
    return [sys.executable, "-I", "-S", "-c", _SHIM, *map(str, command)]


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
