"""Signing in, and the people who may."""

from starlette.responses import Response

from flawscope.console.people import ENGINEER, LEAST_PASSWORD, ROLES, VIEWER
from flawscope.console.web import Visit, route, url
from flawscope.errors import ConsoleError


def _enter(visit: Visit, token: str, told: str = "") -> Response:
    visit.request.session.clear()
    visit.request.session["token"] = token
    return visit.go("/", told)


def _new_password(visit: Visit) -> str:
    if visit.text("password") != visit.text("again"):
        raise ConsoleError("The two passwords differ. Type them again.")
    return visit.text("password")


@route("GET", "/", VIEWER)
def home(visit: Visit) -> Response:
    is_live = any(each.live_file.exists() for each in visit.console.products.all().values())
    return visit.go(url("live" if is_live or not visit.person.may(ENGINEER) else "setup"))


@route("GET", "/sign-in", None)
def sign_in_form(visit: Visit) -> Response:
    return visit.page("sign_in.html", nobody=not visit.console.people.all())


@route("POST", "/sign-in", None)
def sign_in(visit: Visit) -> Response:
    return _enter(visit, visit.console.people.sign_in(visit.text("name"), visit.text("password"), visit.peer))


@route("POST", "/sign-out", VIEWER)
def sign_out(visit: Visit) -> Response:
    visit.console.people.sign_out(visit.request.session["token"])
    visit.request.session.clear()
    return visit.go(url("sign-in"))


@route("GET", "/welcome", None)
def welcome_form(visit: Visit) -> Response:
    invited = visit.console.people.invitation(visit.text("token"))["name"]
    return visit.page("welcome.html", invited=invited, least=LEAST_PASSWORD)


@route("POST", "/welcome", None)
def welcome(visit: Visit) -> Response:
    return _enter(visit, visit.console.people.accept(visit.text("token"), visit.text("name"), _new_password(visit)))


def _people_page(visit: Visit, **more: str) -> Response:
    people = visit.console.people.all() if visit.person.may(ENGINEER) else []
    return visit.page("people.html", people=people, roles=ROLES, least=LEAST_PASSWORD, **more)


@route("GET", "/people", VIEWER)
def people(visit: Visit) -> Response:
    return _people_page(visit)


@route("POST", "/people", ENGINEER)
def change_person(visit: Visit) -> Response:
    people, name, action = visit.console.people, visit.text("name"), visit.text("action")
    if action == "invite":
        token = people.invite(name, visit.text("role"), visit.person.name)
        return _people_page(visit, invited=name, link=f"{visit.request.base_url}welcome?token={token}")
    people.set_role(name, None if action == "remove" else visit.text("role"), visit.person.name)
    return visit.go(
        url("people"), f"{name} is removed." if action == "remove" else f"{name} is now {visit.text('role')}."
    )


@route("POST", "/password", VIEWER)
def password(visit: Visit) -> Response:
    token = visit.console.people.change_password(visit.person, visit.text("old"), _new_password(visit), visit.peer)
    return _enter(visit, token, "Your password is changed.")
