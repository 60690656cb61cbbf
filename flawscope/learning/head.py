"""The zero-shot head: from an encoder's stages and the prompts' features to a map, and to each defect's kind."""

from pathlib import Path

import torch
from safetensors import torch as safetensors
from torch import Tensor, nn
from torch.nn import functional

from flawscope.io.atomic import replacing
from flawscope.learning.adci import Adci, weigh_stages
from flawscope.learning.fineprompt import PromptTokens, adaptive_prompt
from flawscope.learning.star import StarGraph
from flawscope.models.heads import METADATA_KEY, HeadCard, read_card
from flawscope.stages.fusion import MAP_SCALE

_PRIOR_LOGIT = -4  # Few pixels are defective.


class Head(nn.Module):
    def __init__(self, card: HeadCard) -> None:
        super().__init__()
        self.card = card
        self.tokens = PromptTokens(card.text_width, card.token_width)
        self.patch_projections = nn.ModuleList(nn.Linear(card.patch_width, card.width) for _ in range(card.stages))
        self.text_projection = nn.Linear(card.text_width, card.width)
        self.global_projection = nn.Linear(card.width, card.text_width)
        self.interactions = nn.ModuleList(Adci(card.width, MAP_SCALE**2) for _ in range(card.stages * card.adci))
        self.quality = nn.Parameter(torch.zeros(card.stages))
        self.kind_of_patch = nn.Sequential(nn.Linear(card.patch_width, card.width), nn.ReLU())
        self.kind_of_text = nn.Linear(card.text_width, card.width, bias=False)
        self.star = StarGraph(card.stages, card.patch_width, card.width) if card.star else None

    def forward(self, stages: Tensor, text: Tensor) -> tuple[Tensor, Tensor]:
        """From [batch, stages, rows, columns, width] and [batch, 1 + n, text_width], the normal prompt first.

        Gives the logit of a defect, [batch, MAP_SCALE * rows, MAP_SCALE * columns], and how well each of the n
        descriptions matches each patch, [batch, rows, columns, n].
        """
        grids = [
            functional.gelu(project(stages[:, i])).permute(0, 3, 1, 2)
            for i, project in enumerate(self.patch_projections)
        ]
        normal, abnormal = text[:, 0], text[:, 1:]
        weighted = adaptive_prompt(self.global_projection(grids[-1].mean((2, 3))), abnormal)
        unit_variance = self.card.text_width**0.5
        pair = self.text_projection(torch.stack([normal, weighted], 1) * unit_variance)
        if self.card.adci:
            outputs = [interact(grid, pair) for interact, grid in zip(self.interactions, grids, strict=True)]
            logits = functional.pixel_shuffle(weigh_stages(torch.stack(outputs, -1), self.quality), MAP_SCALE)
        else:
            outputs = [_similarity(grid, pair) for grid in grids]
            coarse = weigh_stages(torch.stack(outputs, -1), self.quality)
            logits = functional.interpolate(coarse, scale_factor=MAP_SCALE, mode="bilinear")
        # The prompts share most of their words, so only what sets one apart says anything of the kind.
        kinds = self.kind_of_text((abnormal - abnormal.mean(1, keepdim=True)) * unit_variance)
        return logits[:, 0] + _PRIOR_LOGIT, self.kind_of_patch(stages.mean(1)) @ kinds.mT[:, None]

    def save(self, path: Path) -> None:
        tensors = {name: value.detach().cpu().contiguous() for name, value in self.state_dict().items()}
        with replacing(path) as partial:
            partial.write_bytes(safetensors.save(tensors, {METADATA_KEY: self.card.model_dump_json()}))

    @classmethod
    def load(cls, path: Path) -> "Head":
        head = cls(read_card(path))
        head.load_state_dict(safetensors.load_file(path))
        return head.eval()


def _similarity(grid: Tensor, pair: Tensor) -> Tensor:
    """What stands in for ADCI when it is off: how much more each patch is like the abnormal text than the normal."""
    normal, abnormal = functional.normalize(pair, dim=-1).unbind(1)
    return 10 * (functional.normalize(grid, dim=1) * (abnormal - normal)[..., None, None]).sum(1, keepdim=True)
