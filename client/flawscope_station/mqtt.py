"""Results and status for an MQTT broker. A thread of its own keeps each result on disk until the broker has it."""

import asyncio
import json
import logging
import queue
import sqlite3
import threading
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing
from pathlib import Path
from typing import Any

from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion

from flawscope_client.common.tokens import read_token
from flawscope_station.errors import StationError
from flawscope_station.settings import Mqtt
from flawscope_station.station import Station

_log = logging.getLogger(__name__)
_MOST_KEPT, _IN_FLIGHT = 1_000_000, 20  # results
_KEEPALIVE, _WAIT = 10, 3  # seconds
_AT_LEAST_ONCE = 1


def _client(settings: Mqtt) -> Client:
    client = Client(CallbackAPIVersion.VERSION2)
    if settings.uses_tls:
        client.tls_set(str(settings.ca_file) if settings.ca_file else None)
    if settings.user:
        client.username_pw_set(settings.user, read_token(settings.password_file) if settings.password_file else None)
    client.connect_timeout = _WAIT
    client.reconnect_delay_set(1, 2)
    return client


def _port(settings: Mqtt) -> int:
    return settings.port or (8883 if settings.uses_tls else 1883)


def check(settings: Mqtt) -> str:
    client, answers, where = _client(settings), queue.Queue[Any](), f"{settings.host}:{_port(settings)}"
    client.on_connect = lambda _client, _data, _flags, reason, _properties: answers.put(reason)
    try:
        client.connect(settings.host, _port(settings))
        client.loop_start()
        if (reason := answers.get(timeout=_WAIT)).is_failure:
            raise StationError(f"{where} refuses: {reason}. Check `user` and `password_file`.")
    except (OSError, queue.Empty) as error:
        cause = str(error) or "no answer"
        raise StationError(f"{where} cannot be reached: {cause}. Check the broker, `tls` and `ca_file`.") from None
    finally:
        client.disconnect()
        client.loop_stop()
    return f"{where} accepts, {'with' if settings.uses_tls else 'without'} TLS."


class _Publisher:
    """Its events are results as text, the broker's acknowledgements as numbers, and None to stop."""

    def __init__(self, client: Client, topic: str, outbox: Path) -> None:
        self.events = queue.SimpleQueue[str | int | None]()
        self._client, self._topic = client, topic
        self._sent: dict[int, int] = {}  # rows, by message id. Paho sends these again itself when it reconnects.
        self._database = sqlite3.connect(outbox, check_same_thread=False, isolation_level=None)
        self._database.executescript(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;"
            "CREATE TABLE IF NOT EXISTS outbox (id INTEGER PRIMARY KEY AUTOINCREMENT, message TEXT NOT NULL)"
        )
        client.on_publish = lambda _client, _data, number, _reason, _properties: self.events.put(number)

    def run(self) -> None:
        with closing(self._database):
            while (event := self.events.get()) is not None:
                try:
                    self._take(event)
                    self._send()
                except sqlite3.Error as error:
                    _log.warning(f"A result for MQTT may be lost: {error}. Check the disk of `state`.")

    def _take(self, event: str | int) -> None:
        if isinstance(event, str):
            row = self._database.execute("INSERT INTO outbox VALUES (NULL, ?)", (event,)).lastrowid or 0
            if self._database.execute("DELETE FROM outbox WHERE id <= ?", (row - _MOST_KEPT,)).rowcount:
                _log.warning(f"{_MOST_KEPT:,} results wait for the MQTT broker, so the oldest is dropped.")
        elif event in self._sent:
            self._database.execute("DELETE FROM outbox WHERE id = ?", (self._sent.pop(event),))

    def _send(self) -> None:
        if self._client.is_connected():
            waiting = (max(self._sent.values(), default=0), _IN_FLIGHT - len(self._sent))
            query = "SELECT id, message FROM outbox WHERE id > ? ORDER BY id LIMIT ?"
            for row, message in self._database.execute(query, waiting).fetchall():
                self._sent[self._client.publish(f"{self._topic}/result", message, _AT_LEAST_ONCE).mid] = row


@asynccontextmanager
async def publishing(settings: Mqtt, station: Station) -> AsyncIterator[None]:
    client, topic = _client(settings), settings.topic or f"flawscope/{station.settings.name}"
    publisher, told = _Publisher(client, topic, station.state.outbox), list[str]()
    gone = json.dumps({"station": station.settings.name, "online": False, "alarms": ["stopped"]})

    def tell_status() -> None:
        if connected := client.is_connected():
            station.broker_away = False
        if connected and told != [status := json.dumps(station.status())]:
            told[:] = [status]
            client.publish(f"{topic}/status", status, _AT_LEAST_ONCE, retain=True)

    def connected(*_: object) -> None:
        told.clear()  # The broker may have published the last will meanwhile.
        publisher.events.put(0)

    def away(*_: object) -> None:
        station.broker_away = True

    def stop() -> None:
        if client.is_connected():
            client.publish(f"{topic}/status", gone, _AT_LEAST_ONCE, retain=True).wait_for_publish(1)
        publisher.events.put(None)
        thread.join(_WAIT)
        client.disconnect()

    client.on_connect, client.on_disconnect, client.on_connect_fail = connected, away, away
    client.will_set(f"{topic}/status", gone, _AT_LEAST_ONCE, retain=True)
    client.connect_async(settings.host, _port(settings), _KEEPALIVE)
    client.loop_start()
    (thread := threading.Thread(target=publisher.run, daemon=True)).start()
    station.on_tick.append(tell_status)
    station.on_result.append(lambda _cycle, _outcome, line: publisher.events.put(json.dumps(line)))
    try:
        yield
    finally:
        station.on_tick.remove(tell_status)
        await asyncio.to_thread(stop)
