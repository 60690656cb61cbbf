"""What travels with a request from step to step."""

import math
import time

from pydantic import BaseModel, Field

from flawscope.errors import UnavailableError


class RequestContext(BaseModel):
    recipe: str
    manifest: str  # Every step keeps to it, so a swap or a new recipe never falls inside a request.
    part_id: str | None = None
    master: str | None = None  # a known "good" or "bad" part, which is in no yield
    admitted: float = Field(default_factory=time.monotonic)  # All processes share that clock.
    deadline: float | None = None
    seconds: dict[str, float] = {}  # by step
    warm_up: bool = False  # the server's own frame, which is neither logged nor counted

    def require_time_left(self, needed: float = 0) -> None:
        """In a full queue every request reaches its turn just too late to finish, unless those are dropped.

        `needed` seconds are a guess, so they count only for a request that has waited as long.
        """
        now = time.monotonic()
        if now + min(needed, now - self.admitted) > (self.deadline or math.inf):
            raise UnavailableError("Request timeout expired.")
