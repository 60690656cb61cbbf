"""History: finding parts, trends, exports, and the audit trail."""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime
from typing import Any

import numpy as np
from starlette.exceptions import HTTPException
from starlette.responses import FileResponse, Response, StreamingResponse

from flawscope.common.wording import REASONS
from flawscope.console.labels import word
from flawscope.console.people import VIEWER
from flawscope.console.screens import workbench
from flawscope.console.screens.review import label_of, recorded
from flawscope.console.web import Visit, route
from flawscope.errors import ConsoleError
from flawscope.monitoring import queries
from flawscope.monitoring.records import Filter
from flawscope.reports import table

_ROWS, _EXPORTED, _PERIODS, _CELLS = 50, 1000, 36, 24
_MAPPED = 1000  # the newest parts with defects
_FILTERS = ("recipe", "part_id", "verdict", "reason", "since", "until")

Row = dict[str, Any]


def _wanted(visit: Visit) -> Filter:
    verdict, reason = visit.text("verdict"), visit.text("reason")
    if verdict not in ("", *queries.VERDICTS) or reason not in ("", *REASONS):
        raise ConsoleError("There is no such verdict or reason. Choose one from the lists.")
    try:
        since, until = (datetime.fromisoformat(x) if (x := visit.text(name)) else None for name in ("since", "until"))
    except ValueError:
        raise ConsoleError("Give times as 2027-01-31 06:00.") from None
    recipe, part_id = visit.text("recipe") or None, visit.text("part_id").strip() or None
    return Filter(recipe, part_id, [verdict] if verdict else [], since, until, reason or None)


def _labelled(visit: Visit, lines: list[Row]) -> list[Row]:
    labels = visit.console.labels.of([(x["seconds"], x["id"]) for x in lines])
    return [line | {"label": labels.get((line["seconds"], line["id"]))} for line in lines]


def _charts(records: queries.Queries, wanted: Filter, lines: list[Row]) -> Row:
    if wanted.part_id or not (span := records.span(wanted)):
        return {}
    edges = np.linspace(span[0], span[1] + 0.001, _PERIODS + 1).tolist()
    periods = records.counts(wanted, edges)
    charts = {"edges": edges, "periods": periods, "total": sum(periods, Counter[str]())}
    # Places on different products cannot share a map.
    wanted = replace(wanted, recipe=wanted.recipe or (lines[0]["recipe"] if lines else None))
    places = records.defect_places(wanted, _MAPPED)
    shown = records.lines(replace(wanted, verdicts=queries.VERDICTS[:3], reason=None, until=None), 20)
    pictured = sorted(shown, key=lambda each: (not each["image"], each["verdict"] != "pass"))
    cells = Counter((min(int(x * _CELLS), _CELLS - 1), min(int(y * _CELLS), _CELLS - 1)) for x, y in places)
    return charts | {"cells": cells, "across": _CELLS, "mapped": _MAPPED, "ground": pictured[0] if pictured else None}


@route("GET", "/history", VIEWER)
def history(visit: Visit) -> Response:
    wanted, before = _wanted(visit), (visit.amount("before") or math.inf, int(visit.amount("before_id") or 0))
    with queries.opened(visit.console.records) as records:
        lines, recipes = list(records.lines(wanted, _ROWS + 1, before)), records.recipes()
        charts = _charts(records, wanted, lines) if before[0] == math.inf else {}
    shown = {"recipes": recipes, "verdicts": queries.VERDICTS, "filters": {x: visit.text(x) for x in _FILTERS}}
    return visit.page("history.html", lines=_labelled(visit, lines[:_ROWS]), more=len(lines) > _ROWS, **shown, **charts)


def _download(name: str, rows: Iterator[Row], columns: tuple[str, ...]) -> Response:
    headers = {"Content-Disposition": f'attachment; filename="{name}"'}
    return StreamingResponse(table.csv_chunks(rows, columns), media_type="text/csv", headers=headers)


@route("GET", "/history.csv", VIEWER)
def export(visit: Visit) -> Response:
    wanted = _wanted(visit)

    def rows() -> Iterator[Row]:
        """In pieces: a reader that stays keeps the server's log from being folded in."""
        before = (math.inf, 0)
        while True:
            with queries.opened(visit.console.records) as records:
                if not (lines := list(records.lines(wanted, _EXPORTED, before))):
                    return
            before = (lines[-1]["seconds"], lines[-1]["id"])
            for line in _labelled(visit, lines):
                label = line["label"] and {
                    "label": word(line["label"]["defective"]),
                    "labelled_by": line["label"]["who"],
                }
                yield table.flat(line) | (label or {})

    return _download("history.csv", rows(), (*table.HISTORY_COLUMNS, "label", "labelled_by"))


@route("GET", "/parts/{number:int}", VIEWER)
def part(visit: Visit) -> Response:
    line = recorded(visit)
    product = visit.console.products.all().get(line["recipe"])
    state = workbench.state(visit, product) if product else {"trail": [], "signed": {}}
    saved = [x for x in state["trail"] if x.revision == line["revision"]]
    earlier = [x for x in saved if not x.time or x.time.timestamp() <= line["seconds"]]
    shown = {"saved": next(iter(earlier[::-1] + saved), None), "signed": state["signed"].get(line["revision"])}
    return visit.page("part.html", line=line, label=label_of(visit, line), **shown)


@route("GET", "/parts/{number:int}/original", VIEWER)
def original(visit: Visit) -> Response:
    if not (image := recorded(visit)["image"]):
        raise HTTPException(404, "Its image is not kept.")
    return FileResponse(image, media_type="application/octet-stream", filename=image.rpartition("/")[2])


def _trail(visit: Visit, most: int) -> list[Row]:
    before, text = visit.amount("before") or math.inf, visit.text("text").strip().lower()
    searched = "instr(lower(who || ' ' || coalesce(product, '') || ' ' || what), lower(?))"
    query = f"SELECT * FROM audit WHERE time < ? AND {searched} ORDER BY id DESC LIMIT ?"
    rows = visit.console.database.rows(query, before, visit.text("text").strip(), most)
    saved = visit.console.products.revisions()
    rows += [x for x in saved if x["time"] < before and text in f"{x['who']} {x['product']} {x['what']}".lower()]
    distinct = {(row["time"], row["what"]): row for row in rows}
    return sorted(distinct.values(), key=lambda row: -row["time"])[:most]


@route("GET", "/audit", VIEWER)
def audit(visit: Visit) -> Response:
    rows = _trail(visit, _ROWS + 1)
    return visit.page("audit.html", rows=rows[:_ROWS], more=len(rows) > _ROWS)


@route("GET", "/audit.csv", VIEWER)
def export_audit(visit: Visit) -> Response:
    rows = (
        row | {"time": row["time"] and datetime.fromtimestamp(row["time"]).astimezone().isoformat(timespec="seconds")}
        for row in _trail(visit, 2**62)
    )
    return _download("audit.csv", rows, ("time", "who", "product", "what"))
