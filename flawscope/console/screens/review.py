"""Review: the doubtful parts, one at a time. Also each recorded part's pictures and decision."""

import itertools
from typing import Any

from starlette.exceptions import HTTPException
from starlette.responses import Response

from flawscope.console import pictures
from flawscope.console.labels import MOST_NOTE, MOST_WAITING
from flawscope.console.people import ENGINEER, OPERATOR, VIEWER
from flawscope.console.web import Visit, route, url
from flawscope.errors import ConsoleError, FlawscopeError
from flawscope.monitoring import queries
from flawscope.reports import overlay

_SIDE, _MOST_SKIPPED = 1600, 100
_VIEWS = {"outlined": pictures.outlined, "plain": pictures.plain, "heat": pictures.heat}


def recorded(visit: Visit) -> dict[str, Any]:
    with queries.opened(visit.console.records) as records:
        if (line := records.line(visit.number)) is None:
            raise HTTPException(404, "There is no such record. It may have been archived.")
    return line


def label_of(visit: Visit, line: dict[str, Any]) -> dict[str, Any] | None:
    return next(iter(visit.console.labels.of([(line["seconds"], line["id"])]).values()), None)


def _queue(visit: Visit, **more: object) -> str:
    return url("review", recipe=visit.text("recipe"), verdict=visit.text("verdict"), **more)


@route("GET", "/review", VIEWER)
def review(visit: Visit) -> Response:
    labels, person = visit.console.labels, visit.person
    verdict = "reject" if visit.text("verdict") == "reject" else "review"
    with queries.opened(visit.console.records) as records:
        places = itertools.islice(labels.waiting(records, verdict, visit.text("recipe") or None), MOST_WAITING)
        waiting = [number for _, number in places]
        first = [int(number)] if (number := visit.amount("part")) in waiting else []
        skipped = [each for each in visit.request.session.get("skipped", []) if each not in first]
        chosen = (
            labels.claim(first + waiting, person.name, skipped) if person.may(OPERATOR) else next(iter(waiting), None)
        )
        line, recipes = chosen and records.line(chosen), records.recipes()
    shown = {"waiting": len(waiting), "most": MOST_WAITING, "most_note": MOST_NOTE, "recipes": recipes}
    return visit.page("review.html", line=line, last=labels.last_of(person.name), **shown)


@route("POST", "/parts/{number:int}/decide", OPERATOR)
def decide(visit: Visit) -> Response:
    line, decision, session = recorded(visit), visit.text("decision"), visit.request.session
    if decision == "skip":
        session["skipped"] = [*(x for x in session.get("skipped", []) if x != line["id"]), line["id"]][-_MOST_SKIPPED:]
    elif decision not in ("good", "defective") or visit.amount("seconds") != line["seconds"]:
        raise ConsoleError("That was not the record on your screen. Look at it again.")
    else:
        seen = int(visit.amount("label") or 0)
        visit.console.labels.decide(line, decision == "defective", visit.text("note").strip(), visit.person.name, seen)
    return visit.go(_queue(visit) if "in_queue" in visit.form else None)


@route("POST", "/labels/{number:int}/undo", OPERATOR)
def undo(visit: Visit) -> Response:
    label = visit.console.labels.take_back(visit.number, visit.person.name, of_anyone=visit.person.may(ENGINEER))
    told = f"The decision on {label['name']} is taken back."
    return visit.go(_queue(visit, part=label["record"]) if "in_queue" in visit.form else None, told)


@route("GET", "/parts/{number:int}/{view}.jpg", VIEWER)
def picture(visit: Visit) -> Response:
    line, view = recorded(visit), visit.request.path_params["view"]
    product = visit.console.products.all().get(line["recipe"])
    try:
        if view in _VIEWS:
            drawn = _VIEWS[view](line, _SIDE)
        elif view == "good" and product and line["verdict"] != "error":
            drawn = pictures.nearest_good(line, _SIDE, product.live_file)
        else:
            raise HTTPException(404, "There is no such picture.")
    except FlawscopeError as error:
        raise HTTPException(404, str(error)) from None
    return Response(overlay.encode_jpeg(drawn, 92), media_type="image/jpeg")
