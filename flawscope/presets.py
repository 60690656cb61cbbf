"""Presets: which networks a recipe uses, at what size."""

from collections.abc import Mapping

from pydantic import BaseModel, ConfigDict

from flawscope.errors import RecipeError
from flawscope.networks import Network


class Preset(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    name: str
    encoder: Network
    patch_px: int
    side_patches: int  # across a square image

    def networks(self) -> dict[str, Network]:
        """By role, which is what `--network ROLE=SOURCE` names."""
        return {role: value for role, value in self if isinstance(value, Network)}


PRESETS = {
    "fast": Preset(
        name="fast",
        encoder=Network(
            kind="dinov2_encoder",
            source="facebook/dinov2-small@ed25f3a31f01632728cabb09d1542f84ab7b0056",
            layers=(5, 7, 9),
        ),
        patch_px=14,
        side_patches=32,
    ),
}


def resolve(name: str, sources: Mapping[str, str]) -> Preset:
    """A preset with other weights for some of its roles."""
    if name not in PRESETS:
        raise RecipeError(f"There is no preset {name!r}. Choose one of: {', '.join(PRESETS)}.")
    networks = PRESETS[name].networks()
    if unknown := sources.keys() - networks.keys():
        raise RecipeError(f"Preset {name!r} has no network {min(unknown)!r}. Choose from: {', '.join(networks)}.")
    replaced = {role: networks[role].model_copy(update={"source": source}) for role, source in sources.items()}
    return PRESETS[name].model_copy(update=replaced)
