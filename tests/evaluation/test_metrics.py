import numpy as np
import pytest
from sklearn.metrics import average_precision_score, roc_auc_score

from flawscope.evaluation.metrics import PixelTally, ranking


def test_image_figures_match_a_case_worked_by_hand():
    # From the top: defective, good, defective, good.
    figures = ranking([False, True, False, True], [1, 2, 3, 4])
    assert figures == pytest.approx({"auroc": 75, "ap": 100 * (1 + 2 / 3) / 2, "f1_max": 80})


def test_the_histogram_gives_the_figures_of_all_pixels_sorted():
    rng = np.random.default_rng(0)
    truths = rng.random((4, 64, 80)) < 0.05
    maps = rng.lognormal(truths * 0.5, 0.3).astype(np.float32)
    tally = PixelTally()
    for anomaly_map, truth in zip(maps, truths, strict=True):
        tally.add(anomaly_map, truth)
    assert tally.figures()["auroc"] == pytest.approx(100 * roc_auc_score(truths.ravel(), maps.ravel()), abs=0.01)
    assert tally.figures()["ap"] == pytest.approx(100 * average_precision_score(truths.ravel(), maps.ravel()), abs=0.1)


def test_aupro_counts_a_missed_small_region_as_much_as_a_found_large_one():
    truth, anomaly_map = np.zeros((100, 100), bool), np.full((100, 100), 0.5, np.float32)
    truth[:30, :30] = truth[90:92, 90:92] = True
    anomaly_map[:30, :30], anomaly_map[90:92, 90:92] = 1, 0
    tally = PixelTally()
    tally.add(anomaly_map, truth)
    assert tally.figures()["aupro"] == pytest.approx(50)
    assert tally.figures()["auroc"] == pytest.approx(100 * 900 / 904)
