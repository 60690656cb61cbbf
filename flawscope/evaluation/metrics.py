"""Accuracy figures, in per cent."""

from collections.abc import Sequence

import cv2
import numpy as np
from sklearn import metrics

from flawscope.arrays import Array

SHORT_SIDE = 256  # Maps and masks are compared whole, at no more than this.
_AUPRO_LIMIT = 0.3  # of the false-positive rate, as in the MVTec AD benchmark
_DROPPED_BITS = 13  # of a float32, which leaves bins 0.1% wide


def ranking(
    labels: Sequence[bool] | Array, scores: Sequence[float] | Array, weights: Array | None = None
) -> dict[str, float]:
    """AUROC, AP and F1-max; nothing unless there are both classes."""
    if len(np.unique(labels)) < 2:
        return {}
    precision, recall, _ = metrics.precision_recall_curve(labels, scores, sample_weight=weights)
    return {
        "auroc": 100 * float(metrics.roc_auc_score(labels, scores, sample_weight=weights)),
        "ap": 100 * float(metrics.average_precision_score(labels, scores, sample_weight=weights)),
        "f1_max": 100 * float(np.max(2 * precision * recall / np.maximum(precision + recall, 1e-12))),
    }


def overlap(mask: Array, truth: Array) -> float:
    """Intersection over union."""
    return np.count_nonzero(mask & truth) / max(1, np.count_nonzero(mask | truth))


class PixelTally:
    """Histograms of pixel scores, so that memory does not grow with the number of images."""

    def __init__(self) -> None:
        # Rows: good pixels, defective pixels, and defective pixels weighted so that each region counts one.
        self._counts = np.zeros((3, 2 ** (31 - _DROPPED_BITS)))

    def add(self, anomaly_map: Array, truth: Array) -> None:
        scale = min(1, SHORT_SIDE / min(truth.shape))
        size = (round(truth.shape[1] * scale), round(truth.shape[0] * scale))
        inside = cv2.resize(truth.astype(np.float32), size, interpolation=cv2.INTER_AREA) >= 0.5
        scores = np.abs(cv2.resize(anomaly_map, size, interpolation=cv2.INTER_LINEAR))
        bins = scores.view(np.uint32) >> _DROPPED_BITS  # Floats that are not negative sort as their bits do.
        regions = cv2.connectedComponents(inside.astype(np.uint8))[1][inside]
        self._count(0, bins[~inside], None)
        self._count(1, bins[inside], None)
        self._count(2, bins[inside], 1 / np.bincount(regions)[regions])

    def _count(self, row: int, bins: Array, weights: Array | None) -> None:
        counts = np.bincount(bins, weights)
        self._counts[row, : len(counts)] += counts

    def figures(self) -> dict[str, float]:
        good, defective, by_region = self._counts[:, self._counts.any(axis=0)]
        if not good.any() or not defective.any():
            return {}
        labels, scores = np.repeat([False, True], len(good)), np.tile(np.arange(len(good)), 2)
        false_rate, overlap, _ = metrics.roc_curve(labels, scores, sample_weight=np.concatenate([good, by_region]))
        within = false_rate < _AUPRO_LIMIT
        curve = np.append(overlap[within], np.interp(_AUPRO_LIMIT, false_rate, overlap))
        aupro = metrics.auc(np.append(false_rate[within], _AUPRO_LIMIT), curve) / _AUPRO_LIMIT
        return ranking(labels, scores, np.concatenate([good, defective])) | {"aupro": 100 * float(aupro)}
