"""Replacing several entries of a folder at once, so that a crash leaves all of the old ones or all of the new."""

import ctypes
import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from flawscope.io.atomic import flush, sole_writer

_AT_FDCWD, _RENAME_EXCHANGE = -100, 2


@contextmanager
def replacing_entries(folder: Path) -> Iterator[Path]:
    """Yield an empty folder. If the block succeeds, its entries take the place of their namesakes in `folder`.

    A copy with the new entries stands in for the folder while that is changed. So it stays the same folder, with its
    owner and its other files, also for a shell that is in it or a container that has it mounted.
    """
    folder = folder.resolve()
    folder.parent.mkdir(parents=True, exist_ok=True)
    scratch = folder.with_name(f".partial-{folder.name}")
    other, aside = scratch / "other", scratch / "aside"
    with sole_writer(folder):
        if aside.exists() and not folder.exists():  # The last run died in the middle of `_exchange`.
            aside.rename(folder)
        shutil.rmtree(scratch, ignore_errors=True)
        try:
            other.mkdir(parents=True)
            yield other
            new = {path.name for path in other.iterdir()}
            for path in filter(Path.is_file, other.rglob("*")):
                flush(path)
            if not folder.exists():
                other.rename(folder)
                return
            _mirror(folder, {path.name for path in folder.iterdir()} - new, other)
            _exchange(other, folder, aside)
            for name in new:
                if os.path.lexists(other / name):
                    (other / name).rename(scratch / f"old-{name}")
            _mirror(folder, new, other)
            _exchange(other, folder, aside)
        finally:
            if aside.exists() and not folder.exists():
                aside.rename(folder)
            shutil.rmtree(scratch, ignore_errors=True)


def _mirror(source: Path, names: set[str], target: Path) -> None:
    for name in sorted(names):
        if (source / name).is_dir() and not (source / name).is_symlink():
            shutil.copytree(source / name, target / name, symlinks=True, copy_function=_link)
        else:
            _link(source / name, target / name)


def _link(source: str | Path, target: str | Path) -> None:
    try:
        os.link(source, target, follow_symlinks=False)
    except (OSError, NotImplementedError):  # Not every file system has hard links.
        shutil.copy2(source, target, follow_symlinks=False)


def _exchange(first: Path, second: Path, aside: Path) -> None:
    """In one step on Linux's local file systems. Elsewhere `second` is absent for a moment, but is never a mixture."""
    if not _exchanged_at_once(first, second):
        second.rename(aside)
        first.rename(second)
        aside.rename(first)


def _exchanged_at_once(first: Path, second: Path) -> bool:
    rename = getattr(ctypes.CDLL(None), "renameat2", None) if sys.platform == "linux" else None
    return bool(rename and rename(_AT_FDCWD, bytes(first), _AT_FDCWD, bytes(second), _RENAME_EXCHANGE) == 0)
