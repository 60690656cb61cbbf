"""Scores that stand in for a product's own, where there is no second good part: those of generated products."""

import json
from dataclasses import asdict, replace
from functools import cache as memoised
from functools import partial
from pathlib import Path

import numpy as np

from flawscope.calibration import augment, leave_one_out, prompting, thresholds
from flawscope.calibration.artifact import method_key
from flawscope.calibration.leave_one_out import GOOD, Case, GoodParts, LeaveOneOut, Scores
from flawscope.calibration.references import Images
from flawscope.checks import SURFACE
from flawscope.inference.coarse import Scorer, encode_frame
from flawscope.inference.preprocess import Preprocessed
from flawscope.io import cache
from flawscope.models.presets import PRESETS, Preset
from flawscope.progress import track
from flawscope.runtimes.graphs import graph_card
from flawscope.runtimes.target import Target
from flawscope.stages import frames, screening, verdict
from flawscope.stages.augmentations import Variation

_FIRST_PRODUCT = 900_000  # past every generated product that training sees
# With one good image and with none: products, and good specimens of each.
_ONE_SHOT, _ZERO_SHOT = (12, 2), (96, 1)
# Scores follow roughness only in part: it cannot show how the next part will differ from this one.
_ROUGHNESS_POWER = 0.5
_LONE = 2.5  # for the other checks
_FINE = 3  # map pixels


def roughness(images: Images, variation: Variation, scorer: Scorer) -> float:
    """The score of a lone good part in views that the memory has not seen. A rough or intricate one changes more."""
    views = (images.view(0, scorer.preset.views + i, variation) for i in range(2))
    found = leave_one_out.scores(Case(i, GOOD, x, encode_frame(x, scorer), scorer) for i, x in enumerate(views))
    return max(float(found.column(SURFACE).mean()), 1e-6)


def generated(rough: float | None, images: Images, rate: float, target: Target) -> verdict.Thresholds:
    """For a lone good part that is so `rough`, or else for none."""
    preset, camera = images.scorer.preset, images.camera
    usual = Preprocessed.of(camera.typical_hw, lambda: np.zeros(0), camera, preset, graph_card(preset.encoder).patch_px)
    found = _scores(rough, screening.is_fine(usual.least_size), preset, target)
    if rough is None:  # Some plain products score very low, which says nothing of how high the others do.
        logs = np.log(found.column(SURFACE))
        above = (logs - np.median(logs))[logs > np.median(logs)]
        mirrored = np.exp(np.median(logs) + np.concatenate([above, -above])).tolist()
        found = replace(found, of={GOOD: {i: {SURFACE: score} for i, score in enumerate(mirrored)}})
    each = list(found.of[GOOD])
    return thresholds.of(thresholds.levels(found, each, np.array(each), rate), found, verdict.GENERATED_PARTS)


def raised(own: verdict.Thresholds, usual: verdict.Thresholds) -> verdict.Thresholds:
    """A lone part is compared with itself, which shows too little of how the next will differ."""
    levels = {name: _LONE * level for name, level in own.levels.items()}
    return replace(usual, gross=own.gross, levels=levels | {SURFACE: max(own.levels[SURFACE], usual.levels[SURFACE])})


def _scores(rough: float | None, fine: bool, preset: Preset, target: Target) -> Scores:
    """Of good generated parts on this target, each judged against one other as `rough`, or else against none."""
    # A user's expert knows the user's product, and nothing of these.
    preset = preset.model_copy(update={"sam": None, "expert": None, "min_defect_px": None})
    preset = preset.model_copy(update={"side_patches": PRESETS[preset.name].side_patches})
    shots = int(rough is not None)
    key = cache.fingerprint(shots, fine, method_key(preset, target), cache.code_digest("flawscope.generated:*.py"))
    folder = cache.entry("generated-scores", key, partial(_write, shots, fine, preset, target))
    stored = json.loads((folder / "scores.json").read_bytes())
    scales = (rough / np.array(stored["roughness"])) ** _ROUGHNESS_POWER if rough else np.ones(len(stored["of"][GOOD]))
    rows = {int(i): row | {SURFACE: row[SURFACE] * scales[int(i)]} for i, row in stored["of"][GOOD].items()}
    return Scores({GOOD: rows}, stored["early_exit"] * float(np.median(scales)), stored["zoom_gain"])


def _write(shots: int, fine: bool, preset: Preset, target: Target, folder: Path) -> None:
    from flawscope.generated import specimen

    plain = Scorer(prompting.fitted("part", [], preset, target)[1], preset, memoised(target.engine), bool(shots))
    products, each = _ONE_SHOT if shots else _ZERO_SHOT
    cases, rough = list[Case](), []
    for product in track(range(_FIRST_PRODUCT, _FIRST_PRODUCT + products), "Fitting thresholds on generated parts"):
        drawn = [specimen(product, serial).image for serial in range(shots + each)]
        images, scorer = Images(drawn.__getitem__, [x.shape for x in drawn], frames.ANY_CAMERA, plain), plain
        if shots:
            variation, one = Variation(rotates=True), np.ones(1, bool)
            good = GoodParts(images, augment.banks(images, 1, 1, variation, {}), np.zeros(1, int), 1, False, [SURFACE])
            checks = good.fitted_checks(LeaveOneOut(good, one).examples)
            scorer = plain.fitted_with(checks=checks, **good.banks.without(~one))
            rough += [roughness(images, variation, scorer)] * each
        for i in range(shots, len(images)):
            image = replace(images[i], least_size=_FINE * fine)  # Peaks are then widened, which raises every score.
            cases.append(Case(len(cases), GOOD, image, images.encoded(i), scorer))
    found = leave_one_out.scores(cases)
    if preset.zoom:
        found = thresholds.zoomed(found, lambda: cases, range(len(cases)), np.arange(len(cases)))
    (folder / "scores.json").write_text(json.dumps(asdict(found) | {"roughness": rough}))
