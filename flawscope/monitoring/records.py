"""The log of inspections: one SQLite file, and beside it the images of parts that did not pass."""

import json
import os
import shutil
import sqlite3
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

import platformdirs

from flawscope import defaults
from flawscope.errors import RecordsError

FORMAT = 1
DATABASE, IMAGES = "records.sqlite", "images"
_SPARE_BYTES = 2**28  # Images leave this much of the disk to the log.
_SCHEMA = f"""
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS inspections (
    id INTEGER PRIMARY KEY, time REAL NOT NULL, part_id TEXT, recipe TEXT NOT NULL, revision TEXT, precision TEXT,
    verdict TEXT NOT NULL, score REAL, report TEXT NOT NULL, image TEXT, image_bytes INTEGER
);
CREATE INDEX IF NOT EXISTS by_time ON inspections (time);
CREATE INDEX IF NOT EXISTS by_part ON inspections (part_id) WHERE part_id IS NOT NULL;
CREATE INDEX IF NOT EXISTS with_image ON inspections (id, image_bytes) WHERE image IS NOT NULL;
PRAGMA user_version = {FORMAT};
COMMIT;
"""


def usual_folder() -> Path:
    given = os.environ.get(defaults.RECORDS_VARIABLE)
    return Path(given or platformdirs.user_data_path("flawscope") / "records").absolute()


@contextmanager
def _explained(folder: Path, doing: str) -> Iterator[None]:
    try:
        yield
    except (sqlite3.Error, OSError) as error:
        raise RecordsError(
            f"The records in {folder} cannot be {doing}: {error}. Check the free disk space and the permissions."
        ) from None


def _connect(folder: Path, mode: str) -> sqlite3.Connection:
    database = sqlite3.connect(f"{(folder / DATABASE).absolute().as_uri()}?mode={mode}", 10, uri=True)
    database.row_factory = sqlite3.Row
    if (found := database.execute("PRAGMA user_version").fetchone()[0]) > FORMAT:
        raise RecordsError(f"{folder} has format {found}, and this release reads {FORMAT}. Upgrade Flawscope.")
    return database


class Log:
    """For one thread. Several processes may write to one folder."""

    def __init__(self, folder: Path, image_budget_bytes: float) -> None:
        self._folder, self._budget = folder, image_budget_bytes
        with _explained(folder, "written"):
            folder.mkdir(0o700, parents=True, exist_ok=True)
            (folder / IMAGES).mkdir(exist_ok=True)
            self._database = _connect(folder, "rwc")
            self._database.executescript(f"PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; {_SCHEMA}")

    def add(
        self, recipe: str, part_id: str | None, report: Mapping[str, Any], image: bytes = b"", suffix: str = ""
    ) -> None:
        """The row is on the disk when this returns. The image is kept if there is room."""
        told = [report.get(name) for name in ("revision", "precision", "verdict", "score")]
        with _explained(self._folder, "written"), self._database:
            number = self._database.execute(
                "INSERT INTO inspections VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, NULL, NULL)",
                (time.time(), part_id, recipe, *told, json.dumps(report)),
            ).lastrowid
            name = f"{number:09d}{suffix}"
            if kept := bool(image) and self._make_room(len(image)):
                self._database.execute(
                    "UPDATE inspections SET image = ?, image_bytes = ? WHERE id = ?", (name, len(image), number)
                )
        if kept:  # After its row, so that a crash never leaves a file that the budget does not count.
            partial = self._folder / IMAGES / f".{name}"
            with suppress(OSError):
                partial.write_bytes(image)
                partial.rename(partial.with_name(name))
            partial.unlink(missing_ok=True)

    def _make_room(self, size: int) -> bool:
        """The oldest images go first. Their rows stay."""
        held = "FROM inspections WHERE image IS NOT NULL"
        used = self._database.execute(f"SELECT total(image_bytes) {held}").fetchone()[0]
        room = min(self._budget, used + shutil.disk_usage(self._folder).free - _SPARE_BYTES)
        while size <= room < used + size:
            number, name, freed = self._database.execute(f"SELECT id, image, image_bytes {held} ORDER BY id").fetchone()
            for file in (Path(name).name, f".{Path(name).name}"):
                (self._folder / IMAGES / file).unlink(missing_ok=True)
            self._database.execute("UPDATE inspections SET image = NULL, image_bytes = NULL WHERE id = ?", (number,))
            used -= freed
        return size <= room

    def close(self) -> None:
        self._database.close()


@dataclass(frozen=True)
class Filter:
    recipe: str | None = None
    part_id: str | None = None
    verdicts: Sequence[str] = ()
    since: datetime | None = None
    until: datetime | None = None


def read(folder: Path, wanted: Filter) -> Iterator[dict[str, Any]]:
    """The oldest first: each one's report, with `time`, `part_id`, the served `recipe` and its kept `image`."""
    if not (folder / DATABASE).is_file():
        raise RecordsError(f"{folder} holds no records. Name the folder that `flawscope serve` writes with --records.")
    tests = {
        "recipe = ?": wanted.recipe,
        "part_id = ?": wanted.part_id,
        "verdict IN (SELECT value FROM json_each(?))": json.dumps(wanted.verdicts) if wanted.verdicts else None,
        "time >= ?": wanted.since and wanted.since.timestamp(),
        "time < ?": wanted.until and wanted.until.timestamp(),
    }
    given = {test: value for test, value in tests.items() if value is not None}
    with _explained(folder, "read"):
        database = _connect(folder, "ro")
        try:
            query = f"SELECT * FROM inspections WHERE {' AND '.join(given) or 1} ORDER BY time"
            for row in database.execute(query, list(given.values())):
                image = row["image"] and folder / IMAGES / row["image"]
                yield json.loads(row["report"]) | {
                    "time": datetime.fromtimestamp(row["time"]).astimezone().isoformat(timespec="milliseconds"),
                    "part_id": row["part_id"],
                    "recipe": row["recipe"],
                    "image": str(image) if image and image.exists() else None,
                }
        finally:
            database.close()
