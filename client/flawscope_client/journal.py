"""Which files of a watched folder have had their result, so that a restart inspects none of them again."""

import hashlib
import logging
import os
import sqlite3
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import platformdirs

from flawscope_client.errors import SourceError

_log = logging.getLogger(__name__)
_SCHEMA = """CREATE TABLE IF NOT EXISTS done (
    file BLOB PRIMARY KEY, changed_ns INTEGER NOT NULL, size INTEGER NOT NULL, verdict TEXT NOT NULL,
    handed_over INTEGER NOT NULL
)"""


class Stamp(NamedTuple):
    """It changes when a file is written again."""

    changed_ns: int
    size: int
    inode: int | None  # None from an earlier run, since a share may number its files anew whenever it is mounted

    def matches(self, now: "Stamp") -> bool:
        return self[:2] == now[:2] and self.inode in (None, now.inode)


class Done(NamedTuple):
    stamp: Stamp
    verdict: str


def usual_file(folder: Path, recipe: str) -> Path:
    """Not in the folder itself, which belongs to the camera and may be read-only."""
    key = hashlib.sha256(os.fsencode(f"{folder.resolve()}\0{recipe}")).hexdigest()[:16]
    return platformdirs.user_state_path("flawscope-client") / f"watched-{key}.sqlite"


class Journal:
    def __init__(self, file: Path, folder: Path, *, resume: bool) -> None:
        self._file, self._folder = file, folder
        self.done: dict[Path, Done] = {}
        with self._explained():
            file.parent.mkdir(parents=True, exist_ok=True)
            self._database = sqlite3.connect(file, check_same_thread=False)  # Any thread may advance a generator.
            self._database.execute("PRAGMA journal_mode = WAL")
        with self._explained(), self._database:
            self._database.execute(_SCHEMA)
            if not resume:
                self._database.execute("DELETE FROM done")
            for name, changed_ns, size, verdict, handed_over in self._database.execute("SELECT * FROM done"):
                self.done[path := folder / os.fsdecode(name)] = Done(Stamp(changed_ns, size, None), verdict)
                if not handed_over:
                    _log.warning(f"{str(path)!r} got the verdict {verdict} as the last run ended, perhaps unseen.")
            self._database.execute("UPDATE done SET handed_over = 1 WHERE NOT handed_over")

    @contextmanager
    def handing_over(self, path: Path, stamp: Stamp, verdict: str) -> Iterator[None]:
        """The file is done from the start of this block. If the process dies inside, the next run tells its verdict."""
        with self._explained(), self._database:
            row = (self._name(path), stamp.changed_ns, stamp.size, verdict)
            self._database.execute("INSERT OR REPLACE INTO done VALUES (?, ?, ?, ?, 0)", row)
        self.done[path] = Done(stamp, verdict)
        yield
        with self._explained(), self._database:
            self._database.execute("UPDATE done SET handed_over = 1 WHERE file = ?", row[:1])

    def forget(self, paths: Collection[Path]) -> None:
        with self._explained(), self._database:
            self._database.executemany("DELETE FROM done WHERE file = ?", [(self._name(path),) for path in paths])
        for path in paths:
            del self.done[path]

    def close(self) -> None:
        self._database.close()

    def _name(self, path: Path) -> bytes:
        return os.fsencode(path.relative_to(self._folder))

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError) as error:
            raise SourceError(
                f"The files that are done cannot be noted in {self._file}: {error}. "
                "Check the free disk space, or name another file with --journal."
            ) from None
