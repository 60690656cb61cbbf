"""The web application: its screens, and the guards in front of them."""

import secrets
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from cryptography import x509
from starlette.applications import Starlette
from starlette.datastructures import Headers, MutableHeaders
from starlette.middleware import Middleware
from starlette.middleware.sessions import SessionMiddleware
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.responses import PlainTextResponse
from starlette.routing import Mount
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from flawscope.console import web
from flawscope.console.context import Console
from flawscope.console.people import SESSION_SECONDS
from flawscope.console.screens import access, history, improve, live, review, setup

SCREENS = (access, setup, live, review, improve, history)  # Importing one adds its routes.
_LOOPBACK = ["127.0.0.1", "localhost", "[::1]"]
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; base-uri 'none'; form-action 'self'; "
    "frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cache-Control": "no-store",
}


def host_names(certificate: Path | None) -> list[str]:
    """Those that it answers to. Under any other, a foreign site could reach it through its own DNS."""
    names = []
    if certificate:
        with suppress(x509.ExtensionNotFound):
            extensions = x509.load_pem_x509_certificate(certificate.read_bytes()).extensions
            given = extensions.get_extension_for_class(x509.SubjectAlternativeName).value
            names += given.get_values_for_type(x509.DNSName)
            names += [f"[{x}]" if x.version == 6 else str(x) for x in given.get_values_for_type(x509.IPAddress)]
    return names + _LOOPBACK


class _SameOrigin:
    """A browser says where each request comes from. Another port of the same host counts as foreign too."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                for name, value in _HEADERS.items():
                    MutableHeaders(scope=message).setdefault(name, value)
            await send(message)

        answer = self._app
        if scope["type"] == "http" and scope["method"] not in ("GET", "HEAD"):
            headers = Headers(scope=scope)
            own = f"{scope['scheme']}://{headers.get('host')}"
            if headers.get("origin", own) != own or headers.get("sec-fetch-site", "none") not in (
                "same-origin",
                "none",
            ):
                answer = PlainTextResponse("This request came from another site.", 403)
        await answer(scope, receive, with_headers)


def build(console: Console, hosts: Sequence[str], port: int, *, tls: bool) -> Starlette:
    secret = console.database.setting("secret") or console.database.setting("secret", secrets.token_hex(32))
    cookie = f"{'__Host-' * tls}flawscope-{port}"  # Cookies know no ports, and one machine may run several consoles.
    app = Starlette(
        routes=[*web.ROUTES, Mount("/static", StaticFiles(directory=Path(__file__).with_name("static")))],
        middleware=[
            Middleware(TrustedHostMiddleware, hosts, www_redirect=False),
            Middleware(_SameOrigin),
            Middleware(SessionMiddleware, str(secret), cookie, max(SESSION_SECONDS.values()), https_only=tls),
        ],
    )
    app.state.console = console
    return app
