"""Presets: which networks a recipe uses, at what size, and which stages are on."""

from collections.abc import Mapping
from importlib import resources

from pydantic import BaseModel, ConfigDict

from flawscope.errors import RecipeError
from flawscope.networks import Network

OFF = "none"  # as a source, switches a stage off
_OPTIONAL = ("head", "detector", "sam")


class Preset(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    name: str
    side_patches: int  # across a square image
    encoder: Network
    text: Network
    head: Network | None  # Its source is empty where the user must train one.
    detector: Network | None = None  # Without it, boxes come from the map.
    sam: Network | None  # Without it, outlines come from the map.
    sam_on_crops: bool = True  # otherwise on the whole image

    def roles(self) -> dict[str, Network]:
        """The networks by what `--network ROLE=SOURCE` calls them."""
        return {role: value for role, value in self if isinstance(value, Network)}

    def inspecting(self) -> list[Network]:
        """The networks that an image may meet. The text networks run only when a recipe is calibrated."""
        decoder = self.sam.as_kind("sam_decoder") if self.sam else None
        return [each for each in (self.encoder, self.head, self.detector, self.sam, decoder) if each]


_CLIP = "openai/clip-vit-large-patch14-336"
PRESETS = {
    "fast": Preset(
        name="fast",
        side_patches=32,
        encoder=Network(
            kind="dinov2_encoder",
            source="facebook/dinov2-small@ed25f3a31f01632728cabb09d1542f84ab7b0056",
            layers=(5, 7, 9),
        ),
        text=Network(
            kind="text_encoder", source="google/siglip-base-patch16-224@7fd15f0689c79d79e38b1c2e2e2370a7bf2761ed"
        ),
        head=Network(kind="adci_head", source=str(resources.files("flawscope") / "data" / "fast.safetensors")),
        sam=Network(
            kind="sam_encoder", source="facebook/sam-vit-base@70c1a07f894ebb5b307fd9eaaee97b9dfc16068f", side=224
        ),
    ),
    "dcs": Preset(
        name="dcs",
        side_patches=24,
        encoder=Network(kind="clip_encoder", source=_CLIP),
        text=Network(kind="text_encoder", source=_CLIP),
        head=Network(kind="adci_head", source=""),
        detector=Network(kind="grounding_dino", source="IDEA-Research/grounding-dino-tiny", side=800),
        sam=Network(kind="sam_encoder", source="facebook/sam-vit-huge", side=1024),
        sam_on_crops=False,
    ),
}


def resolve(name: str, sources: Mapping[str, str]) -> Preset:
    """A preset with other weights, or none, for some of its roles."""
    if name not in PRESETS:
        raise RecipeError(f"There is no preset {name!r}. Choose one of: {', '.join(PRESETS)}.")
    roles = PRESETS[name].roles()
    replaced: dict[str, Network | None] = {}
    for role, source in sources.items():
        if role not in roles:
            raise RecipeError(f"Preset {name!r} has no network {role!r}. Choose from: {', '.join(roles)}.")
        if source == OFF and role not in _OPTIONAL:
            raise RecipeError(f"The {role} cannot be {OFF!r}. These can: {', '.join(_OPTIONAL)}.")
        replaced[role] = None if source == OFF else roles[role].model_copy(update={"source": source})
    return PRESETS[name].model_copy(update=replaced)
