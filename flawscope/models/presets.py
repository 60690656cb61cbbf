"""Presets: which networks a recipe uses, at what size, and which stages are on."""

from collections.abc import Mapping
from importlib import resources
from typing import Literal

from pydantic import BaseModel, ConfigDict

from flawscope.errors import RecipeError
from flawscope.models.networks import Network

OFF = "none"  # as a source, switches a stage off
_OPTIONAL = ("head", "detector", "sam", "upscaler")
UPSCALER = Network(kind="sd_upscaler", source="stabilityai/stable-diffusion-x4-upscaler", steps=75)

Pixels = Literal["real", "bicubic", "unmagnified"]
OwnExpert = Literal["map", "memory", "head"]


class Zoom(BaseModel):
    """The second look, at the regions that an expert finds suspicious."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    expert: OwnExpert = "map"
    regions: int = 3  # at most
    sides: tuple[int, ...] = (8,)  # of a region, in patches
    seen_patches: int = 16  # across a magnified region
    pixels: Pixels = "real"
    forced: int = 192  # regions of the good images that are remembered


class Preset(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    name: str
    side_patches: int  # across a square image
    encoder: Network
    merges_background: bool = False  # The papers encode every patch.
    text: Network
    head: Network | None  # Its source is empty where the user must train one.
    detector: Network | None = None  # Without it, boxes come from the map.
    sam: Network | None  # Without it, outlines come from the map.
    sam_on_crops: bool = True  # otherwise on the whole image
    zoom: Zoom | None = None
    upscaler: Network | None = None  # Without it, a region with too few pixels is enlarged by bicubic interpolation.
    expert: Network | None = None  # the user's own, in place of `zoom.expert`
    fuses: bool = False  # whether the head has a star graph, and it is used
    zero_shot_share: float | None = None  # of a weighted sum of the two maps, which are otherwise multiplied
    views: int = 15  # of each good image, at most
    bank_size: int = 8192
    min_defect_px: float | None = None

    @property
    def star(self) -> Network | None:
        return self.head.as_kind("star_graph") if self.head and self.zoom and self.fuses else None

    @property
    def zoom_by_head(self) -> bool:
        return self.zoom is not None and self.zoom.expert == "head"

    def roles(self) -> dict[str, Network]:
        """The networks by what `--network ROLE=SOURCE` calls them."""
        return {role: value for role, value in self if isinstance(value, Network)}

    def inspecting(self) -> list[Network]:
        """The networks that an image may meet. The text networks run only when a recipe is calibrated."""
        decoder = self.sam.as_kind("sam_decoder") if self.sam else None
        zooming = (self.expert, self.upscaler, self.star) if self.zoom else ()
        return [each for each in (self.encoder, self.head, self.detector, *zooming, self.sam, decoder) if each]


def _shipped(name: str) -> Network:
    return Network(kind="adci_head", source=str(resources.files("flawscope") / "data" / f"{name}.safetensors"))


_CLIP = "openai/clip-vit-large-patch14-336"
_SIGLIP = Network(kind="text_encoder", source="google/siglip-base-patch16-224@7fd15f0689c79d79e38b1c2e2e2370a7bf2761ed")
_SAM_B = Network(kind="sam_encoder", source="facebook/sam-vit-base@70c1a07f894ebb5b307fd9eaaee97b9dfc16068f", side=224)
_FOLDED = "accurate"  # Stored recipes name it. It is `fast` now.
_DINOV2_B = Network(
    kind="dinov2_encoder", source="facebook/dinov2-base@f9e44c814b77203eaa57a6bdbbd535f21ede1415", layers=(4, 6, 8)
)
PRESETS = {
    "fast": Preset(
        name="fast",
        side_patches=32,
        encoder=Network(
            kind="dinov2_encoder",
            source="facebook/dinov2-small@ed25f3a31f01632728cabb09d1542f84ab7b0056",
            layers=(5, 7, 9),
        ),
        merges_background=True,
        text=_SIGLIP,
        head=_shipped("fast"),
        sam=_SAM_B,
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
    "expert-zoom": Preset(
        name="expert-zoom",
        side_patches=24,
        encoder=Network(kind="clip_encoder", source=_CLIP),
        text=Network(kind="text_encoder", source=_CLIP),
        head=Network(kind="adci_head", source=""),
        sam=None,
        zoom=Zoom(expert="head", sides=(3, 6, 12), seen_patches=24, forced=48),
        upscaler=UPSCALER,
        zero_shot_share=0.25,
    ),
}


def named(name: str) -> Preset:
    if name not in (*PRESETS, _FOLDED):
        raise RecipeError(f"There is no preset {name!r}. Choose one of: {', '.join(PRESETS)}.")
    return PRESETS["fast" if name == _FOLDED else name]


def resolve(name: str, sources: Mapping[str, str]) -> Preset:
    """A preset with other weights, or none, for some of its roles."""
    preset = named(name)
    if name == _FOLDED and sources.get("head", OFF) != OFF:  # A head that was trained for it fits only its encoder.
        preset = preset.model_copy(update={"encoder": _DINOV2_B})
    roles = preset.roles() | {"upscaler": UPSCALER, "expert": Network(kind="expert", source="")}
    replaced: dict[str, object] = {}
    for role, source in sources.items():
        if source == OFF and (role == "star" or (role in _OPTIONAL and role not in roles)):
            continue
        if role not in roles:
            raise RecipeError(f"Preset {name!r} has no network {role!r}. Choose from: {', '.join(roles)}.")
        if source == OFF and role not in _OPTIONAL:
            raise RecipeError(f"The {role} cannot be {OFF!r}. These can: {', '.join(_OPTIONAL)}.")
        replaced[role] = None if source == OFF else roles[role].model_copy(update={"source": source})
    if (replaced.get("upscaler") or replaced.get("expert")) and preset.zoom is None:
        replaced["zoom"] = Zoom()
    return preset.model_copy(update=replaced)
