"""The log of inspections: one SQLite file, and beside it the images of parts that did not pass, and some others."""

import base64
import json
import math
import os
import shutil
import sqlite3
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from datetime import datetime
from importlib import metadata
from pathlib import Path
from typing import Any

import platformdirs

from flawscope import defaults
from flawscope.common.wording import REASONS
from flawscope.errors import RecordsError

FORMAT = 1
DATABASE, IMAGES = "records.sqlite", "images"
_SPARE_BYTES = 2**28  # Images leave this much of the disk to the log.
_PASSED_SPARE_BYTES = 2**31  # Those of passed parts leave this much, also to the other images.
_MOST_PASSED = 10_000  # images, so that choosing one to drop stays quick
_PASSED, _FAILED = (f"image IS NOT NULL AND verdict IN ({x})" for x in ("'pass'", "'review', 'reject', 'error'"))
# Each is an index of a few rows. A query uses it only if it has this very condition.
SUBSETS = {"master": "json_extract(report, '$.master') IS NOT NULL"} | {
    reason: f"verdict != 'pass' AND instr(json_extract(report, '$.reasons'), '{reason}')" for reason in REASONS
}
_SUBSET_INDEXES = "".join(
    f"CREATE INDEX IF NOT EXISTS by_{name} ON inspections (recipe, verdict, time) WHERE {test};"
    for name, test in SUBSETS.items()
)
_SCHEMA = f"""
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS inspections (
    id INTEGER PRIMARY KEY, time REAL NOT NULL, part_id TEXT, recipe TEXT NOT NULL, revision TEXT, precision TEXT,
    verdict TEXT NOT NULL, score REAL, report TEXT NOT NULL, image TEXT, image_bytes INTEGER
);
CREATE INDEX IF NOT EXISTS by_time ON inspections (time);
CREATE INDEX IF NOT EXISTS by_part ON inspections (part_id) WHERE part_id IS NOT NULL;
DROP INDEX IF EXISTS with_image;
CREATE INDEX IF NOT EXISTS by_kept ON inspections (verdict, id, score, image_bytes) WHERE image IS NOT NULL;
CREATE INDEX IF NOT EXISTS by_outcome ON inspections (recipe, verdict, time);
{_SUBSET_INDEXES}
PRAGMA user_version = {FORMAT};
COMMIT;
"""


def usual_folder() -> Path:
    given = os.environ.get(defaults.RECORDS_VARIABLE)
    return Path(given or platformdirs.user_data_path("flawscope") / "records").absolute()


@contextmanager
def explained(folder: Path, doing: str) -> Iterator[None]:
    try:
        yield
    except (sqlite3.Error, OSError) as error:
        raise RecordsError(
            f"The records in {folder} cannot be {doing}: {error}. Check the free disk space and the permissions."
        ) from None


def connect(folder: Path, mode: str) -> sqlite3.Connection:
    database = sqlite3.connect(f"{(folder / DATABASE).absolute().as_uri()}?mode={mode}", 10, uri=True)
    database.row_factory = sqlite3.Row
    if (found := database.execute("PRAGMA user_version").fetchone()[0]) > FORMAT:
        raise RecordsError(f"{folder} has format {found}, and this release reads {FORMAT}. Upgrade Flawscope.")
    return database


def create(folder: Path) -> sqlite3.Connection:
    """Opens the records for writing, and makes them if need be."""
    folder.mkdir(0o700, parents=True, exist_ok=True)
    database = connect(folder, "rwc")
    # The first takes effect only in a new file, and lets that shrink when records are archived.
    database.executescript("PRAGMA auto_vacuum = INCREMENTAL; PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;")
    database.executescript(_SCHEMA)
    return database


def checkpoint(database: sqlite3.Connection) -> None:
    """Brings every row from the write-ahead log into the one file, which can then be copied alone."""
    database.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()


def require_records(folder: Path) -> None:
    if not (folder / DATABASE).is_file():
        raise RecordsError(f"{folder} holds no records. Name the folder that `flawscope serve` writes with --records.")


def image_name(number: int | None, suffix: str) -> str:
    return f"{number:09d}{suffix}"


def image_file(folder: Path, name: str | None) -> Path | None:
    return folder / IMAGES / Path(name).name if name else None


def name_image(database: sqlite3.Connection, number: int | None, name: str | None, size: int | None) -> None:
    database.execute("UPDATE inspections SET image = ?, image_bytes = ? WHERE id = ?", (name, size, number))


def seconds(moment: datetime) -> float:
    try:
        return moment.timestamp()
    except (ValueError, OverflowError, OSError):  # The system's calendar does not reach the years 1 and 9999.
        return math.copysign(math.inf, moment.year - 2000)


class Log:
    """For one thread. Several processes may write to one folder."""

    def __init__(self, folder: Path, image_budget_bytes: float, passed_budget_bytes: float = 0) -> None:
        self._passed_budget = passed_budget_bytes
        self._folder, self._budget, self._version = folder, image_budget_bytes, metadata.version("flawscope")
        with explained(folder, "written"):
            self._database = create(folder)
        with suppress(OSError):  # Each image that this costs is told of.
            (folder / IMAGES).mkdir(exist_ok=True)

    def add(
        self,
        recipe: str,
        part_id: str | None,
        report: Mapping[str, Any],
        image: bytes = b"",
        suffix: str = "",
        mask: bytes = b"",
        heat: bytes = b"",
    ) -> str | None:
        """The row is on the disk when this returns. `mask` and `heat` are PNGs.

        If the image of a part that did not pass could not be kept, this and the row say why.
        """
        told, passed = (
            [report.get(name) for name in ("revision", "precision", "verdict", "score")],
            report["verdict"] == "pass",
        )
        more = {"version": self._version} | {
            name: base64.b64encode(png).decode() for name, png in (("mask", mask), ("heat", heat)) if png
        }
        with explained(self._folder, "written"), self._database:
            number = self._database.execute(
                "INSERT INTO inspections VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, NULL, NULL)",
                (time.time(), part_id, recipe, *told, json.dumps({**report, **more})),
            ).lastrowid
            if not (image and (self._passed_budget if passed else self._budget)):
                return None
            lost = self._reserve(number, name := image_name(number, suffix), len(image), passed)
        if lost and passed:
            return None
        # After its row, so that a crash never leaves a file that the budget does not count.
        if lost := lost or self._write(name, image):
            with suppress(sqlite3.Error), self._database:  # The verdict's own row is there, which is what counts.
                name_image(self._database, number, None, None)
                noted = "UPDATE inspections SET report = json_set(report, '$.image_lost', ?) WHERE id = ?"
                self._database.execute(noted, (lost, number))
        return None if passed else lost

    def _reserve(self, number: int | None, name: str, size: int, passed: bool) -> str | None:
        if size > (self._passed_budget if passed else self._budget):
            return "it is larger than the whole budget. Raise --image-budget-gb."
        try:
            if not (self._make_room_for_passed(size) if passed else self._make_room(size)):
                return "the disk is nearly full. Free some of it, as with `flawscope archive`."
        except OSError as error:
            return self._unwritable(error)
        name_image(self._database, number, name, size)
        return None

    def _write(self, name: str, image: bytes) -> str | None:
        partial = self._folder / IMAGES / f".{name}"
        try:
            partial.parent.mkdir(exist_ok=True)
            partial.write_bytes(image)
            partial.rename(partial.with_name(name))
        except OSError as error:
            with suppress(OSError):
                partial.unlink()
            return self._unwritable(error)
        return None

    def _unwritable(self, error: OSError) -> str:
        return f"{str(self._folder / IMAGES)!a} cannot be written ({error.strerror}). Check that folder and its disk."

    def _make_room(self, size: int) -> bool:
        """The oldest images go first, and on a full disk those of passed parts before them. Their rows stay."""
        (count, passed), (_, used) = self._kept(_PASSED), self._kept(_FAILED)
        free = shutil.disk_usage(self._folder).free - _SPARE_BYTES
        while count and free < size <= free + passed + used:
            freed = self._drop(f"SELECT id FROM inspections WHERE {_PASSED} ORDER BY id LIMIT 1")
            count, passed, free = count - 1, passed - freed, free + freed
        room = min(self._budget, used + free)
        while size <= room < used + size:
            used -= self._drop(f"SELECT min(id) FROM inspections WHERE {_FAILED}")
        return size <= room

    def _make_room_for_passed(self, size: int) -> bool:
        """The newer half is kept whole. Of the older, the lowest scores go, since an escape mostly scores high."""
        if shutil.disk_usage(self._folder).free - size < _PASSED_SPARE_BYTES:
            return False
        count, used = self._kept(_PASSED)
        while count and (used + size > self._passed_budget or count >= _MOST_PASSED):
            older = f"SELECT id, score FROM inspections WHERE {_PASSED} ORDER BY id LIMIT {count // 2 + 1}"
            count, used = count - 1, used - self._drop(f"SELECT id FROM ({older}) ORDER BY score, id LIMIT 1")
        return True

    def _kept(self, which: str) -> tuple[int, float]:
        count, size = self._database.execute(
            f"SELECT count(*), total(image_bytes) FROM inspections WHERE {which}"
        ).fetchone()
        return count, size

    def _drop(self, query: str) -> int:
        chosen = f"SELECT id, image, image_bytes FROM inspections WHERE id = ({query})"
        number, name, freed = self._database.execute(chosen).fetchone()
        for file in (Path(name).name, f".{Path(name).name}"):
            (self._folder / IMAGES / file).unlink(missing_ok=True)
        name_image(self._database, number, None, None)
        return int(freed)

    def close(self) -> None:
        with explained(self._folder, "written"), closing(self._database):
            checkpoint(self._database)


@dataclass(frozen=True)
class Filter:
    recipe: str | None = None
    part_id: str | None = None
    verdicts: Sequence[str] = ()
    since: datetime | None = None
    until: datetime | None = None
    reason: str | None = None


def line_of(row: sqlite3.Row, folder: Path) -> dict[str, Any]:
    """Its report, with `id`, `time`, `part_id` and the served `recipe`. What older records lack is filled in.

    `image` is the path of the kept one, and `mask` and `heat` are PNGs. Each may be None.
    """
    image = image_file(folder, row["image"])
    report = {"version": None, "reasons": [], "zones": [], "master": None} | json.loads(row["report"])
    report["defects"] = [{"check": "surface", "zone": None} | each for each in report["defects"]]
    return report | {
        "time": datetime.fromtimestamp(row["time"]).astimezone().isoformat(timespec="milliseconds"),
        "id": row["id"],
        **{name: base64.b64decode(report[name]) if report.get(name) else None for name in ("mask", "heat")},
        "part_id": row["part_id"],
        "recipe": row["recipe"],
        "image": str(image) if image and image.exists() else None,
    }


def read(folder: Path, wanted: Filter) -> Iterator[dict[str, Any]]:
    """The oldest first."""
    require_records(folder)
    tests = {
        "recipe = ?": wanted.recipe,
        "part_id = ?": wanted.part_id,
        "verdict IN (SELECT value FROM json_each(?))": json.dumps(wanted.verdicts) if wanted.verdicts else None,
        "? IN (SELECT value FROM json_each(report, '$.reasons'))": wanted.reason,
        "time >= ?": wanted.since and seconds(wanted.since),
        "time < ?": wanted.until and seconds(wanted.until),
    }
    given = {test: value for test, value in tests.items() if value is not None}
    with explained(folder, "read"):
        database = connect(folder, "ro")
        try:
            query = f"SELECT * FROM inspections WHERE {' AND '.join(given) or 1} ORDER BY time"
            yield from (line_of(row, folder) for row in database.execute(query, list(given.values())))
        finally:
            database.close()


def kept_image(folder: Path, part_id: str, recipe: str) -> Path:
    """Of the last inspection of that part by that recipe."""
    if not (lines := list(read(folder, Filter(recipe, part_id)))):
        raise RecordsError(f'{folder} has no part {part_id!r} of recipe "{recipe}". See `flawscope history`.')
    if not lines[-1]["image"]:
        raise RecordsError(f"The image of part {part_id!r} is not kept. Photograph it again, and teach that.")
    return Path(lines[-1]["image"])
