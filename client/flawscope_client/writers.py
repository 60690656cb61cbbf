"""Whether a program on this machine has a file open for writing."""

import os
import signal
import sys
from pathlib import Path


def has_writer(descriptor: int) -> bool:
    """Linux grants a read lease only on a file that nobody has open for writing. It tells the file's owner alone."""
    if sys.platform != "linux":
        return False
    import fcntl

    try:
        fcntl.fcntl(descriptor, fcntl.F_SETSIG, signal.SIGURG)  # A writer's coming would otherwise end this process.
        fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_RDLCK)
        fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_UNLCK)
    except OSError as error:
        return isinstance(error, BlockingIOError) and _is_local(descriptor)
    return False


def _is_local(descriptor: int) -> bool:
    """A network share refuses leases for reasons of its own."""
    device = os.fstat(descriptor).st_dev
    mounts = (line.split() for line in Path("/proc/self/mountinfo").read_text(errors="replace").splitlines())
    kinds = [
        fields[fields.index("-") + 1] for fields in mounts if fields[2] == f"{os.major(device)}:{os.minor(device)}"
    ]
    return not any(kind.startswith(("nfs", "cifs", "smb")) for kind in kinds)
