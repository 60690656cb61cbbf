"""FinePrompt's text side: the template, the 3×3 positions, and the removal of near-duplicates."""

from collections.abc import Sequence

import numpy as np

from flawscope.arrays import Array

POSITIONS = tuple(
    f"{row} {column}".replace("middle centre", "centre").replace("middle ", "")
    for row in ("top", "middle", "bottom")
    for column in ("left", "centre", "right")
)
LEARNED_TOKENS = 4  # They start as the words of _DOMAIN.
_DOMAIN = "an industrial photo of"
_NEAR_DUPLICATE = 0.97  # cosine of two descriptions' text features


def spoken(product: str) -> str:
    return " ".join(product.replace("_", " ").replace("-", " ").lower().split())[:60]


def prompts(product: str, descriptions: Sequence[str], position: int | None = None) -> list[str]:
    """The normal prompt, then an abnormal one for each description. `position` indexes POSITIONS."""
    place = "" if position is None else f" at the {POSITIONS[position]}"
    abnormal = [f"{_DOMAIN} a damaged {spoken(product)} with {description}{place}" for description in descriptions]
    return [f"{_DOMAIN} a flawless {spoken(product)}", *abnormal]


def plain_prompts(product: str) -> list[str]:
    """What CLIP-based methods used before FinePrompt."""
    return [f"a photo of a {state} {spoken(product)}" for state in ("normal", "damaged")]


def position_of(box_xyxy: Array) -> int:
    """The cell of the 3×3 grid that holds a box's centre. The box is in fractions of the image."""
    column, row = np.clip(3 * (box_xyxy[:2] + box_xyxy[2:]) / 2, 0, 2).astype(int)
    return int(3 * row + column)


def distinct(features: Array) -> list[int]:
    """Indices of the unit-length rows that are not nearly the same as an earlier one."""
    kept: list[int] = []
    for index, feature in enumerate(features):
        if not (features[kept] @ feature > _NEAR_DUPLICATE).any():
            kept.append(index)
    return kept
