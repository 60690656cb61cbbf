"""Moving old records, with their images, to another folder of records. A server may go on writing meanwhile."""

import shutil
import sqlite3
import time
from contextlib import closing, suppress
from datetime import datetime
from pathlib import Path

from flawscope.errors import RecordsError
from flawscope.io.atomic import replacing
from flawscope.monitoring import records

_BATCH = 500  # rows. A server waits while they are deleted.
_WRITING_SECONDS = 10  # A row's image is written just after it.
_COLUMNS = ("time", "part_id", "recipe", "revision", "precision", "verdict", "score", "report")


def archive(folder: Path, before: datetime, out: Path) -> int:
    """Gives how many were moved. A row goes only once its copy is on the disk, so a run that failed can be repeated."""
    records.require_records(folder)
    if out.resolve() == folder.resolve():
        raise RecordsError(f"{out} is the folder of the records itself. Name another, best on another disk.")
    moved = 0
    with (
        records.explained(folder, f"moved to {out}"),
        closing(records.connect(folder, "rw")) as source,
        closing(records.create(out)) as target,
    ):
        while rows := _oldest(source, folder, records.seconds(before)):
            with target:
                target.execute("BEGIN IMMEDIATE")
                for row in rows:
                    _copy(row, folder, target, out)
            for row in rows:  # Before the rows, since on a full disk only this makes room to delete those.
                if image := records.image_file(folder, row["image"]):
                    image.unlink(missing_ok=True)
            with source:
                source.executemany("DELETE FROM inspections WHERE id = ? AND time = ?", [row[:2] for row in rows])
            source.executescript("PRAGMA incremental_vacuum")
            moved += len(rows)
        records.checkpoint(source)
        records.checkpoint(target)
        with suppress(sqlite3.OperationalError):  # It is open elsewhere.
            target.execute(
                "PRAGMA journal_mode = DELETE"
            )  # With a write-ahead log it would not open on read-only media.
    return moved


def _oldest(source: sqlite3.Connection, folder: Path, before: float) -> list[sqlite3.Row]:
    def settled(row: sqlite3.Row) -> bool:
        image = records.image_file(folder, row["image"])
        return image is None or image.exists() or row["time"] < time.time() - _WRITING_SECONDS

    rows = source.execute("SELECT * FROM inspections WHERE time < ? ORDER BY time LIMIT ?", (before, _BATCH))
    return list(filter(settled, rows))


def _copy(row: sqlite3.Row, folder: Path, target: sqlite3.Connection, out: Path) -> None:
    values, names = [row[name] for name in _COLUMNS], ", ".join(_COLUMNS)
    same = " AND ".join(f"{name} IS ?" for name in _COLUMNS)
    if target.execute(f"SELECT 1 FROM inspections INDEXED BY by_time WHERE {same}", values).fetchone():
        return
    # It keeps its number, unless the archive has that from another line, or from before the records were emptied.
    taken = target.execute("SELECT 1 FROM inspections WHERE id = ?", (row["id"],)).fetchone()
    number = target.execute(
        f"INSERT INTO inspections (id, {names}) VALUES (?{', ?' * len(values)})",
        [None if taken else row["id"], *values],
    ).lastrowid
    if (image := records.image_file(folder, row["image"])) and image.exists():
        name = records.image_name(number, image.suffix)
        with replacing(out / records.IMAGES / name) as partial:
            shutil.copyfile(image, partial)
        records.name_image(target, number, name, row["image_bytes"])
