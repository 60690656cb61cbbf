"""A trained head: FinePrompt's adaptive weights, ADCI for each stage, and the stages' weights."""

from pathlib import Path

import torch
from torch.nn import functional

from flawscope.learning.head import Head
from flawscope.models.networks import Network

from .graph import Exportable, Inputs


def prepare(network: Network, weights: Path) -> Exportable:
    head, rng = Head.load(weights), torch.Generator().manual_seed(0)

    def example(batch: int, rows: int, columns: int, prompts: int) -> Inputs:
        stages = torch.randn(batch, head.card.stages, rows, columns, head.card.patch_width, generator=rng)
        return stages, functional.normalize(torch.randn(batch, prompts, head.card.text_width, generator=rng), dim=-1)

    return Exportable(head, [example(2, 25, 38, 7), example(1, 32, 32, 13), example(1, 2, 64, 3)], ((0, 2, 3), (0, 1)))
