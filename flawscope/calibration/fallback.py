"""Scores that stand in for a product's own, where there are too few good parts: those of generated products."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from functools import cache as memoised
from functools import partial
from pathlib import Path

import numpy as np

from flawscope.calibration import augment, leave_one_out, prompting
from flawscope.calibration.artifact import method_key
from flawscope.inference.coarse import Preprocessed, Scorer, coarse_map, find_boxes
from flawscope.io import cache
from flawscope.models.presets import Preset
from flawscope.progress import track
from flawscope.runtimes.graphs import graph_card
from flawscope.runtimes.target import Target
from flawscope.stages import augmentations, frames, screening, verdict

_FIRST_PRODUCT = 900_000  # past every generated product that training sees
# With good images and with none: products, good specimens of each, and their wear.
# Real good parts are less tidy than the ones that the head was trained on.
_FEW_SHOT, _ZERO_SHOT = (12, 2, 1.25), (96, 1, 2.5)
# Scores follow roughness only in part: it cannot show how the next part will differ from these.
_ROUGHNESS_POWER = 0.5


def thresholds(
    images: Sequence[Preprocessed],
    tried: leave_one_out.LeaveOneOut,
    variation: augmentations.Variation,
    camera: frames.Camera,
    rate: float,
    scorer: Scorer,
    target: Target,
) -> verdict.Thresholds:
    rough = roughness(images, variation, scorer) if tried.count == 1 else None
    usual = Preprocessed.of(
        np.empty(camera.typical_hw, np.uint8), camera, scorer.preset, graph_card(scorer.preset.encoder).patch_px
    )
    generated = scores(tried.count, rough, screening.is_fine(usual.least_cells), scorer.preset, target)
    each = np.arange(len(generated.first))
    levels = leave_one_out.thresholds(generated, each, each >= 0, rate, verdict.GENERATED_PARTS)
    return verdict.near(levels, tried.scores.second[tried.used]) if tried.scores else levels


def roughness(images: Sequence[Preprocessed], variation: augmentations.Variation, scorer: Scorer) -> float:
    """The score of a lone good part in views that the memory has not seen. A rough or intricate one changes more."""
    scores = []
    for number in (scorer.preset.views, scorer.preset.views + 1):
        image = images[number % len(images)]
        seen = replace(image, frame=augmentations.view(image.pixels, number, variation))
        scores.append(verdict.image_score(coarse_map(seen, find_boxes(seen, scorer), scorer).heat))
    return max(float(np.mean(scores)), 1e-6)


def scores(shots: int, rough: float | None, fine: bool, preset: Preset, target: Target) -> leave_one_out.Scores:
    """Of good generated parts, each judged against `shots` others on this target, as if they were as rough."""
    # A user's expert knows the user's product, and nothing of these.
    preset = preset.model_copy(update={"sam": None, "expert": None, "min_defect_px": None})
    key = cache.fingerprint(shots, fine, method_key(preset, target), cache.code_digest("flawscope.generated:*.py"))
    folder = cache.entry("generated-scores", key, partial(_write, shots, fine, preset, target))
    with np.load(folder / "scores.npz") as stored:
        scale = (rough / stored["roughness"]) ** _ROUGHNESS_POWER if rough else 1
        first, second = scale * stored["first"], scale * stored["second"]
        return leave_one_out.Scores(
            first, second, stored["objected"], float(stored["gain"]), int(stored["patches"]), fine
        )


def _write(shots: int, fine: bool, preset: Preset, target: Target, folder: Path) -> None:
    from flawscope.generated import specimen

    plain = Scorer(prompting.fitted("part", [], preset, target)[1], preset, memoised(target.engine))
    patch_px, camera = graph_card(preset.encoder).patch_px, frames.learn_camera([])
    products, each, wear = _FEW_SHOT if shots else _ZERO_SHOT
    tried, rough = [], []
    for product in track(range(_FIRST_PRODUCT, _FIRST_PRODUCT + products), "Fitting thresholds on generated parts"):
        drawn = (specimen(product, serial, wear=wear).image for serial in range(each + shots))
        images, scorer = [Preprocessed.of(image, camera, preset, patch_px) for image in drawn], plain
        if fine:  # Peaks are then widened, which raises every score.
            images = [replace(image, least_cells=1) for image in images]
        if shots:
            good = augment.study(images[each:], plain)
            scorer = replace(plain, fitted=good.taught(plain.fitted, np.zeros(shots, bool)))
        if shots == 1:
            rough += [roughness(images[each:], good.variation, scorer)] * each
        tried += [leave_one_out.trial(image, scorer) for image in images[:each]]
    np.savez(folder / "scores.npz", roughness=np.array(rough), **asdict(leave_one_out.scores(tried, plain)))
