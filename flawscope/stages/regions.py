"""From a map to regions, and from a mask to measured defects."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np

from flawscope.arrays import Array
from flawscope.result import Defect
from flawscope.stages.geometry import Box

OUTLINE = 0.4  # the relief at which a region is cut
_SMALL = 0.1  # of the largest piece of the same region


def relief(anomaly_map: Array, threshold: float, level: float = OUTLINE) -> Array:
    """The map rescaled in each region whose peak reaches `threshold`: 0 at the map's usual level, 1 at that peak.

    Cut at `level`, a strong defect then does not swell and a faint one is not lost. All else lies below `level`.
    """
    floor = min(float(np.median(anomaly_map)), threshold / 2)
    count, labels = cv2.connectedComponents((anomaly_map >= floor + level * (threshold - floor)).astype(np.uint8))
    peaks = np.zeros(count, np.float32)
    np.maximum.at(peaks, labels.ravel().astype(int), anomaly_map.ravel())
    scaled = (anomaly_map - floor) / (np.maximum(peaks, threshold) - floor)[labels]
    return np.where((peaks >= threshold)[labels], scaled, np.minimum(scaled, 0.8 * level)).astype(np.float32)


def to_mask(heights: Array, size_hw: tuple[int, int], level: float = OUTLINE) -> Array:
    """bool, at the image's own size. Resizing before the cut gives a smooth outline, not the map's steps."""
    mask = cv2.resize(heights, size_hw[::-1], interpolation=cv2.INTER_LINEAR) > level
    # An image may have fewer pixels than its map has cells, and must not lose its worst spot between them.
    row, column = np.unravel_index(heights.argmax(), heights.shape)
    mask[int((row + 0.5) * size_hw[0] / heights.shape[0]), int((column + 0.5) * size_hw[1] / heights.shape[1])] = True
    return mask


def pieces(mask: Array) -> Iterator[tuple[Box, Array]]:
    """Each connected piece's box, and its [n, 2] pixels as x and y."""
    left, top, width, height = cv2.boundingRect(mask.view(np.uint8))
    if not width:
        return
    _, labels, stats, _ = cv2.connectedComponentsWithStats(
        mask[top : top + height, left : left + width].astype(np.uint8)
    )
    for label, (x, y, w, h, _) in enumerate(stats[1:].tolist(), 1):
        points_xy = np.argwhere(labels[y : y + h, x : x + w] == label)[:, ::-1] + (left + x, top + y)
        yield (left + x, top + y, left + x + w, top + y + h), points_xy


def _under(points_xy: Array, grid: Array, size_hw: tuple[int, ...]) -> Array:
    """A grid's values at pixels of the image that it covers."""
    rows, columns = ((points_xy[:, ::-1] + 0.5) * np.divide(grid.shape[:2], size_hw)).astype(int).T
    return grid[rows, columns]


def boxes(mask: Array, anomaly_map: Array) -> list[Box]:
    """Of the mask's pieces, worst first."""
    ranked = sorted(pieces(mask), key=lambda piece: -_under(piece[1], anomaly_map, mask.shape).max())
    return [box for box, _ in ranked]


def drop_small_components(mask: Array, coarse: Array, anomaly_map: Array, threshold: float) -> None:
    """Clear the lesser pieces that trimming leaves of a `coarse` region. They are not defects of their own."""
    found = [points_xy for _, points_xy in pieces(mask)]
    if len(found) < 2:
        return
    small = cv2.resize(coarse.view(np.uint8), anomaly_map.shape[::-1], interpolation=cv2.INTER_NEAREST)
    labels = cv2.connectedComponents(cv2.dilate(small, np.ones((3, 3), np.uint8)))[1]
    owners = np.array([_under(points_xy, labels, mask.shape).max() for points_xy in found])
    areas = np.array([len(points_xy) for points_xy in found])
    for points_xy, owner in zip(found, owners, strict=True):
        faint = _under(points_xy, anomaly_map, mask.shape).max() < threshold
        if len(points_xy) < (areas.max() if faint else _SMALL * areas[owners == owner].max()):
            mask[points_xy[:, 1], points_xy[:, 0]] = False


def fill_small_holes(mask: Array) -> None:
    """The inside of an even flaw is less odd than its rim. A thin ring around a wide opening stays a ring."""
    outlines, links = cv2.findContours(mask.view(np.uint8), cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE)
    for hole, (*_, around) in zip(outlines, links[0] if outlines else (), strict=True):
        if around >= 0 and 2 * cv2.contourArea(hole) < cv2.contourArea(outlines[around]):
            cv2.drawContours(mask.view(np.uint8), [hole], 0, (1,), cv2.FILLED)


@dataclass(frozen=True)
class Names:
    """What to call a defect, by where it lies."""

    checks: Sequence[str]
    blame: Array  # a map of indices into `checks`
    kinds: Mapping[str, Sequence[str]]  # by check, what it calls defects. One that has none leaves it to a guess.
    descriptions: Sequence[str]
    guesses: Array  # each patch's match with each description, or empty
    zones: Sequence[str | None]
    labels: Array  # a map of indices into `zones`
    named: Array  # for each patch: which of the taught check's kinds it is like, from 1; or empty

    def of(self, points_xy: Array, heat: Array, size_hw: tuple[int, ...]) -> tuple[str | None, str, str | None]:
        """The kind, the check and the zone."""

        def mostly(grid: Array) -> int:
            return int(np.bincount(_under(points_xy, grid, size_hw), (heat / heat.max(initial=1e-9)) ** 4).argmax())

        check, zone = self.checks[mostly(self.blame)], self.zones[mostly(self.labels)]
        if self.named.size and check in ("surface", "taught") and (like := mostly(self.named)):
            return self.kinds["taught"][like], "taught", zone
        if check in self.kinds or not self.guesses.size or not self.descriptions:
            return self.kinds.get(check, [None])[0], check, zone
        return self.descriptions[_under(points_xy, self.guesses, size_hw).mean(axis=0).argmax()], check, zone


def measure(
    mask: Array,
    anomaly_map: Array,
    mm_per_px: float | None,
    names: Names | None = None,
    origin_xy: tuple[int, int] = (0, 0),
) -> tuple[Defect, ...]:
    """One defect for each piece of the mask, worst first. `origin_xy` is where the mask lies in the user's image."""
    defects = []
    for box, points_xy in pieces(mask):
        length = round(max(cv2.minAreaRect(points_xy.astype(np.int32))[1]) + 1, 1)
        x, y = (points_xy.mean(axis=0) + origin_xy + 0.5).round(1).tolist()
        heat, step = _under(points_xy, anomaly_map, mask.shape), 1 + len(points_xy) // 4096
        named = names.of(points_xy[::step], heat[::step], mask.shape) if names else ()
        moved = tuple(np.add(box, origin_xy * 2).tolist())
        defect = Defect(moved, len(points_xy), length, (x, y), float(heat.max()), *named)
        defects.append(_with_millimetres(defect, mm_per_px) if mm_per_px else defect)
    return tuple(sorted(defects, key=lambda defect: -defect.score))


def _with_millimetres(defect: Defect, scale: float) -> Defect:
    return replace(
        defect,
        box_mm=tuple(edge * scale for edge in defect.box),
        area_mm2=defect.area * scale**2,
        length_mm=defect.length * scale,
        centre_mm=tuple(axis * scale for axis in defect.centre),
    )
