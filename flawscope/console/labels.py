"""What people have decided of parts. A label keeps its own copy of the image, and changes no recipe by itself."""

import hashlib
import itertools
import json
import re
import sqlite3
import threading
import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from flawscope.console.database import Database, audit
from flawscope.errors import ConsoleError
from flawscope.io.atomic import replacing
from flawscope.io.formats import suffix_of
from flawscope.monitoring.queries import Place, Queries

MOST_WAITING, MOST_NOTE = 1000, 500
_CLAIM_SECONDS = 120

Row = dict[str, Any]


def file_name(name: str) -> str:
    """Users' text, as a name that stays in its folder."""
    return re.sub(r"[^\w .+-]", "_", name).encode(errors="ignore")[-120:].decode(errors="ignore").strip(". ") or "image"


def word(defective: bool) -> str:
    return "defective" if defective else "good"


class Labels:
    def __init__(self, database: Database) -> None:
        self._database, self._folder = database, database.folder / "labelled"
        self._claims: dict[str, tuple[int, float]] = {}  # by person: the record on their screen, and until when
        self._claiming = threading.Lock()

    def of(self, places: Sequence[Place]) -> dict[Place, Row]:
        ids = json.dumps([number for _, number in places])
        rows = self._database.rows("SELECT * FROM labels WHERE record IN (SELECT value FROM json_each(?))", ids)
        found = {(row["record_time"], row["record"]): row for row in rows}
        return {place: found[place] for place in places if place in found}

    def decide(self, line: Mapping[str, Any], defective: bool, note: str, who: str, seen: int | None) -> None:
        """`seen` is the label that the person saw it with. If it has another by now, nothing changes."""
        name = line["part_id"] or f"record {line['id']}"
        if not line["image"] or line["verdict"] == "error":
            raise ConsoleError(f"There is no image of {name} to learn from, so it cannot be labelled.")
        if len(note) > MOST_NOTE:
            raise ConsoleError(f"The note has {len(note):,} characters. Keep it to {MOST_NOTE}.")
        file, record = self._keep(Path(line["image"]).read_bytes()), (line["id"], line["seconds"])
        with self._database.changing() as database:
            old = database.execute("SELECT * FROM labels WHERE record = ? AND record_time = ?", record).fetchone()
            if old and old["id"] != seen:
                raise ConsoleError(
                    f"{old['who']} has just decided that {name} is {word(old['defective'])}. That stands."
                )
            label = {"who": who, "product": line["recipe"], "defective": defective, "name": name, "file": file}
            _insert(database, label | {"note": note, "record": line["id"], "record_time": line["seconds"]})

    def add(self, product: str, name: str, image: bytes, defective: bool, apart: bool, who: str) -> None:
        """A part that was not on the line. One that is kept `apart` is never tuned on."""
        file = self._keep(image)
        with self._database.changing() as database:
            database.execute("DELETE FROM labels WHERE product = ? AND file = ? AND record IS NULL", (product, file))
            label = {"who": who, "product": product, "defective": defective, "name": name, "file": file}
            _insert(database, label | {"apart": apart})

    def take_back(self, number: int, who: str, *, of_anyone: bool) -> Row:
        with self._database.changing() as database:
            row = database.execute("SELECT * FROM labels WHERE id = ?", (number,)).fetchone()
            if row is None or not (of_anyone or row["who"] == who):
                raise ConsoleError("That decision is gone, or is another person's.")
            database.execute("DELETE FROM labels WHERE id = ?", (number,))
            audit(database, who, row["product"], f"took back that {row['name']} is {word(row['defective'])}")
            return dict(row)

    def remove_uploaded(self, product: str, apart: bool, who: str) -> None:
        with self._database.changing() as database:
            query = "DELETE FROM labels WHERE product = ? AND apart = ? AND record IS NULL"
            count = database.execute(query, (product, apart)).rowcount
            audit(database, who, product, f"removed {count} uploaded parts for {'sign-off' if apart else 'tuning'}")

    def last_of(self, who: str) -> Row | None:
        query = "SELECT * FROM labels WHERE who = ? AND record IS NOT NULL AND time > ? ORDER BY id DESC LIMIT 1"
        return self._database.row(query, who, time.time() - 12 * 3600)

    def counts(self, product: str) -> dict[tuple[bool, bool], int]:
        """By whether they are kept apart, and whether they are defective."""
        query = "SELECT apart, defective, count(*) AS n FROM labels WHERE product = ? GROUP BY apart, defective"
        found = {(bool(x["apart"]), bool(x["defective"])): x["n"] for x in self._database.rows(query, product)}
        return {
            (apart, defective): found.get((apart, defective), 0)
            for apart in (False, True)
            for defective in (False, True)
        }

    def write_trial(self, product: str, apart: bool, folder: Path) -> Path | None:
        """As the folder that `tune` and `qualify` read. None if there are no such labels."""
        rows = self._database.rows("SELECT * FROM labels WHERE product = ? AND apart = ? ORDER BY id", product, apart)
        for side in ("good", "bad"):
            (folder / side).mkdir(parents=True)
        for row in rows:
            source, name = self._folder / row["file"], file_name(row["name"])
            path = (
                folder / ("bad" if row["defective"] else "good") / f"{name.removesuffix(source.suffix)}{source.suffix}"
            )
            (path.with_stem(f"{path.stem} ({row['id']})") if path.exists() else path).symlink_to(source)
        return folder if rows else None

    def waiting(self, records: Queries, verdict: str, recipe: str | None) -> Iterator[Place]:
        """The newest first: those that have an image and no label, and are no master parts."""
        rows = records.database.execute(
            "SELECT time, id FROM inspections INDEXED BY by_kept WHERE image IS NOT NULL AND verdict = :verdict "
            "AND (:recipe IS NULL OR recipe = :recipe) AND json_extract(report, '$.master') IS NULL ORDER BY id DESC",
            {"verdict": verdict, "recipe": recipe},
        )
        while places := [(row[0], row[1]) for row in itertools.islice(rows, MOST_WAITING)]:
            decided = self.of(places)
            yield from (place for place in places if place not in decided)

    def claim(self, candidates: Sequence[int], who: str, skipped: Collection[int]) -> int | None:
        """The first that is on nobody else's screen. One that the person skipped comes last."""
        with self._claiming:
            now = time.monotonic()
            taken = {number for name, (number, until) in self._claims.items() if name != who and until > now}
            free = [number for number in candidates if number not in taken]
            chosen = next(
                itertools.chain((x for x in free if x not in skipped), (x for x in skipped if x in free)), None
            )
            self._claims[who] = (chosen or 0, now + _CLAIM_SECONDS)
            return chosen

    def _keep(self, image: bytes) -> str:
        self._database.require_room(len(image))
        with replacing(self._folder / (name := hashlib.sha256(image).hexdigest()[:32] + suffix_of(image))) as partial:
            partial.write_bytes(image)
        return name


def _insert(database: sqlite3.Connection, given: Row) -> None:
    label: Row = {"time": time.time(), "apart": False, "note": "", "record": None, "record_time": None, **given}
    names, values = ", ".join(label), ", ".join(f":{name}" for name in label)
    database.execute(f"INSERT OR REPLACE INTO labels ({names}) VALUES ({values})", label)
    what = f"decided that {label['name']} is {word(label['defective'])}"
    audit(database, label["who"], label["product"], f"{what}: {label['note']}" if label["note"] else what)
