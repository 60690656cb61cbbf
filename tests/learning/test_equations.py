"""Equations 1 to 23 of DCS, worked by hand."""

from math import log

import pytest
import torch
from torch import nn
from torch.testing import assert_close

from flawscope.learning import adci, losses
from flawscope.learning.fineprompt import PromptTokens, adaptive_prompt
from flawscope.learning.head import Head
from flawscope.models.heads import HeadCard


def tensor(*values):
    return torch.tensor(values, dtype=torch.float32)


def passing(layer, gain=1.0):
    """Make a layer of one channel pass its (summed) input through, times `gain`."""
    nn.init.zeros_(layer.bias)
    nn.init.zeros_(layer.weight)
    with torch.no_grad():
        layer.weight[(slice(None), slice(None), *(size // 2 for size in layer.weight.shape[2:]))] = gain
    return layer


class Keep(nn.Module):
    def forward(self, positions, text):
        return positions


class Constant(nn.Module):
    def __init__(self, value):
        super().__init__()
        self.value = value

    def forward(self, grid, text):
        return torch.full_like(grid, self.value)


def test_1_tokens_start_neutral_then_follow_the_product_and_the_domain_and_differ_for_v_and_w():
    tokens = PromptTokens(text_width=1, token_width=1, hidden=1)
    assert not tokens(tensor([1]))[0].any()
    with torch.no_grad():
        tokens.condition.weight.fill_(log(2))
        tokens.domain.fill_(log(2))
        tokens.tokens.weight.copy_(tensor(*[[1]] * 4, *[[-1]] * 4))
    v, w = tokens(tensor([0], [1]))[0][:, :, 0, 0].T
    assert_close(v, tensor(3 / 5, 15 / 17))  # tanh(log 2) and tanh(log 4)
    assert_close(w, -v)


def test_2_the_loss_is_cross_entropy_and_weighted_dice():
    logits, truth = torch.zeros(1, 2, 2), tensor([[1, 0], [0, 0]])
    dice = 1 - (2 * 0.5 + 1) / (2 + 1 + 1)
    assert losses.segmentation_loss(logits, truth).item() == pytest.approx(log(2) + 0.2 * dice)
    assert losses.segmentation_loss(logits, 0 * truth).item() == pytest.approx(log(2))


def test_the_verdict_loss_sees_only_the_hottest_cells_on_a_defect_and_far_from_it():
    logits, truth = torch.full((1, 40, 40), -20.0), torch.zeros(1, 40, 40)
    truth[0, :6, :6] = 1
    logits[0, :2, :4], logits[0, 8:12, :8], logits[0, 30:34, :6] = 0, 9, log(3)  # on it, beside it, and far away
    assert losses.verdict_loss(logits, truth).item() == pytest.approx(log(2) + log(4))


def test_the_kind_is_judged_on_the_defects_patches_alone():
    matches = tensor([[[log(3), 0], [0, 99]]], [[[0, 0], [0, 0]]])
    truth = tensor([[1, 0]], [[0, 0]])
    assert losses.kind_loss(matches, truth, torch.tensor([0, -1])).item() == pytest.approx(-log(3 / 4))


def test_3_to_5_descriptions_are_weighted_by_the_softmax_of_their_cosine_with_the_image():
    image, abnormal = tensor([5, 0]), tensor([[2, 0], [0, 4]])  # cosines 1 and 0
    assert_close(adaptive_prompt(image, abnormal, temperature=1 / log(3)), tensor([0.75 * 2, 0.25 * 4]))
    assert_close(adaptive_prompt(image, abnormal), tensor([2, 0]))


def test_6_patches_and_text_are_projected_into_one_space():
    head = Head(HeadCard(stages=1, patch_width=1, text_width=2, token_width=1, width=2, adci=False))
    with torch.no_grad():
        head.patch_projections[0].weight.copy_(tensor([30], [40]))
        head.text_projection.weight.copy_(torch.eye(2))
        for layer in (head.patch_projections[0], head.text_projection):
            layer.bias.zero_()
    # The patch becomes (30, 40), whose cosine is 0.6 with the normal text and 0.8 with the abnormal. The prior is -4.
    logits, _ = head(torch.ones(1, 1, 1, 1, 1), torch.eye(2)[None])
    assert_close(logits, torch.full((1, 4, 4), 10 * (0.8 - 0.6) - 4))


def test_7_to_9_a_strip_is_pooled_by_the_softmax_of_its_salience():
    grid, logits = tensor([[[4, 8], [0, 12]]]), tensor([[[log(3), 0], [0, 0]]])
    assert_close(adci.attention_pool(grid, logits, 3), tensor([[5, 6]]))
    assert_close(adci.attention_pool(grid, logits, 2), tensor([[3, 10]]))


def test_10_neighbouring_strips_are_convolved():
    strip = adci.Strip(1, dim=3)
    passing(strip.salience, 0)
    nn.init.ones_(passing(strip.continuity).weight)
    strip.attention = Keep()
    assert_close(strip(tensor([[[0, 2], [2, 2], [4, 4]]]), None), tensor([[[3], [7], [6]]]))


def test_11_12_and_16_text_attends_over_positions_and_then_positions_over_text():
    attention = adci.TextAttention(1)
    passing(attention.keys)
    passing(attention.values, 2)
    # Key 0 sees both positions alike: 0.5. Key log 3 weighs them 1 to 3: 0.75.
    keys, values = (0.5, log(3) + 0.75), (0.5, 2 * log(3) + 0.75)
    second = 1 / (1 + torch.e ** (keys[0] - keys[1]))  # position 1's weight on the second token; position 0's is a half
    expected = tensor([[sum(values) / 2, (1 - second) * values[0] + second * values[1]]])
    assert_close(attention(tensor([[0, 1]]), tensor([[0], [log(3)]])), expected)


def test_14_15_and_17_a_scale_is_pooled_then_resized_to_the_grid():
    scale = adci.Scale(1, pool=3)
    passing(scale.context)
    scale.attention = Keep()
    # With its edges repeated, 0 3 6 9 pools to 1 and 8.
    assert_close(scale(tensor([[[0, 3, 6, 9]]]), None), tensor([[[1, 2.75, 6.25, 8]]]))


def test_13_and_17_to_22_the_paths_are_summed_gated_merged_and_added_to_the_patches():
    module = adci.Adci(1, outputs=1).eval()
    module.rows, module.columns, module.fine, module.coarse = map(Constant, (1, 3, 10, 30))
    for layer in (module.strips, module.scales, module.original, module.merge, module.gate[0], module.segment[0]):
        passing(layer)
    passing(module.gate[2], log(3) / 7)
    passing(module.segment[2], 0.5)
    # The mean patch is 7, so the gate is 0.75, and the paths fuse to 0.75 * 4 + 0.25 * 40 = 13.
    assert_close(module(tensor([[[24, -10]]]), None), tensor([[[24 + 13 + 24, 0]]]))


def test_23_stages_are_weighted_by_the_softmax_of_their_quality():
    assert_close(adci.weigh_stages(tensor([4, 8]), tensor(log(3), 0)), tensor(5))


def test_a_position_attends_over_the_centre_and_only_the_regions_that_cover_it():
    from flawscope.learning.star import StarGraph

    torch.manual_seed(0)
    star, centre, (regions, anchors) = StarGraph(1, 6, 4), torch.randn(1, 1, 1, 2, 6), torch.randn(2, 1, 2, 1, 1, 2, 6)
    cover = torch.tensor([[[[1.0, 0]], [[0, 0]]]])
    (fused,), stage = star(centre, regions, anchors, cover), star.stages[0]
    own, magnified, anchor = centre[0, 0, 0, 0], regions[0, 0, 0, 0, 0], anchors[0, 0, 0, 0, 0]
    weights = (stage.key(torch.stack([own, anchor])) @ stage.query(own) / 2).softmax(0)
    expected = torch.stack([own + weights[0] * own + weights[1] * magnified, 2 * centre[0, 0, 0, 1]])
    torch.testing.assert_close(fused[0, 0, 0], torch.nn.functional.layer_norm(expected, (6,)))


def test_the_expert_guided_loss_by_hand():
    from flawscope.learning.losses import EXPERT_WEIGHTS, segmentation_loss

    logits, truth = torch.tensor([[[0.0, 0.0]]]), torch.tensor([[[1.0, 0.0]]])
    cross_entropy, dice = 0.693147, 1 - (2 * 0.5 + 1) / (2 + 1)
    expected = 0.7 * cross_entropy + 0.3 * 0.25 * cross_entropy + 0.5 * dice
    assert segmentation_loss(logits, truth, EXPERT_WEIGHTS).item() == pytest.approx(expected, abs=1e-5)
