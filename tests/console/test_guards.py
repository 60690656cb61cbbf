"""Who gets in, over plain HTTP and TLS. The server has no recipe, so Triton never starts."""

import http.client
import re
import shutil
import sqlite3
import ssl
import time
from pathlib import Path
from urllib.parse import urlencode

import pytest
import trustme
from consoles import PASSWORD, Served
from helpers import free_ports, run, stud

from flawscope.console import app, web
from flawscope.console.context import Console
from flawscope.console.database import Database
from flawscope.console.people import People
from flawscope.errors import ConsoleError
from flawscope.io.images import encode_png
from flawscope.monitoring import records

STORED = Path(__file__).parents[1] / "stored"


class Caller:
    def __init__(self, server, tls=None):
        self._port, self._tls, self.cookie = server.port, tls, ""

    def __call__(self, method, path, body=b"", **headers):
        kind, options = (
            (http.client.HTTPSConnection, {"context": self._tls}) if self._tls else (http.client.HTTPConnection, {})
        )
        connection = kind("127.0.0.1", self._port, timeout=60, **options)
        if isinstance(body, dict):
            body, headers["Content-Type"] = urlencode(body), "application/x-www-form-urlencoded"
        connection.request(
            method, path, body, {"Cookie": self.cookie} | {k.replace("_", "-"): x for k, x in headers.items()}
        )
        answer = connection.getresponse()
        answer.text = answer.read().decode()
        self.cookie = answer.getheader("Set-Cookie", self.cookie).partition(";")[0]
        connection.close()
        return answer


def welcome(caller, link, name=""):
    form = {"token": link.rpartition("=")[2].strip(), "name": name, "password": PASSWORD, "again": PASSWORD}
    return caller("POST", "/welcome", form)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    served = Served(tmp_path_factory.mktemp("guards")).start()
    yield served
    assert served.stop() == 0


@pytest.fixture(scope="module")
def ann(server):
    caller = Caller(server)
    assert "httponly" in welcome(caller, server.link, "Ann").getheader("Set-Cookie")
    assert caller("POST", "/setup", {"name": "stud"}).status == 303
    return caller


def member(server, role):
    caller = Caller(server)
    assert welcome(caller, run("invite", role, "--role", role, "--records", server.records).stdout).status == 303
    return caller


def test_every_address_needs_its_role(server, ann):
    assert app.SCREENS
    callers = {None: Caller(server), **{role: member(server, role) for role in ("viewer", "operator")}}
    allowed = {role: set() for role in callers}
    for route in (each for each in web.ROUTES if each.path not in ("/sign-out", "/live/events")):
        method, path = min(route.methods), re.sub(r"{\w+(:int)?}", lambda x: "1" if x[1] else "stud", route.path)
        for role in [None] if method == "GET" else callers:
            if callers[role](method, path, b"" if method == "GET" else {"a": 1}).status not in (401, 403):
                allowed[role].add(route.path)
    assert allowed[None] == {"/sign-in", "/welcome"} and callers[None]("GET", "/live/events").status == 401
    assert allowed["viewer"] == allowed[None] | {"/password"}
    assert allowed["operator"] - allowed["viewer"] == {"/parts/{number:int}/decide", "/labels/{number:int}/undo"}


def test_the_link_works_once_and_no_secret_is_stored_as_it_is(server, ann):
    assert "was used" in welcome(Caller(server), server.link, "Eve").text
    stored = "\n".join(sqlite3.connect(server.records / "console" / "console.sqlite").iterdump())
    assert "$argon2id$" in stored and PASSWORD not in stored and "Eve" not in stored


def test_another_site_or_host_is_refused(server, ann):
    for foreign in ({"Origin": "http://127.0.0.1:1"}, {"Origin": "null"}, {"Sec_Fetch_Site": "same-site"}):
        assert ann("POST", "/setup", {"name": "theirs"}, **foreign).status == 403
    assert ann("GET", "/setup", Host=f"elsewhere.example:{server.port}").status == 400
    page = ann("GET", "/setup")
    assert "theirs" not in page.text and "frame-ancestors 'none'" in page.getheader("Content-Security-Policy")
    assert (
        ann("POST", "/jobs/1/cancel", {"a": 1}, Referer="http://a//b.example/").getheader("Location") == "/b.example/"
    )


def test_guessing_is_stopped_and_a_session_ends_with_signing_out(server, ann):
    guesser, person = Caller(server), member(server, "operator")
    told = [guesser("POST", "/sign-in", {"name": "Operator", "password": x}).text for x in (*"abcde", PASSWORD)]
    assert ["is wrong" in x for x in told] == [True] * 5 + [False] and "too many" in told[-1]
    copied = person.cookie
    assert [person(*x).status for x in (("GET", "/history"), ("POST", "/sign-out"))] == [200, 303]
    person.cookie = copied
    assert person("GET", "/history").status == 401


def test_uploads_have_limits_and_names_stay_in_their_folder(server, ann):
    huge = ann("PUT", "/products/stud/uploads?file=a.png", Content_Length=str(10**9))
    assert (huge.status, huge.text) == (413, "It has 1,000 MB, and the limit is 100 MB.")
    assert ann("PUT", "/products/stud/uploads?file=../../../x%00<b>.png", encode_png(stud(0))).status == 204
    (kept,) = server.folder.rglob("*.png")
    assert kept.parents[1].name == "uploads" and "<b>.png" not in ann("GET", "/setup/stud").text
    assert [ann("POST", "/setup", {"name": x}).status for x in ("../up", ".hidden", "", "STUD")] == [400] * 4


@pytest.mark.parametrize(
    "path",
    [
        "/history?since=soon",
        "/history?reason=x'--",
        "/history?before=nan",
        f"/parts/{10**30}",
        "/review?part=1e99",
        "/setup/a",
    ],
)
def test_nonsense_gets_a_message(ann, path):
    assert ann("GET", path).status in (400, 404)


def test_the_last_engineer_stays(ann):
    for action in ("remove", "role", "invite"):
        assert "only engineer" in ann("POST", "/people", {"name": "Ann", "role": "viewer", "action": action}).text


def test_another_address_needs_tls_and_then_its_names_are_the_certificates(tmp_path):
    done = run("serve", tmp_path, "--console-host", "0.0.0.0", "--console-port", free_ports(1)[0])
    assert done.returncode == 2 and "needs --tls-cert" in done.stderr
    (authority := trustme.CA()).issue_cert("line1.test", "127.0.0.1").private_key_and_cert_chain_pem.write_to_path(
        pem := tmp_path / "tls.pem"
    )
    authority.configure_trust(trusting := ssl.create_default_context())
    server = Served(tmp_path, "--tls-cert", pem, "--tls-key", pem).start()
    try:
        assert server.link.startswith("https://") and "secure" in welcome(
            ann := Caller(server, trusting), server.link, "Ann"
        ).getheader("Set-Cookie")
        assert [ann("GET", "/setup", Host=x).status for x in ("line1.test", "line2.test")] == [200, 400]
    finally:
        server.stop()


def test_a_link_and_a_session_expire(tmp_path, monkeypatch):
    people = People(Database(tmp_path))
    session, link = people.accept(people.first_invitation(), "Ann", PASSWORD), people.invite("Bob", "viewer", "Ann")
    assert people.of_session(session).name == "Ann" and people.of_session(link) is None
    later = time.time() + 25 * 3600
    monkeypatch.setattr(time, "time", lambda: later)
    with pytest.raises(ConsoleError, match="expired"):
        people.accept(link, "", PASSWORD)
    assert people.of_session(session) is None


def test_what_a_console_of_format_1_stored_opens_whole(tmp_path):
    shutil.copytree(STORED / "console-1", tmp_path / "console")
    records.Log(tmp_path, 0).close()
    console = Console(tmp_path / "recipes", tmp_path, 0)
    assert console.people.of_session(console.people.sign_in("Bob", PASSWORD, "")).role == "operator"
    assert console.labels.counts("stud") == {(False, False): 1, (False, True): 3, (True, False): 1, (True, True): 2}
    trial = console.labels.write_trial("stud", False, tmp_path / "trial")
    assert all(path.read_bytes() for path in trial.glob("*/*"))
    (study,) = (product := console.products.all()["stud"]).studies()
    assert study["signed_by"] == "Ann" and "qualification" in product.study_page(study["id"]).read_text("utf-8")
    assert product.working().revision == product.candidate()["revision"]
