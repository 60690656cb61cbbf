"""SAM's image encoder, for a square of `network.side` px. At 224 it is one attention window, and 20 times cheaper."""

from pathlib import Path
from typing import Any

from torch import Tensor, nn
from torch.nn import functional

from flawscope.models.networks import Network

from .graph import Exportable, normalised, sample_pixels
from .sam_checkpoint import load_sam


class SamEncoder(nn.Module):
    def __init__(self, encoder: Any, side: int) -> None:
        super().__init__()
        self.encoder = encoder
        grid = side // encoder.config.patch_size
        if side != encoder.config.image_size:
            positions = functional.interpolate(encoder.pos_embed.permute(0, 3, 1, 2), (grid, grid), mode="bicubic")
            encoder.pos_embed = nn.Parameter(positions.permute(0, 2, 3, 1).contiguous(), False)
            encoder.patch_embed.image_size = (side, side)

    def forward(self, pixels: Tensor) -> tuple[Tensor]:
        return (self.encoder(normalised(pixels)).last_hidden_state,)


def prepare(network: Network, weights: Path) -> Exportable:
    module = SamEncoder(load_sam(weights).vision_encoder, network.side)
    # A whole image is never batched, and checking two would double an export that already takes minutes.
    return Exportable(module, [(sample_pixels(1, network.side, network.side),)], ((),))
