"""How much room a folder's disk has."""

import shutil
from pathlib import Path


def nearest_existing(path: Path) -> Path:
    return next(each for each in (path, *path.parents) if each.exists())


def space(folder: Path) -> tuple[int, int]:
    """Free and total bytes. The folder need not exist yet."""
    usage = shutil.disk_usage(nearest_existing(folder))
    return usage.free, usage.total


def low_mark(total_bytes: int) -> float:
    """A tenth of the disk, within reason. A day's records at ten parts a second take about half a gigabyte."""
    return min(max(total_bytes / 10, 2e9), 20e9)
