"""What Set up and Improve share: a product's state, its jobs, its pictures, and publishing."""

import re
from typing import Any

from starlette.exceptions import HTTPException
from starlette.responses import FileResponse, JSONResponse, Response

from flawscope.console.people import ENGINEER, VIEWER
from flawscope.console.products import MOST_FILE_BYTES, MOST_FILES, Product
from flawscope.console.web import Visit, route
from flawscope.errors import ConsoleError, RecipeError

_ANSWERS = {"": None, "yes": True, "no": False}


def state(visit: Visit, product: Product) -> dict[str, Any]:
    try:
        trail, broken = product.trail(), ""
    except RecipeError as error:
        trail, broken = [], str(error)
    live, candidate = trail[-1].revision if trail else None, product.candidate()
    if candidate and candidate["revision"] == candidate["base"] != live:  # It only mirrored what was live then.
        candidate = None
    studies, revision = product.studies(), candidate["revision"] if candidate else live
    return {
        "product": product,
        "trail": trail,
        "broken": broken,
        "live": live,
        "served": visit.console.line.server["served"].get(product.name),
        "candidate": candidate,
        "unpublished": bool(candidate) and revision != live,
        "outdated": candidate and candidate["base"] != live,
        "study": next((each for each in studies if each["revision"] == revision), None),
        "signed": {each["revision"]: each for each in reversed(studies) if each["signed_by"]},
        "job": visit.console.jobs.last(product.name),
        "limits": {"megabytes": MOST_FILE_BYTES // 10**6, "files": MOST_FILES},
    }


def overview(visit: Visit, screen: str) -> Response:
    states = [state(visit, each) for each in visit.console.products.all().values()]
    return visit.page("products.html", screen=screen, states=states)


def start(visit: Visit, kind: str, given: dict[str, Any]) -> None:
    """A candidate that was published, or never changed, follows the live recipe."""
    product = visit.product
    visit.console.jobs.require_none(product.name)
    if product.candidate() and not state(visit, product)["candidate"]:
        with product.database.changing() as database:
            product.forget_candidate(database)
    visit.console.jobs.add(product.name, kind, given, visit.person.name)


def settings_of(visit: Visit) -> dict[str, Any]:
    """Those that the form has, as `enroll` and `change` take them."""
    given: dict[str, Any] = {name: visit.amount(name) for name in ("mm_per_px", "min_defect_size", "threshold")}
    given |= {name: _ANSWERS.get(visit.text(name)) for name in ("fixtured", "rotates", "flips")}
    given |= {name: visit.amount(name, 0.01) for name in ("false_reject_rate", "escape_rate")}
    given |= {"tray": visit.text("tray").strip() or None}
    return {name: round(x, 10) if isinstance(x, float) else x for name, x in given.items() if name in visit.form}


@route("POST", "/products/{name}/change", ENGINEER)
def change(visit: Visit) -> Response:
    """Only what differs is given, since a rate would undo a threshold that was placed by hand."""
    was = (visit.product.candidate() or {}).get("settings", {})
    if not (given := {name: x for name, x in settings_of(visit).items() if name not in was or x != was[name]}):
        raise ConsoleError("Nothing was changed.")
    start(visit, "change", given)
    return visit.go()


@route("POST", "/products/{name}/compare", ENGINEER)
def compare(visit: Visit) -> Response:
    start(visit, "compare", {})
    return visit.go()


@route("POST", "/products/{name}/qualify", ENGINEER)
def qualify(visit: Visit) -> Response:
    limits = {name: x for name in ("max_escapes", "max_false_rejects") if (x := visit.amount(name, 0.01)) is not None}
    start(visit, "qualify", limits | {"drawn_only": "drawn_only" in visit.form})
    return visit.go()


@route("POST", "/products/{name}/publish", ENGINEER)
def publish(visit: Visit) -> Response:
    visit.console.jobs.require_none(visit.product.name)
    visit.product.publish(visit.text("revision"), visit.text("why"), visit.person.name)
    return visit.go(told=f"Revision {visit.text('revision')} is published. The server takes it up between two parts.")


@route("POST", "/products/{name}/discard", ENGINEER)
def discard(visit: Visit) -> Response:
    visit.console.jobs.require_none(visit.product.name)
    visit.product.discard(visit.person.name)
    return visit.go(told="The candidate is discarded. The labels are kept.")


@route("GET", "/products/{name}/pictures/{file}", VIEWER)
def picture(visit: Visit) -> Response:
    name = visit.request.path_params["file"]
    if not re.fullmatch(r"[0-9a-f]+\.jpg", name) or not (path := visit.product.folder / "pictures" / name).exists():
        raise HTTPException(404, "There is no such picture.")
    return FileResponse(path, headers={"Cache-Control": "private, max-age=86400"})


@route("GET", "/products/{name}/studies/{number:int}", VIEWER)
def study(visit: Visit) -> Response:
    if not (path := visit.product.study_page(visit.number)).exists():
        raise HTTPException(404, "There is no such qualification.")
    policy = "default-src 'none'; img-src data:; style-src 'unsafe-inline'; frame-ancestors 'none'"
    return FileResponse(path, headers={"Content-Security-Policy": policy})


@route("GET", "/jobs/{number:int}", VIEWER)
def job(visit: Visit) -> Response:
    if (found := visit.console.jobs.get(visit.number)) is None:
        raise HTTPException(404, "There is no such job.")
    return JSONResponse({name: found[name] for name in ("open", "state", "step", "done", "total")})


@route("POST", "/jobs/{number:int}/cancel", ENGINEER)
def cancel(visit: Visit) -> Response:
    visit.console.jobs.cancel(visit.number, visit.person.name)
    return visit.go()
