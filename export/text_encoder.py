"""The text encoder of CLIP or SigLIP. FinePrompt's learned embeddings are an input."""

from pathlib import Path

import torch
from torch import Tensor
from torch.nn import functional

from flawscope.learning.text import TextEncoder
from flawscope.models.networks import Network
from flawscope.runtimes.graphs import GraphCard
from flawscope.stages.fineprompt import LEARNED_TOKENS, prompts

from .graph import Exportable, digest_of


def prepare(network: Network, weights: Path) -> Exportable:
    encoder = TextEncoder(weights)
    ids = encoder.tokenize(prompts("gear", ["a crack", "rust"]))
    learned = 0.02 * torch.randn(3, LEARNED_TOKENS, encoder.token_width, generator=torch.Generator().manual_seed(0))

    def original(token_ids: Tensor, added: Tensor) -> tuple[Tensor]:
        """transformers takes no embeddings here, so a hook adds them to the ones that it looks up."""

        def add(_: object, __: object, looked_up: Tensor) -> None:
            looked_up[:, int(encoder.is_clip) :][:, :LEARNED_TOKENS] += added

        with encoder.tower.embeddings.token_embedding.register_forward_hook(add):
            return (functional.normalize(encoder.model.get_text_features(token_ids).pooler_output, dim=-1),)

    card = GraphCard(digest=digest_of(encoder.tower), token_width=encoder.token_width)
    examples = [(ids, learned), (ids[:1], 0 * learned[:1])]
    return Exportable(encoder, examples, ((0,), (0,)), original, card, encoder.tokenizer)
