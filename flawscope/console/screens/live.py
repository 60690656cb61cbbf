"""Live: the latest part, pushed to each open page. All pages that watch one recipe share the work."""

import asyncio
import itertools
import json
import math
import statistics
import time
from collections.abc import AsyncIterator
from contextlib import suppress
from functools import cache
from typing import Any

from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.responses import Response, StreamingResponse

from flawscope.console import pictures
from flawscope.console.context import Console
from flawscope.console.people import VIEWER
from flawscope.console.web import Visit, route, templates
from flawscope.errors import FlawscopeError
from flawscope.monitoring import queries, records
from flawscope.reports import page

_SIDE, _RECENT, _HOUR = 720, 12, 3600
_LOOK, _REST, _STATUS = 0.02, 0.12, 1  # seconds: between looks at the records, after a picture, between statuses
_LEAST_STALE = 10  # seconds, or else three times the usual wait for a part


class _Feed:
    def __init__(self, console: Console, recipe: str | None) -> None:
        self._console, self._wanted = console, records.Filter(recipe)
        self.events: dict[str, bytes] = {}  # the latest of each kind
        self.changed, self.viewers = asyncio.Condition(), 0
        self._task: asyncio.Task[None] | None = None

    def _recent(self) -> list[dict[str, Any]]:
        with queries.opened(self._console.records) as found:
            return list(found.lines(self._wanted, _RECENT))

    def _part(self) -> dict[str, Any]:
        recent = self._recent()
        while recent and recent[0]["image_due"] and 0 <= time.time() - recent[0]["seconds"] < 1:
            time.sleep(0.01)
            recent = self._recent()
        picture = None
        with suppress(FlawscopeError):
            picture = page.inline(pictures.outlined(recent[0], _SIDE)) if recent else None
        html = templates.get_template("live_part.html").render(recent=recent, picture=picture)
        gaps = [a["seconds"] - b["seconds"] for a, b in itertools.pairwise(recent)]
        usual = statistics.median(gaps) if len(gaps) > 2 else 0
        return {"html": html, "time": recent[0]["seconds"] if recent else None, "stale": max(_LEAST_STALE, 3 * usual)}

    def _status(self) -> dict[str, Any]:
        now, line = time.time(), self._console.line
        with queries.opened(self._console.records) as found:
            earlier, minute = found.counts(self._wanted, (now - _HOUR, now - 60, math.inf))
            times = [x["milliseconds"] for x in found.lines(self._wanted, _RECENT) if "milliseconds" in x]
        figures = {
            "hour": earlier + minute,
            "minute": minute.total(),
            "milliseconds": times and statistics.median(times),
        }
        html = templates.get_template("live_figures.html").render(figures)
        return {"html": html, "alarms": line.alarms(), "ready": line.is_ready, "now": time.time()}

    async def _tell(self, kind: str) -> None:
        told = await run_in_threadpool(self._part if kind == "part" else self._status)
        async with self.changed:
            self.events[kind] = f"event: {kind}\ndata: {json.dumps(told)}\n\n".encode()
            self.changed.notify_all()

    async def _follow_parts(self) -> None:
        last, database = None, records.connect(self._console.records, "ro")
        try:
            while True:
                if last != (last := queries.Queries(self._console.records, database).last_id()):
                    began = time.monotonic()
                    await self._tell("part")
                    await asyncio.sleep(max(_REST - (time.monotonic() - began), 0))
                await asyncio.sleep(_LOOK)
        finally:
            database.close()

    async def _follow_status(self) -> None:
        while True:
            await self._tell("status")
            await asyncio.sleep(_STATUS)

    async def _follow(self) -> None:
        """If either fails both end, and so the pages say that the connection is lost."""
        async with asyncio.TaskGroup() as group:
            group.create_task(self._follow_parts())
            group.create_task(self._follow_status())

    async def watch(self, token: str) -> AsyncIterator[bytes]:
        self.viewers += 1
        if self._task is None or self._task.done():
            self.events.clear()
            self._task = asyncio.create_task(self._follow())
        task, sent, checked = self._task, dict[str, bytes](), time.monotonic()
        try:
            while not task.done():
                async with self.changed:
                    with suppress(TimeoutError):
                        await asyncio.wait_for(self.changed.wait_for(lambda: self.events != sent), _STATUS)
                for kind, event in sorted(self.events.items(), reverse=True):
                    if sent.get(kind) is not event:
                        sent[kind] = event
                        yield event
                if time.monotonic() > checked + 5:
                    checked = time.monotonic()
                    if not await run_in_threadpool(self._console.people.of_session, token):
                        return
        finally:
            self.viewers -= 1
            if not self.viewers and self._task:
                self._task.cancel()
                self._task = None


_feed = cache(_Feed)


@route("GET", "/live", VIEWER)
def live(visit: Visit) -> Response:
    return visit.page("live.html", recipes=list(visit.console.line.server["served"]))


@route("GET", "/live/events", VIEWER)
def events(visit: Visit) -> Response:
    if (recipe := visit.text("recipe") or None) and recipe not in visit.console.products.all():
        raise HTTPException(404, "There is no such product.")
    stream = _feed(visit.console, recipe).watch(visit.request.session["token"])
    return StreamingResponse(stream, media_type="text/event-stream")
