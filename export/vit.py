"""A vision transformer, cut after the last layer that is used: from uint8 pixels of any size to grids of patches."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from flawscope.errors import EngineError
from flawscope.networks import Network
from flawscope.runtimes.graphs import GraphCard

from .graph import Exportable, digest_of, sample_pixels

_MAX_PATCHES = 64  # along one side


@dataclass(frozen=True)
class Parts:
    """The pieces in which DINOv2, CLIP and SigLIP differ."""

    normalise: Callable[[Tensor], Tensor]
    patches: nn.Conv2d
    positions: Tensor  # [patches, width], for a square
    first_tokens: Tensor  # [1 or 0, width]: the class token, with its position
    entry: nn.Module
    blocks: nn.ModuleList
    hidden_states: Callable[[Tensor], Sequence[Tensor]]  # by the untouched model, from normalised pixels


class Vit(nn.Module):
    resizers: Tensor

    def __init__(self, parts: Parts, layers: tuple[int, ...]) -> None:
        super().__init__()
        self.normalise, self.layers = parts.normalise, layers
        self.patches, self.entry, self.blocks = parts.patches, parts.entry, parts.blocks[: max(layers)]
        side = math.isqrt(len(parts.positions))
        self.positions = nn.Parameter(parts.positions.reshape(side, -1), False)
        self.first_tokens = nn.Parameter(parts.first_tokens, False)
        # Bicubic resizing is linear, so a matrix for each size does it exactly, and runs on every runtime.
        resizers = torch.zeros(_MAX_PATCHES + 1, _MAX_PATCHES, side)
        for size in range(1, _MAX_PATCHES + 1):
            resizers[size, :size] = functional.interpolate(torch.eye(side)[None, None], (size, side), mode="bicubic")
        self.register_buffer("resizers", resizers)

    def forward(self, pixels: Tensor) -> tuple[Tensor]:
        patches = self.patches(self.normalise(pixels)).permute(0, 2, 3, 1)
        batch, rows, columns, width = patches.shape
        side = self.resizers.shape[-1]
        down = (self.resizers[rows, :rows] @ self.positions).reshape(rows, side, width)
        tokens = (patches + self.resizers[columns, :columns] @ down).reshape(batch, rows * columns, width)
        if len(self.first_tokens):
            tokens = torch.cat([self.first_tokens.expand(batch, -1, -1), tokens], 1)
        states = [self.entry(tokens)]
        for block in self.blocks:
            states.append(block(states[-1], None))
        return self.stages(states, rows, columns)

    def stages(self, states: Sequence[Tensor], rows: int, columns: int) -> tuple[Tensor]:
        first, width = len(self.first_tokens), states[0].shape[-1:]
        normed = [functional.layer_norm(states[layer][:, first:], width) for layer in self.layers]
        return (torch.stack(normed, 1).unflatten(2, (rows, columns)),)


def exportable(parts: Parts, network: Network) -> Exportable:
    depth, patch = len(parts.blocks), parts.patches.stride[0]
    layers = network.layers or tuple(math.ceil(depth * quarter / 4) for quarter in (1, 2, 3, 4))
    if depth < max(layers):
        raise EngineError(f"{network.source} has {depth} layers. Name an encoder with at least {max(layers)}.")
    module = Vit(parts, layers)

    def original(pixels: Tensor) -> tuple[Tensor]:
        states = parts.hidden_states(parts.normalise(pixels))
        return module.stages(states, pixels.shape[1] // patch, pixels.shape[2] // patch)

    examples = [(sample_pixels(2, 16 * patch, 20 * patch),), (sample_pixels(1, 24 * patch, 24 * patch),)]
    return Exportable(module, examples, ((0, 1, 2),), original, GraphCard(digest=digest_of(module), patch_px=patch))
