"""What travels with a request from step to step."""

import math
import time

from pydantic import BaseModel

from flawscope.errors import UnavailableError


class Ticket(BaseModel):
    recipe: str
    catalogue: str  # Every step keeps to it, so a swap or a new recipe never falls inside a request.
    part_id: str | None = None
    deadline: float | None = None  # by time.monotonic, which all processes share
    seconds: dict[str, float] = {}  # by step
    rehearsal: bool = False  # a warm-up, which is neither logged nor counted

    def require_time_left(self) -> None:
        if time.monotonic() > (self.deadline or math.inf):
            raise UnavailableError("Request timeout expired.")
