"""Improve: a candidate beside the live revision."""

import json
from typing import Any

from starlette.responses import Response

from flawscope import defaults
from flawscope.console.labels import file_name
from flawscope.console.people import ENGINEER, VIEWER
from flawscope.console.screens import workbench
from flawscope.console.web import Visit, route, url
from flawscope.errors import ConsoleError
from flawscope.io.images import read_pages
from flawscope.monitoring import queries
from flawscope.monitoring.records import Filter

_DRAWN = ("zones", "masked", "clear_mask", "tray", "cut_trays")


@route("GET", "/improve", VIEWER)
def products(visit: Visit) -> Response:
    return workbench.overview(visit, "improve")


@route("GET", "/improve/{name}", VIEWER)
def product(visit: Visit) -> Response:
    state, counts = workbench.state(visit, visit.product), visit.console.labels.counts(visit.product.name)
    return visit.page("improve.html", **state, labels=counts, defaults=defaults)


@route("PUT", "/products/{name}/labelled", ENGINEER)
def upload(visit: Visit) -> Response:
    read_pages(visit.body, name := file_name(visit.text("file")))
    defective, apart = visit.text("label") == "defective", bool(visit.text("apart"))
    visit.console.labels.add(visit.product.name, name, visit.body, defective, apart, visit.person.name)
    return Response(status_code=204)


@route("POST", "/products/{name}/unlabel", ENGINEER)
def remove_uploaded(visit: Visit) -> Response:
    visit.console.labels.remove_uploaded(visit.product.name, bool(visit.text("apart")), visit.person.name)
    return visit.go()


@route("POST", "/products/{name}/tune", ENGINEER)
def tune(visit: Visit) -> Response:
    workbench.start(visit, "tune", {"escape_rate": visit.amount("escape_rate", 0.01)})
    return visit.go()


@route("GET", "/improve/{name}/areas", VIEWER)
def areas(visit: Visit) -> Response:
    with queries.opened(visit.console.records) as records:
        lines = records.lines(Filter(visit.product.name, verdicts=queries.VERDICTS[:3]), 20)
        frame = next((each for each in lines if each["image"]), None)
    return visit.page("areas.html", **workbench.state(visit, visit.product), frame=frame)


@route("POST", "/products/{name}/areas", ENGINEER)
def draw(visit: Visit) -> Response:
    try:
        drawn: dict[str, Any] = {name: x for name, x in json.loads(visit.text("drawn")).items() if name in _DRAWN}
        if not isinstance(drawn.get("zones", []), list):  # Text would be taken for a file's name.
            raise ValueError
    except (ValueError, AttributeError):
        raise ConsoleError("The drawing did not arrive whole. Draw it again.") from None
    workbench.start(visit, "change", drawn)
    return visit.go(url("improve", visit.product.name))


@route("POST", "/products/{name}/studies/{number:int}/sign", ENGINEER)
def sign(visit: Visit) -> Response:
    visit.product.sign_off(visit.number, visit.person.name)
    return visit.go(told="It is signed off in your name.")


@route("POST", "/products/{name}/restore", ENGINEER)
def restore(visit: Visit) -> Response:
    visit.product.restore(visit.text("revision"), visit.text("why"), visit.person.name)
    return visit.go(told=f"Revision {visit.text('revision')} is live again.")
