"""Equation 2 of DCS, equation 14 of the expert-guided paper, and our own losses for the verdict and the kind."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional

DCS_WEIGHTS, EXPERT_WEIGHTS = (1, 0, 0.2), (0.7, 0.3, 0.5)  # of cross-entropy, focal loss and Dice
_MARGIN, _HOTTEST, _BARRED = 8, 24, 30  # cells, cells, logits


def dice_loss(probabilities: Tensor, truth: Tensor) -> Tensor:
    """The mean over the images that have a defect; on the others Dice is degenerate."""
    overlap, total = (probabilities * truth).sum((1, 2)), (probabilities + truth).sum((1, 2))
    defective = truth.sum((1, 2)) > 0
    return ((1 - (2 * overlap + 1) / (total + 1)) * defective).sum() / defective.sum().clamp(min=1)


def segmentation_loss(logits: Tensor, truth: Tensor, weights: Sequence[float] = DCS_WEIGHTS) -> Tensor:
    """On [batch, height, width]. One logit is the difference of the papers' two."""
    cross_entropy = functional.binary_cross_entropy_with_logits(logits, truth, reduction="none")
    focal = (logits.sigmoid() - truth) ** 2 * cross_entropy
    return (
        weights[0] * cross_entropy.mean() + weights[1] * focal.mean() + weights[2] * dice_loss(logits.sigmoid(), truth)
    )


def verdict_loss(logits: Tensor, truth: Tensor) -> Tensor:
    """A verdict rests on an image's few hottest cells, which a mean over all cells hardly notices.

    This lowers the hottest away from any defect, and raises the hottest on one.
    """
    near = functional.max_pool2d(truth[:, None].ceil(), 2 * _MARGIN + 1, 1, _MARGIN)[:, 0]
    false_alarm = (logits - _BARRED * near).flatten(1).topk(_HOTTEST).values.mean(1)
    evidence = (logits - _BARRED * (truth < 0.3)).flatten(1).topk(_HOTTEST // 3).values.mean(1)
    defective = truth.amax((1, 2)) > 0.5
    return (functional.softplus(false_alarm) + functional.softplus(-evidence) * defective).mean()


def kind_loss(matches: Tensor, truth: Tensor, kinds: Tensor) -> Tensor:
    """Cross-entropy of the descriptions' matches, pooled over the defect. A kind of -1 is unknown."""
    weights = functional.adaptive_avg_pool2d(truth, (matches.shape[1], matches.shape[2]))[..., None]
    pooled = (matches * weights).sum((1, 2)) / weights.sum((1, 2)).clamp(min=1e-6)
    total = functional.cross_entropy(pooled, kinds, ignore_index=-1, reduction="sum")
    return total / torch.count_nonzero(kinds >= 0).clamp(min=1)
