"""A folder that a camera writes into, as a source of whole files."""

import os
import signal
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from flawscope_client import errors
from flawscope_client.client import Client
from flawscope_client.result import Result

# Any other file is sent too: a part in a format that cannot be read must give an error, and not go unseen.
_NOT_PARTS = {".tmp", ".temp", ".part", ".partial", ".crdownload", ".filepart", ".lock", ".db", ".ini"}
_NOT_PARTS |= {".txt", ".log", ".csv", ".json", ".jsonl", ".xml", ".html"}
_POLL_SECONDS, _RETRY_SECONDS = 0.2, 1

Stamp = tuple[int, int, int]


def watch(
    client: Client, folder: str | os.PathLike[str], recipe: str, *, settle: float = 0.5, patience: float = 10
) -> Iterator[tuple[Path, Result | errors.ClientError]]:
    """Inspect each file that is or comes under `folder`, for ever, the oldest first. A rewritten file counts anew.

    A file is sent once nothing here has it open for writing, and it has not changed for `settle` seconds. A writer on
    another machine may stall for longer, so a file that cannot be decoded is an error only after `patience` seconds.
    While no server answers, the error is given once, and the file waits.
    """
    done: dict[Path, Stamp] = {}
    since: dict[tuple[Path, Stamp], float] = {}
    unreadable: dict[tuple[Path, Stamp], errors.ClientError] = {}
    down = False
    while True:
        found, now = _stamps(Path(folder)), time.monotonic()
        done = {path: stamp for path, stamp in done.items() if found.get(path) == stamp}
        since = {file: since.get(file, now) for file in found.items() if file[0] not in done}
        unreadable = {file: error for file, error in unreadable.items() if file in since}
        for file in sorted(since, key=lambda file: (file[1], file[0])):
            path, stamp = file
            if now - since[file] < (patience if file in unreadable else settle) or (data := _whole(*file)) is None:
                continue
            try:
                outcome: Result | errors.ClientError = unreadable.get(file) or _send(client, data, recipe, path)
            except errors.ImageError as error:
                unreadable[file] = error
                continue
            except errors.ClientError as error:
                if not down:
                    yield path, error
                down = True
                time.sleep(_RETRY_SECONDS)
                break
            done[path], down = stamp, False
            yield path, outcome
        time.sleep(_POLL_SECONDS)


def _send(client: Client, data: bytes | OSError, recipe: str, path: Path) -> Result:
    if isinstance(data, OSError):
        raise errors.ImageError(f"{path} cannot be read: {data.strerror}. Check its permissions.")
    return client.inspect(data, recipe, part_id=path.stem)


def _stamp(status: os.stat_result) -> Stamp:
    return status.st_mtime_ns, status.st_size, status.st_ino


def _stamps(folder: Path) -> dict[Path, Stamp]:
    if not folder.is_dir():
        raise errors.SourceError(f"{folder} is not a folder. Check the path, and that its share is mounted.")
    found = {}
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if not name.startswith(".")]
        for path in (Path(parent, name) for name in names if not name.startswith((".", "~"))):
            with suppress(OSError):
                if path.suffix.lower() not in _NOT_PARTS and path.is_file():
                    found[path] = _stamp(path.stat())
    return found


def _whole(path: Path, stamp: Stamp) -> bytes | OSError | None:
    """None while the file is still being written."""
    try:
        with path.open("rb") as file:
            data = None if _has_writer(file.fileno()) else file.read()
            return data if _stamp(path.stat()) == stamp else None
    except FileNotFoundError:
        return None
    except OSError as error:  # which is also how Windows says that a writer holds it
        return error


def _has_writer(descriptor: int) -> bool:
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
