"""What the good images show before anything is fitted: which are copies, how the part lies, and how large it is."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np

from flawscope.arrays import Array
from flawscope.calibration.references import Images
from flawscope.checks import position
from flawscope.inference.coarse import encode_frame
from flawscope.inference.features import Described
from flawscope.stages import augmentations, copies, memory_bank, tiles
from flawscope.stages.augmentations import Variation
from flawscope.stages.exposure import Exposure

_PROBED, _PROBE_VIEWS = 6, 4  # tiles' worth of images, and views of each
# What such views must leave unexplained, at most. Turned ones also explain flaws: a crack, by an edge at right angles.
_TURNED, _MIRRORED = 0.9, 0.975
_FINER = (1.375, 1.1875)  # of the preset's resolution
_TOKENS = 0.85  # of the preset's patches: what a finer frame may cost once its background is merged


@dataclass(frozen=True)
class Survey:
    parts: Array  # for each image; photographs of one part share a number
    exposures: tuple[Exposure, ...]
    light: float

    @classmethod
    def of(cls, images: Images, count: int) -> "Survey":
        """Of the first `count`."""
        seen, engines = (images[i] for i in range(count)), images.scorer.engines
        glances = [(copies.thumbnail(x.pixels), sum(cv2.mean(x.pixels)) / 3, x.exposure(engines)) for x in seen]
        thumbnails, brightnesses, exposures = zip(*glances, strict=True)
        return cls(np.array(copies.group_copies(thumbnails)), exposures, augmentations.light_range(brightnesses))

    def distinct(self) -> list[int]:
        """One image of each part; or, if there is only one part, all its images."""
        firsts = np.unique(self.parts, return_index=True)[1].tolist()
        return firsts if len(firsts) > 1 else list(range(len(self.parts)))


def resolution(images: Images, count: int) -> int:
    """Patches across. A small part on a plain background is seen larger, in the time that the background saves."""
    preset = images.scorer.preset
    if not preset.merges_background or preset.min_defect_px or images[0].tiling.count > 1:
        return preset.side_patches
    for side in (round(factor * preset.side_patches) for factor in _FINER):
        finer = images.at(side)
        probed = [finer[i] for i in range(min(count, _PROBED))]
        if any(each.tiling.count > 1 or each.pixels.shape[0] > 1.25 * each.size_hw[0] for each in probed):
            continue
        tokens = [len(np.unique(each.cut(images.scorer.engines)[0].merged())) for each in probed]
        if np.median(tokens) <= _TOKENS * preset.side_patches**2:
            return side
    return preset.side_patches


def variation(images: Images, survey: Survey, rotates: bool | None, flips: bool | None) -> Variation:
    """What the user left open is on if such views explain each part from the others better than level ones do."""
    best = Variation(bool(rotates), bool(flips), survey.light)
    if len(survey.parts) == 1:  # Nothing shows how parts arrive, and the next one may well be turned.
        return replace(best, rotates=rotates is not False)
    chosen = survey.distinct()[: max(2, _PROBED // images[0].tiling.count)]

    @functools.cache
    def cost(tried: Variation) -> float:
        return _unexplained(images, chosen, tried)

    if rotates is None and cost(turned := replace(best, rotates=True)) < _TURNED * cost(best):
        only_mirrored = flips is None and cost(replace(best, flips=True)) < _TURNED * cost(turned)
        best = best if only_mirrored else turned
    needed = _TURNED if best.rotates else _MIRRORED
    if flips is None and cost(mirrored := replace(best, flips=True)) < needed * cost(best):
        best = mirrored
    return best


def is_fixtured(images: Images, survey: Survey) -> bool:
    frames = [images.encoded(i).described for i in survey.distinct()[: 2 * _PROBED]]
    basis = memory_bank.principal_axes(np.concatenate([each.descriptors for each in frames]))
    return position.is_fixtured([each.patches(basis) for each in frames])


def _unexplained(images: Images, chosen: Sequence[int], variation: Variation) -> float:
    def described(index: int, view: int) -> Described:
        image = images.view(index, view, variation)
        if images.scorer.preset.min_defect_px:  # How a part lies shows at the usual resolution.
            image = replace(
                image, tiling=tiles.plan(image.size_hw, images.scorer.preset.side_patches, image.tiling.patch_px)
            )
        elif not view:
            return images.encoded(index).described
        return encode_frame(image, images.scorer, np.zeros((0, 4), np.float32)).described

    seen = [[each.tokens()[:, :-3] for each in (described(i, n) for n in range(_PROBE_VIEWS))] for i in chosen]
    basis = memory_bank.principal_axes(np.concatenate([views[0] for views in seen]))
    keys, costs = [np.concatenate(views) @ basis for views in seen], []
    for i, views in enumerate(seen):
        own, rest = views[0] @ basis, np.concatenate(keys[:i] + keys[i + 1 :])
        gaps = np.square(own - rest[memory_bank.nearest(own, memory_bank.index_of(rest))]).sum(axis=1)
        costs.append(np.sort(gaps)[-len(gaps) // 20 :].mean())
    return float(np.mean(costs))
