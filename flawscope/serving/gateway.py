"""The only doors to the network: gRPC behind TLS and a token, and, if asked for, readiness and metrics."""

import hmac
import http.client
import socket
import ssl
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import dataclass
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

import grpc

from flawscope.common.tokens import read_token
from flawscope.errors import ServerError
from flawscope.io.limits import MAX_BYTES
from flawscope.serving.supervisor import CHANNEL, LOOPBACK, Ports

_SERVICE = "/inference.GRPCInferenceService/"
_METHODS = ("ModelInfer", "ModelReady", "ModelMetadata", "ModelConfig", "ServerReady", "ServerLive", "ServerMetadata")
_LEAST_TOKEN, _LONGEST_SECONDS = 16, 3600


@dataclass(frozen=True)
class Lock:
    certificate: bytes
    key: bytes
    token: str

    @classmethod
    def read(cls, certificate: Path, key: Path, token_file: Path) -> "Lock":
        try:
            token = read_token(token_file)
        except ValueError as error:
            raise ServerError(str(error)) from None
        if len(token) < _LEAST_TOKEN:
            raise ServerError(
                f"{token_file} must hold at least {_LEAST_TOKEN} characters. Make it with `openssl rand -hex 32`."
            )
        return cls(certificate.read_bytes(), key.read_bytes(), token)


def require_pair(certificate: Path, key: Path) -> None:
    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(certificate, key, password="")
    except ssl.SSLError:
        raise ServerError(
            f"{certificate} and {key} do not fit. Give a certificate and its plain key, as PEM."
        ) from None


class _Forwarder(grpc.GenericRpcHandler):
    """Passes messages on as bytes. It decides from the headers, so a stranger's message is never read."""

    def __init__(self, triton: grpc.Channel, token: str) -> None:
        self._triton, self._expected = triton, f"Bearer {token}".encode()

    def service(self, call: Any) -> Any:
        if not hmac.compare_digest(dict(call.invocation_metadata).get("authorization", "").encode(), self._expected):
            return _refusal(grpc.StatusCode.UNAUTHENTICATED, "The token is missing or wrong. Give the server's own.")
        if call.method not in [_SERVICE + name for name in _METHODS]:
            return _refusal(grpc.StatusCode.PERMISSION_DENIED, "Only inference and health are open to the network.")

        def forward(request: bytes, context: Any) -> bytes:
            seconds = min(context.time_remaining(), _LONGEST_SECONDS)
            answer = self._triton.unary_unary(call.method).future(request, seconds)
            context.add_callback(answer.cancel)
            try:
                return answer.result()
            except grpc.RpcError as error:
                return context.abort(error.code(), error.details())
            except grpc.FutureCancelledError:
                return context.abort(grpc.StatusCode.CANCELLED, "The caller has left.")

        return grpc.unary_unary_rpc_method_handler(forward)


def _refusal(code: grpc.StatusCode, why: str) -> Any:
    return grpc.stream_unary_rpc_method_handler(lambda _, context: context.abort(code, why))


@contextmanager
def locked_door(host: str, ports: Ports, lock: Lock, most_requests: int) -> Iterator[None]:
    options = [("grpc.max_receive_message_length", MAX_BYTES + 2**16), ("grpc.so_reuseport", 0)]
    with grpc.insecure_channel(f"{ports.grpc_host}:{ports.grpc}", CHANNEL) as triton:
        handlers = [_Forwarder(triton, lock.token)]
        server = grpc.server(ThreadPoolExecutor(most_requests), handlers, None, options, most_requests)
        address = f"[{host}]:{ports.grpc}" if ":" in host else f"{host}:{ports.grpc}"
        server.add_secure_port(address, grpc.ssl_server_credentials([(lock.key, lock.certificate)]))
        server.start()
        try:
            yield
        finally:
            server.stop(0.5).wait()


@contextmanager
def monitor(host: str, port: int, ports: Ports, is_ready: Callable[[], bool]) -> Iterator[None]:
    """/ready and /metrics, over plain HTTP."""

    def answer(path: str) -> tuple[HTTPStatus, bytes]:
        if path == "/ready":
            return HTTPStatus.OK if is_ready() else HTTPStatus.SERVICE_UNAVAILABLE, b""
        if path != "/metrics":
            return HTTPStatus.NOT_FOUND, b""
        try:
            with closing(http.client.HTTPConnection(LOOPBACK, ports.metrics, timeout=5)) as triton:
                triton.request("GET", path)
                return HTTPStatus.OK, triton.getresponse().read()
        except (OSError, http.client.HTTPException):
            return HTTPStatus.SERVICE_UNAVAILABLE, b""

    class Handler(BaseHTTPRequestHandler):
        timeout = 5

        def do_GET(self) -> None:
            status, body = answer(self.path.partition("?")[0])
            self.send_response(status)
            self.send_header("Content-Type", "text/plain; version=0.0.4; charset=utf-8")
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_: Any) -> None:
            """Probes come every few seconds."""

    class Server(ThreadingHTTPServer):
        address_family = socket.AF_INET6 if ":" in host else socket.AF_INET

    with Server((host, port), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.1,), daemon=True).start()
        try:
            yield
        finally:
            server.shutdown()
