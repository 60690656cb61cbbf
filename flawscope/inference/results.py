"""From what was found in each part of each page, to the result."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from flawscope.arrays import Array
from flawscope.calibration.artifact import Calibration, Metadata
from flawscope.inference import segment
from flawscope.inference.states import Failed, Finding
from flawscope.result import Defect, Page, Result, ZoneResult
from flawscope.runtimes.engine import Engines
from flawscope.stages import pockets, regions, verdict


@dataclass(frozen=True)
class _Outlined:
    """One part, or one page."""

    scores: dict[str, float]
    defects: tuple[Defect, ...]
    zones: tuple[ZoneResult, ...]
    mask: Array
    anomaly_map: Array


def result_of(findings: Sequence[Finding], calibration: Calibration, engines: Engines) -> Result:
    """A tray has a finding for each pocket."""
    metadata, review = calibration.metadata, calibration.metadata.thresholds.review
    each = tray.columns * tray.rows if (tray := metadata.settings.tray) else 1
    worst = max(range(len(findings)), key=lambda i: findings[i].score) // each
    pages = []
    for number, start in enumerate(range(0, len(findings), each)):
        own = findings[start : start + each]
        found = _tray(own, calibration, engines) if tray else _part(own[0], (0, 0), calibration, engines)
        score, reasons = max(found.scores.values()), verdict.reasons(found.scores, review)
        pages.append(Page(number + 1, verdict.decide(score, review), score, found.defects, reasons, found.zones))
        if number == worst:
            shown = found
    return Result(
        verdict=pages[worst].verdict,
        score=pages[worst].score,
        reasons=pages[worst].reasons,
        check_scores=shown.scores,
        defects=shown.defects,
        zones=shown.zones,
        mask=shown.mask,
        anomaly_map=shown.anomaly_map,
        width=shown.mask.shape[1],
        height=shown.mask.shape[0],
        review_threshold=review,
        reject_threshold=review / verdict.REVIEW,
        thresholds_from=metadata.thresholds.source,
        page=worst + 1,
        pages=tuple(pages) if len(pages) > 1 else (),
        **metadata.made_by(),
    )


def _part(finding: Finding, origin_xy: tuple[int, int], calibration: Calibration, engines: Engines) -> _Outlined:
    metadata, areas = calibration.metadata, calibration.areas(finding.pose)
    mask, anomaly_map, defects = np.zeros(finding.size_hw, bool), finding.anomaly_map, tuple[Defect, ...]()
    if isinstance(finding, Failed):
        mask, anomaly_map = segment.segment(finding, metadata, engines)
        mask &= ~areas.hidden(mask.shape)
        names = regions.Names(
            finding.reasons,
            finding.blame,
            finding.kinds,
            metadata.descriptions,
            finding.guesses,
            (None, *(None if zone.ignored else zone.name for zone in areas.zones)),
            areas.labels(finding.anomaly_map.shape),
            finding.named,
        )
        defects = regions.measure(mask, finding.anomaly_map, _mm_per_px(finding, metadata), names, origin_xy)
    zones = tuple(
        _zone(zone.name, finding.zones[zone.name], points + origin_xy, finding.review)
        for zone, points in zip(areas.zones, areas.outlines(finding.size_hw), strict=True)
        if not zone.ignored
    )
    return _Outlined(finding.scores, defects, zones, mask, anomaly_map)


def _tray(findings: Sequence[Finding], calibration: Calibration, engines: Engines) -> _Outlined:
    size_hw = findings[0].tray_hw
    boxes, parts, defects, zones = calibration.metadata.pockets(size_hw, ""), [], [], []
    for finding, (name, (left, top, right, bottom)) in zip(findings, boxes.items(), strict=True):
        parts.append(part := _part(finding, (left, top), calibration, engines))
        corners = np.array([(left, top), (right, top), (right, bottom), (left, bottom)])
        zones.append(_zone(name, part.scores, corners, finding.review))
        zones += [replace(each, name=f"{name}/{each.name}") for each in part.zones]
        defects += [replace(each, zone=f"{name}/{each.zone}" if each.zone else name) for each in part.defects]
    return _Outlined(
        {check: max(each.scores[check] for each in parts) for check in parts[0].scores},
        tuple(sorted(defects, key=lambda each: -each.score)),
        tuple(zones),
        pockets.joined([each.mask for each in parts], list(boxes.values()), size_hw),
        pockets.joined([each.anomaly_map for each in parts], list(boxes.values()), size_hw),
    )


def _zone(name: str, scores: dict[str, float], points_xy: Array, review: float) -> ZoneResult:
    score, outline = max(scores.values()), tuple(map(tuple, points_xy.astype(float).round(1).tolist()))
    return ZoneResult(name, verdict.decide(score, review), score, verdict.reasons(scores, review), outline)


def _mm_per_px(finding: Finding, metadata: Metadata) -> float | None:
    """The scale was told for the good images. The same view at another resolution has larger or smaller pixels."""
    scale, camera = metadata.settings.mm_per_px, metadata.camera
    return scale * camera.typical_hw[1] / finding.size_hw[1] if scale and camera.fixed_size else scale
