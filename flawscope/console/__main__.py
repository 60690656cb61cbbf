"""The console's process. `launch.py` starts it, and writes the server's state to its standard input."""

import json
import os
import socket
import sys
import threading
from pathlib import Path

import cv2
import uvicorn

from flawscope.console import app
from flawscope.console.context import Console
from flawscope.console.jobs import give_way


def main() -> None:
    given = json.loads(sys.argv[1])
    host, port, tls = given["host"], given["port"], given["tls"]
    listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    cv2.setNumThreads(1)
    console = Console(Path(given["recipes"]), Path(given["records"]), given["metrics_port"])
    console.line.hear(sys.stdin.readline())
    names = app.host_names(tls and Path(tls[0]))
    address = f"http{'s' * bool(tls)}://{host if host in names else names[0]}:{port}"
    console.database.setting("address", address)
    if token := console.people.first_invitation():
        print(
            f"To make the first engineer, open this link. It works once:\n{address}/welcome?token={token}",
            file=sys.stderr,
        )
    else:
        print(f"The console is at {address}/", file=sys.stderr)

    give_way(5)
    threading.Thread(target=console.jobs.work, args=(console.for_workers,), daemon=True).start()
    certificate, key = tls or (None, None)
    config = uvicorn.Config(
        app.build(console, names, port, tls=bool(tls)),
        log_level="error",  # Its access log would hold the one-time links.
        proxy_headers=False,
        server_header=False,
        ssl_certfile=certificate,
        ssl_keyfile=key,
    )
    # Off the main thread, it leaves signals alone. All that the console keeps is written in transactions.
    (serving := threading.Thread(target=uvicorn.Server(config).run, args=([listener],), daemon=True)).start()
    while serving.is_alive() and (text := sys.stdin.readline()):
        console.line.hear(text)
    os._exit(0)


if __name__ == "__main__":
    main()
