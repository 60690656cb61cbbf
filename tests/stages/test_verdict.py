import numpy as np
import pytest

from flawscope.stages import verdict


def test_more_tiles_do_not_dilute_a_small_defect():
    small, large = np.full((32, 32), 0.1), np.full((32, 3200), 0.1)
    small[:8, 3:6] = large[:8, 3:6] = (0.6, 0.9, 1.2)
    assert verdict.image_score(small) == pytest.approx(0.9) == verdict.image_score(large)


@pytest.mark.parametrize(
    ("score", "expected"), [(0.79, "pass"), (0.8, "review"), (0.999, "review"), (1, "reject"), (np.nan, "reject")]
)
def test_each_verdict_starts_at_its_threshold(score, expected):
    assert verdict.decide(score, verdict.Thresholds(reject=3, review=0.8, source="")) == expected


@pytest.mark.parametrize("parts", [4, 16, 200])
@pytest.mark.parametrize("rate", [0.02, 0.1])
def test_the_next_good_part_fails_at_about_the_rate_asked_for(parts, rate):
    rng = np.random.default_rng(0)
    failures = []
    for spread in rng.uniform(0.1, 0.3, 600):
        level = verdict.bound(rng.lognormal(-1, spread, parts), rate)
        failures.append(np.mean(rng.lognormal(-1, spread, 200) >= level))
    assert 0.5 * rate < np.mean(failures) < 1.5 * rate


def test_the_gate_never_lies_above_the_review_threshold():
    assert verdict.levels(gate=1, review=2, zoom_gain=1, source="").gate == pytest.approx(0.4)
    assert verdict.levels(gate=3, review=2, zoom_gain=1, source="").gate == pytest.approx(0.8)


def test_thresholds_rise_for_good_parts_that_would_fail_them_and_never_fall():
    fitted = verdict.levels(gate=1, review=2, zoom_gain=1, source="")
    assert verdict.passing(fitted, 1) == fitted
    assert verdict.decide(3 / verdict.passing(fitted, 3).reject, fitted) == "pass"


def test_only_a_score_far_above_the_rest_is_odd():
    assert verdict.outliers([0.5, 0.52, 0.48, 0.5, 0.62, 0.1]) == []
    assert verdict.outliers([0.5, 0.52, 0.48, 1.5, 0.5]) == [3]


@pytest.mark.parametrize(("review", "alike"), [(0.78, True), (0.82, True), (0.7, False), (0.9, False)])
def test_an_engine_that_scores_good_parts_otherwise_keeps_its_own_thresholds(review, alike):
    assert verdict.alike(*(verdict.levels(0.6, x, 1, verdict.GOOD_IMAGES) for x in (review, 0.8))) == alike


@pytest.mark.parametrize(("scores", "review"), [([0.2, 0.4], 0.6), ([0.5, 0.6], 0.8), ([0.9, 1.0, 1.3], 1.1)])
def test_a_borrowed_threshold_stays_near_the_scores_of_two_or_three_parts(scores, review):
    levels = verdict.near(verdict.levels(0.6, 0.8, 1, verdict.GENERATED_PARTS), np.array(scores))
    assert levels.review * levels.reject == pytest.approx(review)
