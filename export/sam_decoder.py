"""SAM's prompt encoder and mask decoder. Points are in fractions of the window, so no image size enters the graph."""

from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from flawscope.models.networks import Network
from flawscope.stages.bppc import BOTTOM_RIGHT, NEGATIVE, POSITIVE, TOP_LEFT

from .graph import Exportable, Inputs
from .sam_checkpoint import load_sam


class SamDecoder(nn.Module):
    def __init__(self, sam: Any) -> None:
        super().__init__()
        self.place, self.decoder = sam.shared_image_embedding, sam.mask_decoder
        self.grid_places = nn.Parameter(sam.get_image_wide_positional_embeddings(), False)
        self.label_embeddings = nn.Parameter(torch.cat([each.weight for each in sam.prompt_encoder.point_embed]), False)
        self.no_mask = nn.Parameter(sam.prompt_encoder.no_mask_embed.weight.reshape(1, -1, 1, 1), False)

    def forward(self, embedding: Tensor, points: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
        """A box is its two corners among the points. Gives three masks' logits and their predicted IoU."""
        prompts = self.place(points[:, None]) + self.label_embeddings[labels][:, None]
        masks, ious = self.decoder(embedding, self.grid_places, prompts, self.no_mask, multimask_output=True)
        return masks[:, 0], ious[:, 0]


def prepare(network: Network, weights: Path) -> Exportable:
    sam, rng = load_sam(weights), torch.Generator().manual_seed(0)
    grid = network.side // sam.config.vision_config.patch_size
    sam.config.prompt_encoder_config.image_embedding_size = grid
    sam.prompt_encoder.image_embedding_size, sam.prompt_encoder.input_image_size = (grid, grid), network.side

    def example(count: int) -> Inputs:
        labels = torch.tensor([[POSITIVE, NEGATIVE] * count + [TOP_LEFT, BOTTOM_RIGHT]])
        embedding = 0.15 * torch.randn(1, sam.config.vision_config.output_channels, grid, grid, generator=rng)
        return embedding, torch.rand(*labels.shape, 2, generator=rng), labels

    def original(embedding: Tensor, points: Tensor, labels: Tensor) -> Inputs:
        pixels = points[:, None] * network.side - 0.5
        prompts = {"input_points": pixels[:, :, :-2], "input_boxes": pixels[:, :, -2:].flatten(2)}
        answer = sam(image_embeddings=embedding, input_labels=labels[:, None, :-2], **prompts)
        return answer.pred_masks[:, 0], answer.iou_scores[:, 0]

    return Exportable(SamDecoder(sam), [example(2), example(1)], ((), (1,), (1,)), original)
