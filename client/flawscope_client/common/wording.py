"""What the library, the server and the client say alike."""

from collections.abc import Mapping
from decimal import ROUND_CEILING, ROUND_FLOOR, ROUND_HALF_EVEN, Decimal
from typing import Any

# In the error of an image whose writer may not have finished. A watched folder waits on these alone.
EMPTY, TRUNCATED = "is empty (0 bytes)", "truncated"
REVIEW = 0.8  # The usual review threshold. Any other is this share of its reject threshold too.
REASONS = ("surface", "colour", "presence", "position", "taught")  # A PLC gets them as bits, in this order.
STATION_ALARMS = {
    "server": "The server is not ready.",
    "camera": "The camera is lost.",
    "plc": "The PLC's heartbeat has stopped.",
    "broker": "The MQTT broker is away.",
    "missed": "A trigger was missed.",
    "good_master": "The good master part did not pass.",
    "locked": "The bad master part passed, so the station is offline until someone unlocks it.",
}


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def failed_zones(line: Mapping[str, Any]) -> str:
    names = [zone["name"] for zone in line.get("zones", ()) if zone["verdict"] != "pass"]
    return f", in {', '.join(names)}" if names else ""


def shown_score(score: float, review_threshold: float) -> str:
    """Two decimals, or more if need be, and never rounded across a threshold: equal figures have equal verdicts."""

    def verdict(value: float) -> tuple[bool, bool]:
        return value >= review_threshold, value >= review_threshold / REVIEW

    for digits in range(2, 9):
        for rounding in (ROUND_HALF_EVEN, ROUND_FLOOR, ROUND_CEILING):
            shown = Decimal(score).quantize(Decimal(10) ** -digits, rounding) if abs(score) < 1e9 else score
            if verdict(float(shown)) == verdict(score):
                return f"{shown:.{digits}f}"
    return repr(score)
