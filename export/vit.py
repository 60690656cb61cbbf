"""A vision transformer, cut after the last layer that is used: from uint8 pixels of any size to chosen patches."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from flawscope.errors import EngineError
from flawscope.models.networks import Network
from flawscope.runtimes.graphs import GraphCard

from .graph import Exportable, Inputs, digest_of, sample_pixels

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
    gains: Tensor
    offsets: Tensor
    kernels: Tensor

    def __init__(self, parts: Parts, layers: tuple[int, ...]) -> None:
        super().__init__()
        self.layers, patch = layers, parts.patches.stride[0]
        black, white = (parts.normalise(torch.full((1, 1, 1, 3), x)).flatten().repeat(patch**2) for x in (0, 255))
        self.register_buffer("gains", (white - black) / 255)
        self.register_buffer("offsets", black)
        self.register_buffer("kernels", parts.patches.weight.detach().permute(0, 2, 3, 1).flatten(1))
        self.patches, self.entry, self.blocks = parts.patches, parts.entry, parts.blocks[: max(layers)]
        side = math.isqrt(len(parts.positions))
        self.positions = nn.Parameter(parts.positions.reshape(side, -1), False)
        self.first_tokens = nn.Parameter(parts.first_tokens, False)
        # Bicubic resizing is linear, so a matrix for each size does it exactly, and runs on every runtime.
        resizers = torch.zeros(_MAX_PATCHES + 1, _MAX_PATCHES, side)
        for size in range(1, _MAX_PATCHES + 1):
            resizers[size, :size] = functional.interpolate(torch.eye(side)[None, None], (size, side), mode="bicubic")
        self.register_buffer("resizers", resizers)

    def forward(self, pixels: Tensor, kept: Tensor) -> tuple[Tensor]:
        """`kept` numbers the patches that are encoded, row by row."""
        batch, patch = pixels.shape[0], self.patches.stride[0]
        rows, columns = pixels.shape[1] // patch, pixels.shape[2] // patch
        floats = pixels.float()  # TensorRT can do nothing else with uint8.
        squares = floats.reshape(-1, patch, columns, patch * 3).transpose(1, 2).reshape(-1, patch * patch * 3)
        # Cutting patches and then multiplying is the convolution, without its work on the patches that are skipped.
        chosen = squares.index_select(0, (kept + torch.arange(batch)[:, None] * (rows * columns)).flatten())
        shades = chosen.reshape(batch, -1, patch * patch * 3) * self.gains + self.offsets
        tokens = functional.linear(shades, self.kernels, self.patches.bias)
        side = self.resizers.shape[-1]
        down = (self.resizers[rows, :rows] @ self.positions).reshape(rows, side, -1)
        tokens = tokens + functional.embedding(kept, (self.resizers[columns, :columns] @ down).flatten(0, 1))
        if len(self.first_tokens):
            tokens = torch.cat([self.first_tokens.expand(batch, -1, -1), tokens], 1)
        states = [self.entry(tokens)]
        for block in self.blocks:
            states.append(block(states[-1], None))
        return self.stages(states)

    def stages(self, states: Sequence[Tensor]) -> tuple[Tensor]:
        first, width = len(self.first_tokens), states[0].shape[-1:]
        normed = [functional.layer_norm(states[layer][:, first:], width) for layer in self.layers]
        return (torch.stack(normed, 1),)


def exportable(parts: Parts, network: Network) -> Exportable:
    depth, patch = len(parts.blocks), parts.patches.stride[0]
    layers = network.layers or tuple(math.ceil(depth * quarter / 4) for quarter in (1, 2, 3, 4))
    if depth < max(layers):
        raise EngineError(f"{network.source} has {depth} layers. Name an encoder with at least {max(layers)}.")
    module = Vit(parts, layers)

    def original(pixels: Tensor, kept: Tensor) -> tuple[Tensor]:
        (stages,) = module.stages(parts.hidden_states(parts.normalise(pixels)))
        return (stages[:, :, kept[0]],)

    def example(batch: int, rows: int, columns: int) -> Inputs:
        """The original can skip nothing. All patches in another order show that each keeps its position."""
        backwards = torch.arange(rows * columns).flip(0).repeat(batch, 1)
        return sample_pixels(batch, rows * patch, columns * patch), backwards

    card = GraphCard(digest=digest_of(module), patch_px=patch)
    return Exportable(module, [example(2, 16, 20), example(1, 24, 24)], ((0, 1, 2), (0, 1)), original, card)
