import numpy as np
import pytest

from flawscope.monitoring.drift import Drift


@pytest.mark.parametrize("enrolled", [[0.45, 0.5, 0.5, 0.55], []])
def test_defects_alone_are_no_drift_but_a_shift_of_all_scores_is(enrolled):
    drift, rng, seen = Drift(enrolled), np.random.default_rng(0), []
    for level in (0.5, 0.7, 0.5, 0.3):
        for _ in range(200):
            drift.add(3 if rng.random() < 0.1 else level * rng.lognormal(0, 0.1))
        seen.append(drift.drifting)
    assert seen == [False, True, False, True]
