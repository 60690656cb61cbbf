import numpy as np
import pytest

from flawscope.calibration import thresholds
from flawscope.calibration.leave_one_out import DISTURBED, FLAWED, GOOD, PROBED, Scores


def level(good, check="surface", **probes):
    roles = {GOOD: good} | {
        {"probed": PROBED, "disturbed": DISTURBED, "flawed": FLAWED}[k]: x for k, x in probes.items()
    }
    found = Scores({role: {i: {check: score} for i, score in enumerate(some)} for role, some in roles.items()})
    return thresholds.levels(found, range(len(good)), np.arange(len(good)), 0.05)[check]


@pytest.mark.parametrize("parts", [4, 16, 200])
@pytest.mark.parametrize("rate", [0.02, 0.1])
def test_the_next_good_part_fails_at_about_the_rate_asked_for(parts, rate):
    rng = np.random.default_rng(0)
    failures = []
    for spread in rng.uniform(0.1, 0.3, 600):
        bound = thresholds.bound(rng.lognormal(-1, spread, parts), rate, 0.2)
        failures.append(np.mean(rng.lognormal(-1, spread, 200) >= bound))
    assert 0.5 * rate < np.mean(failures) < 1.5 * rate


def test_with_few_parts_the_threshold_moves_into_the_gap_but_never_under_a_good_part():
    good = [0.2, 0.22, 0.25, 0.21]
    assert level(good, flawed=[2] * 6) > 1.5 * level(good) > 1.5 * level(good, flawed=[0.1] * 6) > 1.5 * 0.25
    assert level(good * 50, flawed=[2] * 6) == pytest.approx(level(good * 50), rel=0.03)


def test_identical_parts_leave_room_for_what_happens_on_a_line_but_not_for_one_fluke():
    good, probed = [0.1] * 16, [0.1] * 4
    # The usual score, and 1.6 times the second highest rise.
    assert level(good, probed=probed, disturbed=[0.1, 0.2, 0.2, 0.9]) == pytest.approx(0.1 + 1.6 * 0.1)


def test_a_few_unlike_parts_do_not_switch_a_gross_check_off():
    assert level([0.3, 0.5, 4, 0.4], "presence") <= 12
