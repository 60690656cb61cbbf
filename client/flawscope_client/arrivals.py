"""The files that come into a watched folder, as a queue."""

import logging
import re
import time
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from flawscope_client.common.listing import list_folder
from flawscope_client.errors import ClientError, SourceError
from flawscope_client.journal import Journal, Stamp

_log = logging.getLogger(__name__)
_NOTE_SECONDS = 60  # between two counts of the skipped files


@dataclass
class Arrival:
    path: Path
    stamp: Stamp
    came: float = field(default_factory=time.monotonic)
    changed: float = field(default_factory=time.monotonic)
    seen: float = field(default_factory=time.monotonic)
    unreadable: ClientError | None = None  # as it is now; its writer may yet finish it
    overdue: bool = False  # It has had its error for never being finished, and no longer holds up the others.
    gone: bool = False


def stamp_of(path: Path) -> Stamp:
    try:
        status = path.stat()
    except OSError:  # A broken link gets its error too.
        status = path.lstat()
    return Stamp(status.st_mtime_ns, status.st_size, status.st_ino)


class Arrivals:
    """In the order in which they appeared. Those that appeared together go by their time, and then by their name."""

    def __init__(self, folder: Path, journal: Journal, without: Path | None) -> None:
        self.queue: list[Arrival] = []
        self._folder, self._journal, self._without = folder, journal, without
        self._device: int | None = None
        self._skipped, self._noted_at = 0, -float(_NOTE_SECONDS)

    def look(self) -> None:
        found, now = self._stamps(), time.monotonic()
        done = self._journal.done
        new = {path: stamp for path, stamp in found.items() if not (path in done and done[path].stamp.matches(stamp))}
        waiting = {each.path for each in self.queue}
        renamed = {stamp: path for path, stamp in new.items() if path not in waiting and stamp.inode}
        for each in self.queue:
            if each.path not in found:
                each.path = renamed.pop(each.stamp, each.path)
            stamp = new.pop(each.path, None)
            each.gone, each.seen = stamp is None, now if stamp else each.seen
            if stamp and stamp != each.stamp:
                each.stamp, each.changed, each.unreadable = stamp, now, None
        for path in sorted(new, key=lambda path: (new[path].changed_ns, _by_number(path))):
            self.queue.append(Arrival(path, new[path], now, now, now))

    def _stamps(self) -> dict[Path, Stamp]:
        listing, found = list_folder(self._folder, self._without), {}
        if self._folder in listing.images:
            raise SourceError(
                f"{self._folder} is not a folder that can be read. Check the path, and that its share is mounted."
            )
        for path in listing.images:
            with suppress(OSError):
                found[path] = stamp_of(path)
        if len(listing.skipped) != self._skipped and time.monotonic() > self._noted_at + _NOTE_SECONDS:
            self._skipped = len(listing.skipped)
            if listing.skipped:
                self._noted_at = time.monotonic()
                _log.warning(listing.note())
        # A share that is not mounted looks like an empty folder on another device, and its files will be back.
        device = self._folder.stat().st_dev
        if found or device == self._device:
            self._device, missing = device, self._journal.done.keys() - found.keys()
            self._journal.forget([path for path in missing if found.keys().isdisjoint(path.parents)])
        return found


def _by_number(path: Path) -> list[str | int]:
    """9.png comes before 10.png. A share's clock may give a second's frames the same time."""
    return [int(part) if i % 2 else part for i, part in enumerate(re.split(r"([0-9]+)", str(path)))]
