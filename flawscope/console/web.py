"""What every address shares: who may call it, its form, its template, and how its errors are told."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlencode, urlsplit

import jinja2
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, PlainTextResponse, RedirectResponse, Response
from starlette.routing import Route

from flawscope.common.wording import REASONS, counted, shown_score
from flawscope.console.context import Console
from flawscope.console.people import Person
from flawscope.console.products import MOST_FILE_BYTES, Product
from flawscope.errors import ConsoleError, FlawscopeError
from flawscope.io.images import printable

_MOST_FORM_BYTES = 2**20
ROUTES: list[Route] = []


def url(*path: object, **query: object) -> str:
    given = urlencode({name: value for name, value in query.items() if value not in (None, "")})
    return "/" + "/".join(quote(str(each), safe="") for each in path) + f"?{given}" * bool(given)


def _moment(seconds: float, form: str = "%Y-%m-%d %H:%M:%S") -> str:
    return datetime.fromtimestamp(seconds).strftime(form) if seconds else "–"


templates = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
    autoescape=True,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
templates.globals |= {"url": url, "counted": counted, "shown_score": shown_score, "REASONS": REASONS}
templates.filters["moment"] = _moment


@dataclass
class Visit:
    request: Request
    console: Console
    signed_in: Person | None
    form: dict[str, str] = field(default_factory=dict)  # or the query
    body: bytes = b""  # of an upload

    @property
    def person(self) -> Person:
        assert self.signed_in
        return self.signed_in

    @property
    def peer(self) -> str:
        return self.request.client.host if self.request.client else ""

    @property
    def product(self) -> Product:
        """A name is only ever looked up."""
        if (found := self.console.products.all().get(self.request.path_params["name"])) is None:
            raise HTTPException(404, "There is no such product.")
        return found

    @property
    def number(self) -> int:
        return min(self.request.path_params["number"], 2**63 - 1)

    def text(self, name: str) -> str:
        return self.form.get(name, "")

    def amount(self, name: str, scale: float = 1) -> float | None:
        try:
            value = float(text) * scale if (text := self.text(name).strip()) else None
        except ValueError:
            value = math.nan
        if value is not None and not abs(value) < 2**53:
            raise ConsoleError(f"{text[:40]!r} is no number. Give {name.replace('_', ' ')} as in 2.5.")
        return value

    def page(self, template: str, status: int = 200, /, **values: Any) -> Response:
        notice = self.request.session.pop("notice", None)
        text = templates.get_template(template).render(person=self.signed_in, notice=notice, form=self.form, **values)
        return HTMLResponse(printable(text), status)

    def go(self, address: str | None = None, told: str = "", *, wrong: bool = False) -> Response:
        """Without an address, back to the page that it came from."""
        if told:
            self.request.session["notice"] = {"text": told[:500], "wrong": wrong}
        before = urlsplit(self.request.headers.get("referer", "/"))
        return RedirectResponse(address or f"/{before.path.lstrip('/')}?{before.query}".rstrip("?"), 303)


async def _body(request: Request, most: int) -> bytes:
    stated = request.headers.get("content-length", "")
    if not stated.isdecimal():
        raise HTTPException(411, "The request must state its length.")
    if int(stated) > most:
        raise HTTPException(413, f"It has {int(stated) / 1e6:,.0f} MB, and the limit is {most / 1e6:,.0f} MB.")
    return await request.body()


def route(method: str, path: str, role: str | None) -> Callable[[Callable[[Visit], Response]], None]:
    """No body is read before the role is checked. POST takes a form, and PUT one file."""

    def register(answer: Callable[[Visit], Response]) -> None:
        async def endpoint(request: Request) -> Response:
            console = request.app.state.console
            person = await run_in_threadpool(console.people.of_session, request.session.get("token", ""))
            visit = Visit(request, console, person, dict(request.query_params))
            for_people = "text/html" in request.headers.get("accept", "")
            try:
                if role and person is None:
                    if for_people:
                        return visit.go(url("sign-in"))
                    raise HTTPException(401, "Sign in again.")
                if role and not visit.person.may(role):
                    raise HTTPException(403, f"This needs the role {role}, and yours is {visit.person.role}.")
                if method != "GET":
                    visit.body = await _body(request, MOST_FILE_BYTES if method == "PUT" else _MOST_FORM_BYTES)
                if method == "POST":
                    visit.form = {name: str(x) for name, x in (await request.form(max_files=0)).items()}
                return await run_in_threadpool(answer, visit)
            except HTTPException as error:
                status, told = error.status_code, error.detail
            except (FlawscopeError, OSError) as error:
                status, told = 400, printable(str(error))
                if for_people and method == "POST":
                    return visit.go(told=told, wrong=True)
            return visit.page("error.html", status, told=told) if for_people else PlainTextResponse(told, status)

        ROUTES.append(Route(path, endpoint, methods=[method]))

    return register
