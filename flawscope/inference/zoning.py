"""What counts where in one frame: the ignore mask, and the zones as they lie on its part."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import cv2
import numpy as np

from flawscope.arrays import Array
from flawscope.recipes.zones import Zone
from flawscope.stages import screening
from flawscope.stages.registration import LOST

_BITS = 4  # of a pixel, in which OpenCV takes a polygon's points


@dataclass(frozen=True)
class Areas:
    """Where the part is not found, no zone is ignored and the strictest of them holds everywhere."""

    ignored: Array | None = None  # uint8, white where nothing counts. It stays in the frame.
    zones: Sequence[Zone] = ()
    pose: Array = field(default_factory=lambda: LOST)  # see registration.Template.pose
    min_defect_px: float | None = None  # outside the zones

    def outlines(self, size_hw: Sequence[int]) -> list[Array]:
        """Each zone's [n, 2] points, in px of a frame of that size."""
        if not self.pose.size:
            return [np.zeros((0, 2))] * len(self.zones)
        return [(np.array(x.points) @ self.pose[:, :2].T + self.pose[:, 2]) * size_hw[1::-1] for x in self.zones]

    def labels(self, size_hw: Sequence[int]) -> Array:
        """Each pixel's zone, from 1."""
        labels = np.zeros(size_hw[:2], np.uint8)
        for number, points in enumerate(self.outlines(size_hw) if self.pose.size else (), 1):
            cv2.fillPoly(labels, [np.rint((points - 0.5) * 2**_BITS).astype(np.int32)], (number,), shift=_BITS)
        return labels

    def hidden(self, size_hw: Sequence[int]) -> Array:
        """bool."""
        hidden = np.zeros(size_hw, bool) if self.ignored is None else screening.ignored_on(self.ignored, size_hw)
        if any(zone.ignored for zone in self.zones):
            hidden |= np.array([False, *(zone.ignored for zone in self.zones)])[self.labels(size_hw)]
        return hidden

    def screened(self, heat: Array, least_of: Callable[[float | None], float], *, weighed: bool = True) -> Array:
        """Without what does not count. `least_of` turns a least size in px into one on this map."""
        if not self.zones and self.ignored is None:
            return screening.for_least_size(heat, least_of(self.min_defect_px))
        counted = ~self.hidden(heat.shape)
        if not self.zones:
            return screening.for_least_size(heat * counted, least_of(self.min_defect_px)) * counted
        sizes = np.array(
            [least_of(x or self.min_defect_px) for x in (None, *(zone.min_defect_size for zone in self.zones))]
        )
        gains = np.array([1, *(zone.sensitivity if weighed else 1 for zone in self.zones)], np.float32)
        if not self.pose.size:
            sizes[0], gains[0] = min([x for x in sizes if screening.is_fine(x)] or sizes), gains.max()
        labels, screened = self.labels(heat.shape), np.zeros_like(heat)
        for size in np.unique(sizes):
            own = (sizes == size)[labels] & counted
            # A defect that crosses the zone's border is measured whole.
            near = cv2.dilate(own.view(np.uint8), np.ones((2 * min(int(size), max(heat.shape)) + 3,) * 2, np.uint8))
            np.copyto(screened, screening.for_least_size(heat * ((near > 0) & counted), size), where=own)
        return screened * gains[labels]

    def scores(self, heat: Array, score: Callable[[Array], float], *, whole: bool = False) -> dict[str, float]:
        """By zone. The one that holds the peak has the score of all the map, as all have if it is of the `whole`."""
        labels, overall = self.labels(heat.shape), score(heat)
        peak, shared = labels.flat[heat.argmax()], whole or not self.pose.size
        return {
            zone.name: overall if shared or number == peak else score(heat * (labels == number))
            for number, zone in enumerate(self.zones, 1)
            if not zone.ignored
        }


def by_zone(by_check: Mapping[str, Mapping[str, float]]) -> dict[str, dict[str, float]]:
    return {zone: {check: each[zone] for check, each in by_check.items()} for zone in next(iter(by_check.values()))}
