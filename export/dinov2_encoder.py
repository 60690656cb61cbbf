"""DINOv2, cut after the last layer that is used, from uint8 pixels of any size to a grid of patch features."""

from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional
from transformers import Dinov2Model

from flawscope.errors import EngineError
from flawscope.networks import Network
from flawscope.weights import load_pretrained

from .graph import Exportable, sample_pixels

_MEAN, _STD = torch.tensor([0.485, 0.456, 0.406]), torch.tensor([0.229, 0.224, 0.225])
_MAX_PATCHES = 64  # along one side


class Dinov2Encoder(nn.Module):
    resizers: Tensor

    def __init__(self, model: Dinov2Model, layers: tuple[int, ...]) -> None:
        super().__init__()
        self.layers = layers
        self.embeddings, self.blocks = model.embeddings, model.encoder.layer[: max(layers)]
        # Bicubic resizing is linear, so a matrix for each size does it exactly, and runs on every runtime.
        side = model.config.image_size // model.config.patch_size
        resizers = torch.zeros(_MAX_PATCHES + 1, _MAX_PATCHES, side)
        for size in range(1, _MAX_PATCHES + 1):
            resizers[size, :size] = functional.interpolate(torch.eye(side)[None, None], (size, side), mode="bicubic")
        self.register_buffer("resizers", resizers)

    def forward(self, pixels: Tensor) -> tuple[Tensor]:
        patches = self.embeddings.patch_embeddings.projection(_normalised(pixels)).permute(0, 2, 3, 1)
        batch, rows, columns, width = patches.shape
        positions, side = self.embeddings.position_embeddings[0], self.resizers.shape[-1]
        down = (self.resizers[rows, :rows] @ positions[1:].reshape(side, -1)).reshape(rows, side, width)
        patches = patches + self.resizers[columns, :columns] @ down
        first = (self.embeddings.cls_token + positions[:1]).expand(batch, -1, -1)
        tokens = torch.cat([first, patches.reshape(batch, rows * columns, width)], 1)
        states = [tokens]
        for block in self.blocks:
            states.append(block(states[-1]))
        return _features(states, self.layers, rows, columns)


def _normalised(pixels: Tensor) -> Tensor:
    return ((pixels.float() - 255 * _MEAN) / (255 * _STD)).permute(0, 3, 1, 2)


def _features(states: list[Tensor], layers: tuple[int, ...], rows: int, columns: int) -> tuple[Tensor]:
    stages = [functional.layer_norm(states[layer][:, 1:], states[0].shape[-1:]) for layer in layers]
    return ((sum(stages[1:], stages[0]) / len(stages)).unflatten(1, (rows, columns)),)


def prepare(network: Network, weights: Path) -> Exportable:
    model = load_pretrained(Dinov2Model, weights)
    patch, depth = model.config.patch_size, model.config.num_hidden_layers
    if depth < max(network.layers):
        raise EngineError(f"{weights} has {depth} layers. Name a DINOv2 with at least {max(network.layers)}.")

    def original(pixels: Tensor) -> tuple[Tensor]:
        states = model(_normalised(pixels), output_hidden_states=True).hidden_states
        return _features(states, network.layers, pixels.shape[1] // patch, pixels.shape[2] // patch)

    examples = [(sample_pixels(2, 16 * patch, 20 * patch),), (sample_pixels(1, 32 * patch, 32 * patch),)]
    return Exportable(Dinov2Encoder(model, network.layers), examples, ((0, 1, 2),), original)
