"""The independent checks. Each answers one question about a frame, and a part passes only if all of them do."""

from flawscope.checks.colour import Colour
from flawscope.checks.interface import Check
from flawscope.checks.position import Position
from flawscope.checks.presence import Presence
from flawscope.checks.surface import Surface
from flawscope.checks.taught import Taught

SURFACE, COLOUR, POSITION, PRESENCE, TAUGHT = "surface", "colour", "position", "presence", "taught"
CHECKS: dict[str, type[Check]] = {
    SURFACE: Surface,
    TAUGHT: Taught,
    COLOUR: Colour,
    POSITION: Position,
    PRESENCE: Presence,
}
