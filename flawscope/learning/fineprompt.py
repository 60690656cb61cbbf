"""FinePrompt's learned parts (equations 1 and 3 to 5 of DCS)."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from flawscope.stages.fineprompt import LEARNED_TOKENS

TEMPERATURE = 0.01  # At the paper's apparent 1, every description would weigh the same.


class PromptTokens(nn.Module):
    """Equation 1: V and W, from the frozen text feature of the product's name and a learned domain embedding."""

    def __init__(self, text_width: int, token_width: int, hidden: int = 16) -> None:
        super().__init__()
        self.domain = nn.Parameter(torch.zeros(hidden))
        self.condition = nn.Linear(text_width, hidden, bias=False)
        self.tokens = nn.Linear(hidden, 2 * LEARNED_TOKENS * token_width)
        # They are added to the embeddings of ordinary words, so training starts from a prompt that makes sense.
        nn.init.zeros_(self.tokens.weight)
        nn.init.zeros_(self.tokens.bias)

    def forward(self, product: Tensor) -> tuple[Tensor]:
        """[batch, text_width] to [batch, 2, LEARNED_TOKENS, token_width]: for normal prompts, then for abnormal."""
        return (self.tokens(torch.tanh(self.condition(product) + self.domain)).unflatten(1, (2, LEARNED_TOKENS, -1)),)


def adaptive_prompt(image: Tensor, abnormal: Tensor, temperature: float = TEMPERATURE) -> Tensor:
    """Equations 3 to 5: [batch, n, width] abnormal features, averaged by their match with [batch, width] images."""
    match = functional.normalize(abnormal, dim=-1) @ functional.normalize(image, dim=-1)[..., None]
    return ((match / temperature).softmax(1) * abnormal).sum(1)
