"""Scoring one page. Live frames and left-out good ones both come through these two functions."""

import numpy as np

from flawscope.arrays import Array
from flawscope.checks import CHECKS, COLOUR, SURFACE
from flawscope.inference import coarse, refine
from flawscope.inference.coarse import NOTHING, EncodedFrame, Scorer
from flawscope.inference.preprocess import Preprocessed
from flawscope.inference.states import Failed, Finding, Passed, Suspicious
from flawscope.stages.verdict import Thresholds

_PLAIN = 1.25  # a score


def first_look(image: Preprocessed, frame: EncodedFrame, scorer: Scorer, thresholds: Thresholds) -> Finding:
    look, preset = coarse.coarse_maps(image, frame, scorer), scorer.preset
    scores = thresholds.scores({name: scorer.score(heat) for name, heat in look.maps.items()})
    found = Passed(image.size_hw, scores, thresholds.scaled(SURFACE, look.maps[SURFACE]))
    in_doubt = found.scores[SURFACE] >= thresholds.early_exit or refine.expert_objects(look, preset)
    zooms = preset.zoom is not None and in_doubt and set(found.reasons) <= {SURFACE}
    if not zooms and not found.reasons:
        return found
    logits, guesses = NOTHING, NOTHING
    if zooms or SURFACE in found.reasons:
        logits, guesses = coarse.opinion(image, frame, found.anomaly_map >= thresholds.early_exit, scorer)
    seen = {
        "frame": image.frame,
        "boxes": frame.boxes,
        "logits": logits,
        "guesses": guesses,
    }
    if not zooms:
        maps = {name: thresholds.scaled(name, look.maps[name]) for name in (SURFACE, *found.reasons)}
        return _failed(found, maps, look.kinds, seen)
    unscreened = thresholds.scaled(SURFACE, look.surface)
    regions = np.array(refine.regions_of(look, preset), np.int64).reshape(-1, 4)
    return Suspicious(image.size_hw, found.scores, unscreened, **seen, regions=regions, weights=look.weights)


def second_look(found: Suspicious, image: Preprocessed, scorer: Scorer, thresholds: Thresholds) -> Finding:
    closer = refine.refined_maps(image, list(map(tuple, found.regions.tolist())), found.boxes, found.weights, scorer)
    heat = refine.combined(found.anomaly_map, closer, thresholds.zoom_gain * thresholds.gain(SURFACE), image, scorer)
    refined = Passed(found.size_hw, found.scores | {SURFACE: scorer.score(heat)}, heat)
    if not refined.reasons:
        return refined
    seen = {name: vars(found)[name] for name in ("frame", "boxes", "logits", "guesses")}
    return _failed(refined, {SURFACE: heat}, {}, seen)


def _failed(found: Finding, maps: dict[str, Array], kinds: dict[str, str], seen: dict[str, Array]) -> Failed:
    """The first failed check in the table draws the map, since the later ones show less sharply where the fault is.

    A wrong colour is drawn too if it is plain: the surface check sees at most its edge.
    """
    whole = found.reasons[0] == COLOUR or found.scores.get(COLOUR, 0) >= _PLAIN
    drawn = {SURFACE, next(name for name in CHECKS if name in found.reasons), *[COLOUR] * whole}
    heat = np.maximum.reduce([maps[name] for name in drawn])
    blame = np.argmax([maps[name] for name in found.reasons], axis=0).astype(np.uint8)
    return Failed(found.size_hw, found.scores, heat, **seen, blame=blame, kinds=kinds)
