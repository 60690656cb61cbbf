"""The part of a trained head that makes FinePrompt's conditional tokens."""

from pathlib import Path

import torch

from flawscope.learning.head import Head
from flawscope.models.networks import Network

from .graph import Exportable


def prepare(network: Network, weights: Path) -> Exportable:
    head = Head.load(weights)
    products = torch.eye(2, head.card.text_width)
    return Exportable(head.tokens, [(products,), (products[:1],)], ((0,),))
