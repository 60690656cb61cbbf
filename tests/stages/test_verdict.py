import numpy as np
import pytest

from flawscope.stages import verdict


def test_more_tiles_do_not_dilute_a_small_defect():
    small, large = np.full((32, 32), 0.1), np.full((32, 3200), 0.1)
    small[:8, 3:7] = large[:8, 3:7] = (0.6, 0.8, 1, 1.2)
    assert verdict.image_score(small) == pytest.approx(0.9) == verdict.image_score(large)


@pytest.mark.parametrize(
    ("score", "expected"), [(0.79, "pass"), (0.8, "review"), (0.999, "review"), (1, "reject"), (np.nan, "reject")]
)
def test_each_verdict_starts_at_its_threshold(score, expected):
    assert verdict.decide(score) == expected


def test_every_check_fails_from_its_own_level_and_the_reasons_come_worst_first():
    thresholds = verdict.Thresholds({"surface": 2, "colour": 5, "position": 3}, gross=("colour", "position"))
    scores = thresholds.scores({"surface": 2.5, "colour": 20, "position": 1.5})
    assert scores == pytest.approx({"surface": 1, "colour": 3.2, "position": 0.2})
    assert verdict.reasons(scores) == ("colour", "surface")
    assert verdict.reasons(thresholds.scores({"surface": 1.99, "colour": 5.01, "position": np.nan})) != ("colour",)
