"""Prompts' features during training."""

from collections.abc import Sequence

import torch
from torch import Tensor

from flawscope.learning.fineprompt import PromptTokens
from flawscope.learning.text import TextEncoder
from flawscope.stages.fineprompt import LEARNED_TOKENS, spoken


class Prompter:
    def __init__(self, encoder: TextEncoder) -> None:
        self._encoder = encoder
        self._known: dict[str, Tensor] = {}

    def frozen(self, texts: Sequence[str]) -> Tensor:
        """With the learned tokens at their start. Each text is encoded once."""
        if new := [text for text in dict.fromkeys(texts) if text not in self._known]:
            # One at a time, so that a feature does not depend on what else a resumed run happened to ask for.
            for text in new:
                ids = self._encoder.tokenize([text])
                nothing = torch.zeros(1, LEARNED_TOKENS, self._encoder.token_width, device=ids.device)
                self._known[text] = self._encoder(ids, nothing)[0][0]
        return torch.stack([self._known[text] for text in texts])

    def learned(self, texts: Sequence[str], product: str, tokens: PromptTokens) -> Tensor:
        """A normal prompt and then abnormal ones, with a gradient that reaches the tokens."""
        pair = tokens(self.frozen([spoken(product)]))[0][0]
        return self._encoder(self._encoder.tokenize(list(texts)), pair[[0] + [1] * (len(texts) - 1)])[0]
