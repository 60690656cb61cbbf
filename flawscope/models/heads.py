"""A trained head's file: safetensors, with what it is and what it was trained on in its metadata."""

import shlex
from pathlib import Path

from pydantic import BaseModel, ConfigDict
from safetensors import SafetensorError, safe_open

from flawscope.errors import RecipeError
from flawscope.io import cache
from flawscope.models.presets import PRESETS, Preset

METADATA_KEY = "flawscope"


class HeadCard(BaseModel):
    model_config = ConfigDict(frozen=True)

    stages: int
    patch_width: int
    text_width: int
    token_width: int
    width: int = 64
    fineprompt: bool = True
    adci: bool = True
    star: bool = False
    # A head means nothing on the features of other networks.
    encoder_digest: str = ""
    text_digest: str = ""
    trained_on: str = ""


def read_card(path: Path) -> HeadCard:
    try:
        with safe_open(path, "numpy") as file:
            return HeadCard.model_validate_json((file.metadata() or {})[METADATA_KEY])
    except (OSError, SafetensorError, KeyError, ValueError):
        raise RecipeError(f"{path} is not a Flawscope head. Name a file that `flawscope train` wrote.") from None


def _backbones(preset: Preset) -> list[str]:
    """Without their commits, which are checked later, by digest."""
    sources = (preset.encoder.source, preset.text.source)
    return [source if Path(source).is_absolute() else source.partition("@")[0] for source in sources]


def is_shipped(preset: Preset) -> bool:
    """Whether Flawscope comes with a head for this preset's encoder and text networks."""
    original = PRESETS[preset.name]
    return bool(original.head and original.head.source) and _backbones(preset) == _backbones(original)


def latest_trained(preset: Preset) -> Path:
    """Where training leaves a copy of its head for enrolment to find."""
    return cache.root() / "trained" / f"{preset.name}-{cache.fingerprint(_backbones(preset))}.safetensors"


def untrained(preset: Preset) -> RecipeError:
    both = zip(("encoder", "text"), _backbones(preset), _backbones(PRESETS[preset.name]), strict=True)
    options = "".join(f" --network {shlex.quote(f'{role}={named}')}" for role, named, usual in both if named != usual)
    return RecipeError(
        f"Preset {preset.name!r} has no trained head for these networks, and needs one to work without good images. "
        f"Run `flawscope train --preset {preset.name}{options}`, or enroll good images."
    )
