"""Removing cache entries that are no longer used. Each can be built again."""

import re
import shutil
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from filelock import Timeout

from flawscope.io import cache

# To build these again takes minutes and may take the network, while a line uses some only when it next enrols.
ENGINE_KINDS = ("graphs", "plans")
# Only what the cache made is touched: its folder may also hold downloads, trained heads or the user's own files.
_ENTRY = re.compile(r"(?P<key>([^.].*-)?[0-9a-f]{16})|\.(?P<unfinished>.+)\.[0-9a-f]{32}\.partial")
_LEAST_SECONDS = 10 * cache.RENEW_SECONDS


@dataclass(frozen=True)
class Entry:
    folder: Path
    key: str
    size: int  # bytes
    used: float

    @property
    def is_engine(self) -> bool:
        return self.folder.parent.name in ENGINE_KINDS and self.folder.name == self.key


def unused(days: float) -> Iterator[Entry]:
    """Also what builders that were killed have left. A running server's entries are never among them."""
    since = time.time() - max(days * 86400, _LEAST_SECONDS)
    for folder in sorted(cache.root().glob("*/*")):
        with suppress(FileNotFoundError):
            named = _ENTRY.fullmatch(folder.name)
            if named and folder.is_dir() and not folder.is_symlink() and (used := folder.stat().st_mtime) < since:
                size = sum(path.lstat().st_size for path in folder.rglob("*") if path.is_file())
                yield Entry(folder, named["key"] or named["unfinished"], size, used)


def remove(entry: Entry) -> bool:
    """Not if it is being built, or has been used since it was listed."""
    with suppress(Timeout, FileNotFoundError), cache.lock(entry.folder.parent, entry.key).acquire(blocking=False):
        if entry.folder.stat().st_mtime == entry.used:
            # Renamed first, so that no crash leaves half an entry under its name.
            shutil.rmtree(entry.folder.rename(cache.unfinished(entry.folder.parent, entry.key)))
            return True
    return False
