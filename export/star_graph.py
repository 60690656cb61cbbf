"""The star graph of a trained head."""

from pathlib import Path

import torch

from flawscope.learning.head import Head
from flawscope.models.networks import Network

from .graph import Exportable, Inputs


def prepare(network: Network, weights: Path) -> Exportable:
    head, rng = Head.load(weights), torch.Generator().manual_seed(0)
    assert head.star

    def example(regions: int, rows: int, columns: int) -> Inputs:
        shape = (head.card.stages, rows, columns, head.card.patch_width)
        nodes = (torch.randn(1, regions, *shape, generator=rng) for _ in range(2))
        cover = torch.rand(1, regions, rows, columns, generator=rng).round()
        return torch.randn(1, *shape, generator=rng), *nodes, cover

    return Exportable(head.star, [example(3, 9, 14), example(1, 24, 24)], ((2, 3), (1, 3, 4), (1, 3, 4), (1, 2, 3)))
