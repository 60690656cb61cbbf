"""Set up: from images to a live recipe."""

import itertools
import shutil
from contextlib import suppress
from pathlib import Path

from starlette.responses import Response

from flawscope.common.wording import counted
from flawscope.console.database import audit
from flawscope.console.labels import file_name
from flawscope.console.people import ENGINEER, VIEWER
from flawscope.console.products import MOST_FILES
from flawscope.console.screens import workbench
from flawscope.console.web import Visit, route, url
from flawscope.errors import ConsoleError
from flawscope.io.images import read_pages
from flawscope.monitoring import queries
from flawscope.monitoring.records import Filter
from flawscope.stages.verdict import GOOD_IMAGES

_OFFERED = 100  # frames, to a zero-shot recipe


def _frames(visit: Visit, recipe: str, most: int) -> list[tuple[str, Path]]:
    """The newest whose image is kept, by name. None is a master part, or was decided to be defective."""
    with queries.opened(visit.console.records) as records:
        lines = list(records.lines(Filter(recipe, verdicts=("pass", "review", "reject")), most))
    labels = visit.console.labels.of([(x["seconds"], x["id"]) for x in lines])
    return [
        (f"{x['part_id'] or x['id']}{Path(x['image']).suffix}", Path(x["image"]))
        for x in lines
        if x["image"] and not x["master"] and not labels.get((x["seconds"], x["id"]), {}).get("defective")
    ]


@route("GET", "/setup", VIEWER)
def products(visit: Visit) -> Response:
    return workbench.overview(visit, "setup")


@route("POST", "/setup", ENGINEER)
def begin(visit: Visit) -> Response:
    return visit.go(url("setup", visit.console.products.begin(visit.text("name"), visit.person.name).name))


@route("GET", "/setup/{name}", VIEWER)
def product(visit: Visit) -> Response:
    state = workbench.state(visit, chosen := visit.product)
    with queries.opened(visit.console.records) as records:
        sources, last = (
            records.recipes(),
            next(records.lines(Filter(chosen.name, verdicts=queries.VERDICTS[:3]), 1), None),
        )
    rough = last and last["thresholds_from"] != GOOD_IMAGES
    learned = state["candidate"] and state["unpublished"] and state["candidate"]["good_images"]
    offered = len(_frames(visit, chosen.name, _OFFERED)) if rough and not learned else 0
    return visit.page("setup.html", **state, uploads=chosen.uploads(), sources=sources, offered=offered)


@route("PUT", "/products/{name}/uploads", ENGINEER)
def upload(visit: Visit) -> Response:
    read_pages(visit.body, name := file_name(visit.text("file")))
    visit.product.upload(name, visit.body)
    return Response(status_code=204)


@route("POST", "/products/{name}/frames", ENGINEER)
def take_frames(visit: Visit) -> Response:
    product, most = visit.product, int(min(max(visit.amount("count") or _OFFERED, 1), MOST_FILES))
    if not (frames := _frames(visit, visit.text("source"), most)):
        raise ConsoleError("The line has kept no frames of that recipe.")
    for name, path in frames:
        with suppress(FileNotFoundError):  # The server has just dropped it.
            product.upload(name, path.read_bytes())
    with product.database.changing() as database:
        audit(database, visit.person.name, product.name, f"took {counted(len(frames), 'frame')} from the line")
    if "enrol" in visit.form:
        workbench.start(visit, "enrol", {"settings": {}})
    return visit.go()


@route("POST", "/products/{name}/clear", ENGINEER)
def clear(visit: Visit) -> Response:
    visit.console.jobs.require_none(visit.product.name)
    visit.product.clear_uploads()
    return visit.go()


@route("POST", "/products/{name}/enrol", ENGINEER)
def enrol(visit: Visit) -> Response:
    workbench.start(
        visit, "enrol", {"settings": {k: x for k, x in workbench.settings_of(visit).items() if x is not None}}
    )
    return visit.go()


@route("POST", "/products/{name}/rule", ENGINEER)
def rule(visit: Visit) -> Response:
    sides = {side: [key for key, value in visit.form.items() if value == side] for side in ("good", "defective")}
    if not any(itertools.chain(*sides.values())):
        raise ConsoleError("Choose good or defective for a suspect first.")
    workbench.start(visit, "rule", sides)
    return visit.go()


@route("PUT", "/products/{name}/try", ENGINEER)
def try_part(visit: Visit) -> Response:
    visit.console.jobs.require_none((product := visit.product).name)
    shutil.rmtree(product.folder / "tried", ignore_errors=True)
    workbench.start(visit, "try", {"file": str(product.upload(visit.text("file"), visit.body, into="tried"))})
    return Response(status_code=204)


@route("POST", "/products/{name}/remove", ENGINEER)
def remove(visit: Visit) -> Response:
    visit.console.jobs.require_none(visit.product.name)
    visit.console.products.abandon(visit.product, visit.person.name)
    return visit.go(url("setup"))
