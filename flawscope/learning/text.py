"""The frozen text tower of CLIP or SigLIP, with FinePrompt's learned tokens as a second input."""

from pathlib import Path
from typing import Any

import torch
import transformers
from tokenizers import Tokenizer
from torch import Tensor, nn
from torch.nn import functional

from flawscope.errors import EngineError
from flawscope.models.weights import clip_family, load_pretrained


class TextEncoder(nn.Module):
    def __init__(self, weights: Path) -> None:
        super().__init__()
        self.is_clip = clip_family(weights) == "clip"
        self.model: Any = load_pretrained(transformers.CLIPModel if self.is_clip else transformers.SiglipModel, weights)
        del self.model.vision_model
        self.tower = self.model.text_model
        self.projection = self.model.text_projection if self.is_clip else self.tower.head
        self.token_width, self.width = self.tower.config.hidden_size, self.projection.out_features
        self.tokenizer = read_tokenizer(weights)
        length = self.tower.config.max_position_embeddings
        self.tokenizer.no_padding()
        self.tokenizer.enable_truncation(length)
        self.tokenizer.enable_padding(length=length, pad_id=self.tokenizer.encode("").ids[-1])

    def forward(self, token_ids: Tensor, learned: Tensor) -> tuple[Tensor]:
        """[n, length] ids and [n, k, token_width] embeddings that are added to the first k words, to unit features."""
        length, start = token_ids.shape[1], int(self.is_clip)  # CLIP begins with a start token.
        learned = functional.pad(learned, (0, 0, start, length - start - learned.shape[1]))
        embeddings = self.tower.embeddings(input_ids=token_ids) + learned
        if self.is_clip:  # reads left to right, and is pooled at the end token, which is also the padding
            causal = torch.full((length, length), -1e4, device=learned.device).triu(1)[None, None]
            states = self.tower.encoder(inputs_embeds=embeddings, attention_mask=causal).last_hidden_state
            end = (token_ids == token_ids[:, -1:]).int().argmax(1)
            pooled = states.gather(1, end[:, None, None].expand(-1, 1, states.shape[2]))[:, 0]
        else:
            pooled = self.tower.encoder(inputs_embeds=embeddings).last_hidden_state[:, -1]
        return (functional.normalize(self.projection(self.tower.final_layer_norm(pooled)).float(), dim=-1),)

    def tokenize(self, texts: list[str]) -> Tensor:
        ids = [each.ids for each in self.tokenizer.encode_batch(texts)]
        return torch.tensor(ids, device=self.projection.weight.device)


def read_tokenizer(weights: Path) -> Tokenizer:
    if not (weights / "tokenizer.json").exists():
        raise EngineError(f"{weights} has no tokenizer.json. Save the model's fast tokenizer beside its weights.")
    return Tokenizer.from_file(str(weights / "tokenizer.json"))
