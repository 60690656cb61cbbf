"""Questions to the records that are answered from indexes, however many rows there are."""

import heapq
import itertools
import json
import math
import sqlite3
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from flawscope.monitoring import records
from flawscope.monitoring.records import SUBSETS, Filter

VERDICTS = ("pass", "review", "reject", "error")

Place = tuple[float, int]  # a record's time and id, which order it


@dataclass(frozen=True)
class Queries:
    folder: Path
    database: sqlite3.Connection

    def recipes(self) -> list[str]:
        found, query = list[str](), "SELECT min(recipe) FROM inspections INDEXED BY by_outcome WHERE recipe > ?"
        while name := self.database.execute(query, found[-1:] or [""]).fetchone()[0]:
            found.append(name)
        return found

    def last_id(self) -> int:
        return self.database.execute("SELECT max(id) FROM inspections").fetchone()[0] or 0

    def line(self, number: int) -> dict[str, Any] | None:
        """With its time as `seconds` too: an id alone may come again, once all records were archived.

        An image is written just after its row. Until then it is `image_due`.
        """
        row = self.database.execute("SELECT * FROM inspections WHERE id = ?", (number,)).fetchone()
        line = row and records.line_of(row, self.folder)
        return line and line | {"seconds": row["time"], "image_due": bool(row["image"]) and not line["image"]}

    def _sources(self, wanted: Filter, subset: str | None = None) -> Iterator[tuple[str, str, list[Any]]]:
        """For each recipe and verdict: that verdict, and the FROM and WHERE that give its rows, with their values."""
        tests = [SUBSETS[name] for name in (wanted.reason, subset) if name]
        tests += ["recipe = ? AND verdict = ? AND time >= ? AND time < ?", *["part_id = ?"] * bool(wanted.part_id)]
        index = "part" if wanted.part_id else subset or wanted.reason or "outcome"
        span = [records.seconds(x) if x else y for x, y in ((wanted.since, -math.inf), (wanted.until, math.inf))]
        for recipe in [wanted.recipe] if wanted.recipe else self.recipes():
            for verdict in wanted.verdicts or VERDICTS:
                source = f"FROM inspections INDEXED BY by_{index} WHERE {' AND '.join(tests)}"
                yield verdict, source, [recipe, verdict, *span, *filter(None, [wanted.part_id])]

    def newest(self, wanted: Filter, before: Place = (math.inf, 0)) -> Iterator[Place]:
        """The newest first, as far as they are asked for."""

        def run(source: str, values: list[Any]) -> Iterator[Place]:
            values[3] = min(values[3], math.nextafter(before[0], math.inf))
            rows = self.database.execute(f"SELECT time, id {source} ORDER BY time DESC, id DESC", values)
            return (place for row in rows if (place := (row[0], row[1])) < before)

        return heapq.merge(*(run(*each[1:]) for each in self._sources(wanted)), reverse=True)

    def lines(self, wanted: Filter, count: int | None, before: Place = (math.inf, 0)) -> Iterator[dict[str, Any]]:
        return filter(None, (self.line(number) for _, number in itertools.islice(self.newest(wanted, before), count)))

    def span(self, wanted: Filter) -> tuple[float, float] | None:
        ends = [
            self.database.execute(f"SELECT {end}(time) {source}", values).fetchone()[0]
            for _, source, values in self._sources(wanted)
            for end in ("min", "max")
        ]
        return (min(found), max(found)) if (found := [each for each in ends if each is not None]) else None

    def counts(self, wanted: Filter, edges: Sequence[float]) -> list[Counter[str]]:
        """By verdict, between each two edges. Master parts are not among them."""
        counts = [Counter[str]() for _ in edges[1:]]
        for subset, sign in ((None, 1), ("master", -1)):
            for verdict, source, values in self._sources(wanted, subset):
                since, until = values[2:4]
                for count, (start, end) in zip(counts, itertools.pairwise(edges), strict=True):
                    values[2:4] = max(start, since), min(end, until)
                    count[verdict] += sign * self.database.execute(f"SELECT count(*) {source}", values).fetchone()[0]
        return counts

    def defect_places(self, wanted: Filter, most_parts: int) -> list[tuple[float, float]]:
        """x and y in fractions of the frame, from the newest parts that have any. Master parts are not among them."""
        failed = [each for each in ("review", "reject") if each in (wanted.verdicts or VERDICTS)]
        query = (
            "SELECT json_extract(report, '$.master', '$.width', '$.height', '$.defects') FROM inspections WHERE id = ?"
        )
        places = []
        for _, number in itertools.islice(self.newest(replace(wanted, verdicts=failed)), most_parts * bool(failed)):
            master, width, height, defects = json.loads(self.database.execute(query, (number,)).fetchone()[0])
            places += [(x["centre"][0] / width, x["centre"][1] / height) for x in defects if not master]
        return places


@contextmanager
def opened(folder: Path) -> Iterator[Queries]:
    """It sees the records as they were at its first question."""
    with records.explained(folder, "read"), closing(records.connect(folder, "ro")) as database:
        database.execute("BEGIN")
        yield Queries(folder, database)
