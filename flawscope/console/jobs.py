"""Long work, one job at a time, each in a process of its own that gives way to inspection and can be killed."""

import json
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from flawscope.console.database import Database, audit
from flawscope.errors import ConsoleError, FlawscopeError
from flawscope.serving.processes import ending_with_parent

TITLES = {
    "enrol": "Enrolling",
    "rule": "Ruling on suspects",
    "change": "Changing the recipe",
    "tune": "Tuning",
    "compare": "Comparing",
    "qualify": "Qualifying",
    "try": "Trying a part",
}
_OPEN = "state IN ('waiting', 'running')"
_MOST_TRIES = 3  # A job that a restart broke off is begun again.

Row = dict[str, Any]


def give_way(niceness: int) -> None:
    os.nice(niceness)
    with suppress(OSError):  # Linux may share the CPU out among sessions first.
        Path("/proc/self/autogroup").write_text(str(os.nice(0)))


class Jobs:
    def __init__(self, database: Database) -> None:
        self._database, self._added = database, threading.Event()

    def add(self, product: str, kind: str, given: Mapping[str, Any], who: str) -> None:
        with self._database.changing() as database:
            self.require_none(product)
            query = "INSERT INTO jobs (who, product, kind, given) VALUES (?, ?, ?, ?)"
            database.execute(query, (who, product, kind, json.dumps(given)))
        self._added.set()

    def require_none(self, product: str) -> None:
        if job := self._database.row(f"SELECT * FROM jobs WHERE product = ? AND {_OPEN}", product):
            raise ConsoleError(
                f"{job['who']} has a job on it: {TITLES[job['kind']].lower()}. Wait for that, or cancel it."
            )

    def get(self, number: int) -> Row | None:
        return _parsed(self._database.row("SELECT * FROM jobs WHERE id = ?", number))

    def last(self, product: str) -> Row | None:
        return _parsed(self._database.row("SELECT * FROM jobs WHERE product = ? ORDER BY id DESC LIMIT 1", product))

    def cancel(self, number: int, who: str) -> None:
        with self._database.changing() as database:
            query = f"UPDATE jobs SET state = 'cancelled' WHERE id = ? AND {_OPEN} RETURNING product, kind"
            for job in database.execute(query, (number,)).fetchall():
                audit(database, who, job["product"], f"cancelled {TITLES[job['kind']].lower()}")

    def fail(self, number: int, cause: str) -> None:
        self._database.rows(
            f"UPDATE jobs SET state = 'failed', answer = ? WHERE id = ? AND {_OPEN}", json.dumps(cause), number
        )

    def work(self, surroundings: Callable[[], Mapping[str, Any]]) -> None:
        """For ever. A worker ends with this thread."""
        while True:
            self._added.clear()
            with suppress(FlawscopeError, OSError):  # as on a full disk
                while job := self._database.row(f"SELECT * FROM jobs WHERE {_OPEN} ORDER BY id LIMIT 1"):
                    if job["tries"] < _MOST_TRIES:
                        self._run(job["id"], surroundings())
                    self.fail(job["id"], "The work broke off. Is memory or disk short? The server's log may say more.")
            self._added.wait(10)

    def _run(self, number: int, surroundings: Mapping[str, Any]) -> None:
        self._database.rows(f"UPDATE jobs SET state = 'running', tries = tries + 1 WHERE id = ? AND {_OPEN}", number)
        command = ending_with_parent(
            sys.executable, "-Pm", "flawscope.console.worker", number, json.dumps(surroundings)
        )
        quiet = {"OPENBLAS_NUM_THREADS": "1"}  # Its idle threads would spin.
        with subprocess.Popen(
            command, stdin=subprocess.DEVNULL, env=os.environ | quiet, start_new_session=True
        ) as worker:
            try:
                while worker.poll() is None and (self.get(number) or {}).get("state") != "cancelled":
                    time.sleep(0.2)
            finally:
                with suppress(ProcessLookupError):
                    os.killpg(worker.pid, signal.SIGKILL)


def _parsed(job: Row | None) -> Row | None:
    if job:
        job |= {name: json.loads(job[name] or "null") for name in ("given", "answer")}
        job |= {"title": TITLES[job["kind"]], "open": job["state"] in ("waiting", "running")}
    return job
