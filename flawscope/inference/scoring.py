"""Scoring one part. Live frames and left-out good ones both come through these two functions."""

from dataclasses import fields, replace
from functools import partial
from typing import Any

import numpy as np

from flawscope.arrays import Array
from flawscope.checks import CHECKS, COLOUR, POSITION, PRESENCE, SURFACE, TAUGHT
from flawscope.inference import coarse, refine
from flawscope.inference.coarse import NOTHING, EncodedFrame, Scorer
from flawscope.inference.preprocess import Preprocessed
from flawscope.inference.states import Failed, Finding, Passed, Suspicious
from flawscope.inference.zoning import by_zone
from flawscope.stages.verdict import Thresholds

_PLAIN = 1.25  # a score
_ECHO = 2  # A plain stain is out of place too, and scores up to this many times as high there.


def first_look(image: Preprocessed, frame: EncodedFrame, scorer: Scorer, thresholds: Thresholds) -> Finding:
    look, preset, areas = coarse.coarse_maps(image, frame, scorer), scorer.preset, scorer.areas(frame.pose)
    scores = thresholds.scores({name: scorer.score(heat, name) for name, heat in look.maps.items()})
    zones = {}
    if areas.zones:
        raw = {
            name: areas.scores(heat, partial(scorer.score, check=name), whole=name == PRESENCE)
            for name, heat in look.maps.items()
        }
        zones = {name: thresholds.scores(each) for name, each in by_zone(raw).items()}
    heat = thresholds.scaled(SURFACE, look.maps[SURFACE])
    found = Passed(image.size_hw, scores, heat, review=thresholds.review, pose=frame.pose, zones=zones)
    early_exit = min(thresholds.early_exit, thresholds.review)
    in_doubt = found.scores[SURFACE] >= early_exit or refine.expert_objects(look, preset)
    zooms = preset.zoom is not None and in_doubt and set(found.reasons) <= {SURFACE}
    if not zooms and not found.reasons:
        return found
    logits, guesses = NOTHING, NOTHING
    if zooms or SURFACE in found.reasons:
        logits, guesses = coarse.opinion(image, frame, found.anomaly_map >= early_exit, scorer)
    seen: dict[str, Any] = {"frame": image.frame, "boxes": frame.boxes, "logits": logits, "guesses": guesses}
    if not zooms:
        maps = {name: thresholds.scaled(name, look.maps[name]) for name in (SURFACE, *found.reasons)}
        return _failed(found, maps, seen | {"kinds": look.kinds, "named": look.named})
    unscreened = replace(found, anomaly_map=thresholds.scaled(SURFACE, look.surface))
    regions = np.array(refine.regions_of(look, preset), np.int64).reshape(-1, 4)
    return Suspicious(**vars(unscreened) | seen, regions=regions, weights=look.weights)


def second_look(found: Suspicious, image: Preprocessed, scorer: Scorer, thresholds: Thresholds) -> Finding:
    closer = refine.refined_maps(image, list(map(tuple, found.regions.tolist())), found.boxes, found.weights, scorer)
    areas, gain = scorer.areas(found.pose), thresholds.zoom_gain * thresholds.gain(SURFACE)
    heat = areas.screened(refine.combined(found.anomaly_map, closer, gain, image, scorer), image.least_on_map)
    zones = {name: found.zones[name] | {SURFACE: score} for name, score in areas.scores(heat, scorer.score).items()}
    changed: dict[str, Any] = {
        "scores": found.scores | {SURFACE: scorer.score(heat)},
        "anomaly_map": heat,
        "zones": zones,
    }
    refined = Passed(**{each.name: getattr(found, each.name) for each in fields(Passed)} | changed)
    if not refined.reasons:
        return refined
    seen = {name: vars(found)[name] for name in ("frame", "boxes", "logits", "guesses")}
    return _failed(refined, {SURFACE: heat}, seen | {"kinds": {}, "named": np.zeros(0, np.uint8)})


def _failed(found: Finding, maps: dict[str, Array], seen: dict[str, Any]) -> Failed:
    """The first failed check in the table draws the map, since the later ones show less sharply where the fault is.

    A wrong colour is drawn too if it is plain: the surface check sees at most its edge.
    """
    whole = found.reasons[0] == COLOUR or found.scores.get(COLOUR, 0) >= _PLAIN
    first = next(name for name in CHECKS if name in found.reasons)
    drawn = {SURFACE, first, *[COLOUR] * (whole and COLOUR in maps), *[TAUGHT] * (TAUGHT in maps)}
    heat = np.maximum.reduce([maps[name] for name in drawn])
    claims = {name: maps[name] for name in found.reasons}
    if POSITION in claims and SURFACE in claims:
        claims[POSITION] = claims[POSITION] / _ECHO
    blame = np.argmax(list(claims.values()), axis=0).astype(np.uint8)
    return Failed(**vars(found) | seen | {"anomaly_map": heat}, blame=blame)
