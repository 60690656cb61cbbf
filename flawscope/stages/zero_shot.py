"""The surface check with no good image: the head's belief, and how unlike each patch is to the rest of its frame."""

import numpy as np

from flawscope.arrays import Array
from flawscope.stages import fusion, verdict

_LOGIT, _LONELY, _REMOTE = 0.07, 0.55, 1.1  # the weight of each in the map's log
_APART, _ALIKE = 6, 8  # patches that a flaw may span, and so cannot vouch for it; how many others must be like it
_COMPARED = 1024  # patches, at most
_SHRINKAGE = 0.5
_NEAR = 0.9
_AREA = 512  # map pixels
_PEAK = 0.5  # what a peak counts beside that area


def of_head(logits: Array) -> Array:
    """Positive and unbounded, as distances are."""
    return np.exp(np.float32(_LOGIT) * fusion.smoothed(logits))


def oddness(descriptors: Array, sources: Array, weights: Array) -> Array:
    """A map. It is high where a patch has no like elsewhere, and lies far out among all the patches."""
    tokens, step = descriptors.astype(np.float32, copy=False), 1 + (len(descriptors) - 1) // _COMPARED
    rows, columns = np.divmod(np.unique(sources, return_index=True)[1].astype(np.int32), np.int32(sources.shape[1]))
    others, apart = tokens[::step], min(_APART, max(sources.shape) // 4)
    lonely = np.empty(len(tokens), np.float32)
    for some in (slice(start, start + _COMPARED) for start in range(0, len(tokens), _COMPARED)):
        likeness = tokens[some] @ others.T
        likeness[
            (abs(rows[some, None] - rows[::step]) <= apart) & (abs(columns[some, None] - columns[::step]) <= apart)
        ] = 0
        count = min(_ALIKE, len(others))
        lonely[some] = 1 - np.partition(likeness, -count)[:, -count:].mean(axis=1)
    centred = tokens - tokens.mean(axis=0)
    covariance = centred.T @ centred
    covariance *= len(covariance) / (np.trace(covariance) + 1e-12)
    covariance += _SHRINKAGE * np.eye(len(covariance), dtype=np.float32)
    remote = np.einsum("ij,ij->i", centred @ np.linalg.inv(covariance), centred)
    first, second = (fusion.upsampled(each[sources] * weights) + np.float32(1e-3) for each in (lonely, remote))
    return first**_LONELY * second**_REMOTE


def score(heat: Array) -> float:
    """Any part has a few odd patches by design, such as a hole or a corner. So it takes a wide area, or a high peak."""
    return max(verdict.image_score(heat, _AREA), _PEAK * verdict.image_score(heat))


def outlined_from(anomaly_map: Array, review: float) -> float:
    """On the users' scale: a peak that would fail the part alone, or else one that is near the highest."""
    return min(review / _PEAK, _NEAR * verdict.image_score(anomaly_map))
