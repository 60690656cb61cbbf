"""ADCI, the adaptive dual-path cross-modal interaction of DCS (its equations 6 to 23).

Grids are [batch, width, rows, columns]. Text is [batch, 2, width]: the normal prompt, then the abnormal one.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional


def attention_pool(grid: Tensor, logits: Tensor, dim: int) -> Tensor:
    """Equations 7 to 9: a softmax-weighted sum along one axis, so that one odd patch can speak for its strip."""
    return (grid * logits.softmax(dim)).sum(dim)


def two_step_attention(positions: Tensor, keys: Tensor, values: Tensor) -> Tensor:
    """Equations 12 and 16. The text tokens attend over `positions` [batch, n, width], which then attend over them."""
    scale = positions.shape[-1] ** -0.5
    seen = (keys @ positions.mT * scale).softmax(-1) @ positions
    return (positions @ (keys + seen).mT * scale).softmax(-1) @ (values + seen)


def blend(strip: Tensor, scale: Tensor, gate: Tensor) -> Tensor:
    """Equation 19."""
    return gate * strip + (1 - gate) * scale


def weigh_stages(outputs: Tensor, quality: Tensor) -> Tensor:
    """Equation 23, over the last axis of `outputs`."""
    return (outputs * quality.softmax(0)).sum(-1)


def _conv3(inputs: int, outputs: int) -> nn.Conv2d:
    return nn.Conv2d(inputs, outputs, 3, padding=1)


class TextAttention(nn.Module):
    """Equation 11, then the attention, on [batch, width, n]."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.keys, self.values = nn.Linear(width, width), nn.Linear(width, width)

    def forward(self, positions: Tensor, text: Tensor) -> Tensor:
        return two_step_attention(positions.mT, self.keys(text), self.values(text)).mT


class Strip(nn.Module):
    """Rows or columns: pools along `dim`, and gives a grid of size 1 there."""

    def __init__(self, width: int, dim: int) -> None:
        super().__init__()
        self.dim = dim
        self.salience = nn.Conv2d(width, 1, 1)
        self.continuity = nn.Conv1d(width, width, 3, padding=1)
        self.attention = TextAttention(width)

    def forward(self, grid: Tensor, text: Tensor) -> Tensor:
        strips = self.continuity(attention_pool(grid, self.salience(grid), self.dim))
        return self.attention(strips, text).unsqueeze(self.dim)


class Scale(nn.Module):
    """Equations 14 to 16 for one pooling size, resized back to the grid."""

    def __init__(self, width: int, pool: int) -> None:
        super().__init__()
        self.pool = pool
        self.context = _conv3(width, width)
        self.attention = TextAttention(width)

    def forward(self, grid: Tensor, text: Tensor) -> Tensor:
        padded = functional.pad(grid, (self.pool // 2,) * 4, mode="replicate")  # so that no grid is too small to pool
        pooled = self.context(functional.avg_pool2d(padded, self.pool))
        attended = self.attention(pooled.flatten(2), text).reshape(pooled.shape)
        return functional.interpolate(attended, size=grid.shape[2:], mode="bilinear")


class Adci(nn.Module):
    """One encoder stage's projected patches and the text, to `outputs` channels for each patch."""

    def __init__(self, width: int, outputs: int) -> None:
        super().__init__()
        self.rows, self.columns, self.strips = Strip(width, 3), Strip(width, 2), _conv3(width, width)
        self.fine, self.coarse, self.scales = Scale(width, 3), Scale(width, 9), _conv3(width, width)
        self.gate = nn.Sequential(nn.Linear(width, width), nn.ReLU(), nn.Linear(width, 1), nn.Sigmoid())
        self.original, self.merge = _conv3(width, width), _conv3(2 * width, width)
        self.segment = nn.Sequential(nn.Conv2d(width, 2 * width, 1), nn.ReLU(), nn.Conv2d(2 * width, outputs, 1))
        nn.init.zeros_(self.strips.weight)
        nn.init.zeros_(self.scales.weight)

    def forward(self, grid: Tensor, text: Tensor) -> Tensor:
        # Resizing a strip to the grid only repeats it, which is what broadcasting does (equation 13).
        strip = self._sometimes(self.strips(self.rows(grid, text) + self.columns(grid, text)))
        scale = self._sometimes(self.scales(self.fine(grid, text) + self.coarse(grid, text)))
        fused = blend(strip, scale, self.gate(grid.mean((2, 3)))[..., None, None])
        merged = self.merge(torch.cat([self.original(grid), fused], 1))
        return self.segment(torch.relu(merged + grid))

    def _sometimes(self, path: Tensor) -> Tensor:
        """Both paths see the whole image, and would learn the training products' layouts if always there."""
        return path * functional.dropout(path.new_ones(path.shape[0], 1, 1, 1), 0.5) if self.training else path
