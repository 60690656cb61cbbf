"""How the line is doing: what the server says of itself, and the alarms in its metrics."""

import http.client
import json
import time
from contextlib import closing, suppress
from typing import Any

from prometheus_client.parser import text_string_to_metric_families

from flawscope.common.wording import STATION_ALARMS

_SERVER_SILENCE, _STATION_SILENCE, _FORGOTTEN = 5, 10, 86400  # seconds
_WATCHED = tuple(f"flawscope_{name}" for name in ("drifting{", "score_drift{", "disk_low{", "station_"))


class Line:
    def __init__(self, metrics_port: int) -> None:
        self.server: dict[str, Any] = {}  # see launch.Shown
        self._metrics_port, self._heard = metrics_port, 0.0

    def hear(self, text: str) -> None:
        self.server, self._heard = json.loads(text), time.monotonic()

    @property
    def is_ready(self) -> bool:
        return self.server["ready"] and time.monotonic() < self._heard + _SERVER_SILENCE

    def alarms(self) -> list[str]:
        told = [f'Recipe "{name}" cannot be read: {cause}' for name, cause in self.server["broken"].items()]
        if not self.is_ready:
            return [f"The server is not inspecting. {self.server['fault']}".strip(), *told]
        samples = self._samples()
        ratios = {labels["recipe"]: value for name, labels, value in samples if name == "score_drift"}
        ages = {labels["station"]: time.time() - x for name, labels, x in samples if name == "station_seen_seconds"}
        told += [f"Station {name} is silent." for name, age in ages.items() if _STATION_SILENCE < age < _FORGOTTEN]
        for name, labels, value in samples:
            if value and name == "station_alarm" and ages.get(labels["station"], 0) <= _STATION_SILENCE:
                told.append(f"Station {labels['station']}: {STATION_ALARMS[labels['alarm']]}")
            elif value and name == "drifting" and labels["recipe"] in self.server["served"]:
                times = f"parts score {ratios[labels['recipe']]:.1f} times what they did at enrolment"
                told.append(f'"{labels["recipe"]}" is drifting: {times}. Check the light, camera and material.')
            elif value and name == "disk_low":
                told.append(f"The disk of the {labels['holds']} is nearly full.")
        return told

    def _samples(self) -> list[tuple[str, dict[str, str], float]]:
        connection = http.client.HTTPConnection("127.0.0.1", self._metrics_port, timeout=1)
        with suppress(OSError, http.client.HTTPException), closing(connection):
            connection.request("GET", "/metrics")
            lines = connection.getresponse().read().decode(errors="replace").split("\n")
            families = text_string_to_metric_families("\n".join(x for x in lines if x.startswith(_WATCHED)))
            return [(x.name.removeprefix("flawscope_"), x.labels, x.value) for each in families for x in each.samples]
        return []
