"""Grounding DINO at a fixed size: from pixels and a caption's token ids to boxes and their confidences."""

from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import torch
from tokenizers import Tokenizer
from torch import Tensor, nn
from torch.nn import functional
from transformers.models.grounding_dino import modeling_grounding_dino as modeling

from flawscope.arrays import Array
from flawscope.models.networks import Network

from .graph import Exportable, normalised, sample_pixels
from .grounding_dino_checkpoint import load_grounding_dino

_PAD = 0


def phrase_masks(input_ids: Tensor, special_tokens: Tensor) -> tuple[Tensor, Tensor]:
    """Which tokens see each other, and each one's place in its phrase, in operators that ONNX has."""
    length = input_ids.shape[1]
    places = torch.arange(length)
    special = (input_ids[..., None] == special_tokens).any(-1)[:, None]
    ahead = places >= places[:, None]
    following = torch.where(special & ahead, places, length).amin(-1)
    previous = torch.where(special & ~ahead, places, -1).amax(-1)
    in_phrase = (following > 0) & (following < length - 1)
    together = (following[:, :, None] == following[:, None]) & in_phrase[:, None]
    return together | (places == places[:, None]), torch.where(in_phrase, places - previous - 1, 0)


class GroundingDino(nn.Module):
    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, pixels: Tensor, token_ids: Tensor) -> tuple[Tensor, Tensor]:
        sample = functional.grid_sample  # Its grid reaches it as float64 in a trace, which runtimes lack.
        with (
            mock.patch.object(modeling, "generate_masks_with_special_tokens_and_transfer_map", phrase_masks),
            mock.patch.object(functional, "grid_sample", lambda x, grid, **how: sample(x, grid.float(), **how)),
        ):
            return self.unpatched(pixels, token_ids)

    def unpatched(self, pixels: Tensor, token_ids: Tensor) -> tuple[Tensor, Tensor]:
        """Boxes are left, top, right, bottom, in fractions of the image."""
        found = self.model(normalised(pixels), token_ids, attention_mask=(token_ids != _PAD).long())
        centre, size = found.pred_boxes.float().split(2, -1)
        return torch.cat([centre - size / 2, centre + size / 2], -1), found.logits.amax(-1).sigmoid()


def _median_error(found: Array, expected: Array) -> float:
    """Rounding may swap two proposals that nearly tie, and then those few boxes differ wholly."""
    return float(np.median(np.abs(found - expected)) / (np.median(np.abs(expected)) + 1e-12))


def prepare(network: Network, weights: Path) -> Exportable:
    model, tokenizer_file = load_grounding_dino(weights)
    tokenizer = Tokenizer.from_file(str(tokenizer_file))
    tokenizer.enable_truncation(model.config.max_text_len - 1)  # The last place must not hold the end token.
    tokenizer.enable_padding(length=model.config.max_text_len, pad_id=_PAD)
    pixels = sample_pixels(2, network.side, network.side)
    captions = tokenizer.encode_batch(["a crack. a chipped edge.", "rust. a small hole. faulty print."])
    examples = [(pixels[i : i + 1], torch.tensor([caption.ids])) for i, caption in enumerate(captions)]
    module = GroundingDino(model)
    return Exportable(module, examples, ((), ()), module.unpatched, tokenizer=tokenizer, error=_median_error)
