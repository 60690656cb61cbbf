"""Star-graph attention fusion (equations 3 to 6 of the expert-guided paper), with weights of its own for each stage."""

import torch
from torch import Tensor, nn
from torch.nn import functional

_BARRED = 1e4


class _Stage(nn.Module):
    def __init__(self, width: int, inner: int) -> None:
        super().__init__()
        self.query, self.key = nn.Linear(width, inner), nn.Linear(width, inner)
        self.down, self.up = nn.Linear(width, inner), nn.Linear(inner, width)
        # Values start as the features themselves, so that the memory can use the result from the first step.
        nn.init.zeros_(self.up.weight)
        nn.init.zeros_(self.up.bias)

    def forward(self, centre: Tensor, regions: Tensor, anchors: Tensor, cover: Tensor) -> Tensor:
        keys, nodes = self.key(torch.cat([centre[:, None], anchors], 1)), torch.cat([centre[:, None], regions], 1)
        match = (self.query(centre)[:, None] * keys).sum(-1) * keys.shape[-1] ** -0.5
        present = torch.cat([torch.ones_like(cover[:, :1]), cover], 1)
        message = ((match - _BARRED * (1 - present)).softmax(1)[..., None] * nodes).sum(1)
        # The weights sum to one, so a linear map of the message is that of each value.
        return functional.layer_norm(centre + message + self.up(self.down(message)), centre.shape[-1:])


class StarGraph(nn.Module):
    """Each position of the whole image attends over itself and the regions that cover it."""

    def __init__(self, stages: int, width: int, inner: int) -> None:
        super().__init__()
        self.stages = nn.ModuleList(_Stage(width, inner) for _ in range(stages))

    def forward(self, stages: Tensor, regions: Tensor, anchors: Tensor, cover: Tensor) -> tuple[Tensor]:
        """`stages` is [batch, stages, rows, columns, width]. The others have an axis of regions after the batch.

        Queries come from the image, keys from the anchors, and values from the magnified regions.
        """
        fused = [fuse(stages[:, i], regions[:, :, i], anchors[:, :, i], cover) for i, fuse in enumerate(self.stages)]
        return (torch.stack(fused, 1),)
