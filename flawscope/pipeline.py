"""The way of one image, as the steps that the embedded runner calls in turn and that Triton chains.

ground:  pages -> Grounding DINO -> boxes                      only in a preset with a detector
detect:  pages -> tiles -> encoder -> memory, head, layout -> map -> score
zoom:    regions -> magnified -> encoder -> map -> score       only from the gate upwards
prompt:  regions -> SAM's encoder -> BPPC                      only for a part that does not pass
outline: SAM's decoder -> mask -> defects, likewise; the result
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from flawscope import segmenting, zooming
from flawscope.arrays import Array
from flawscope.calibration import Calibration, Facts
from flawscope.errors import ImageError
from flawscope.finding import Finding
from flawscope.result import Defect, Page, Result
from flawscope.runtimes.engine import Engines
from flawscope.scoring import Look, Working, find_boxes, first_look
from flawscope.stages import exposure, frames, fusion, regions, screening, verdict


def inspect(pages: list[Array], name: str, calibration: Calibration, engines: Engines) -> Result:
    findings = zoom(detect(pages, name, calibration, engines), calibration, engines)
    return outline(prompt(findings, calibration.facts, engines), calibration, engines)


def ground(pages: list[Array], name: str, calibration: Calibration, engines: Engines) -> list[Array]:
    judge = calibration.judge(engines)
    return [find_boxes(working, judge) for working in _frames(pages, name, calibration.facts)]


def detect(
    pages: list[Array], name: str, calibration: Calibration, engines: Engines, grounded: Sequence[Array] | None = None
) -> list[Finding]:
    """Without the boxes from `ground`, it finds them itself."""
    facts, judge = calibration.facts, calibration.judge(engines)
    findings = []
    for i, working in enumerate(_frames(pages, name, facts)):
        boxes = find_boxes(working, judge) if grounded is None else grounded[i]
        look = first_look(working, boxes, judge, facts.thresholds.gate * facts.thresholds.reject)
        anomaly_map = look.heat / np.float32(facts.thresholds.reject)
        height, width = working.frame.shape[:2]
        finding = Finding((height, width), look.score / facts.thresholds.reject, anomaly_map)
        if finding.score >= facts.thresholds.gate or zooming.expert_objects(look, facts.preset):
            chosen = np.array(zooming.regions_of(look, facts.preset), np.int64).reshape(-1, 4)
            finding = replace(
                finding,
                anomaly_map=look.unscreened,
                regions=chosen,
                missing=look.missing,
                kinds=look.kinds,
                frame=working.frame,
                boxes=boxes,
            )
        findings.append(finding)
    return findings


def zoom(findings: list[Finding], calibration: Calibration, engines: Engines) -> list[Finding]:
    return [_zoomed(finding, calibration, engines) for finding in findings]


def _zoomed(finding: Finding, calibration: Calibration, engines: Engines) -> Finding:
    if finding.regions is None or finding.frame is None or finding.boxes is None:
        return finding
    facts, judge = calibration.facts, calibration.judge(engines)
    working, scale = facts.working(finding.frame), np.float32(facts.thresholds.reject)
    closer = zooming.second_look(working, list(map(tuple, finding.regions.tolist())), finding.boxes, judge)
    look = Look(finding.anomaly_map, finding.anomaly_map, finding.missing)
    anomaly_map = zooming.combined(look, closer, facts.thresholds.zoom_gain, working, judge) / scale
    score = verdict.image_score(anomaly_map)
    if verdict.decide(score, facts.thresholds) == "pass":
        return Finding(finding.size_hw, score, anomaly_map)
    frame = finding.frame if facts.preset.sam else None
    return replace(finding, score=score, anomaly_map=anomaly_map, regions=None, missing=None, frame=frame)


def prompt(findings: list[Finding], facts: Facts, engines: Engines) -> list[Finding]:
    return [segmenting.with_prompts(finding, facts, engines) for finding in findings]


def outline(findings: list[Finding], calibration: Calibration, engines: Engines) -> Result:
    facts, ignored = calibration.facts, calibration.knowledge.ignored
    worst = max(range(len(findings)), key=lambda i: findings[i].score)
    pages = []
    for i, finding in enumerate(findings):
        decision = verdict.decide(finding.score, facts.thresholds)
        mask, anomaly_map = np.zeros(finding.size_hw, bool), finding.anomaly_map
        defects: tuple[Defect, ...] = ()
        if decision != "pass":
            mask, anomaly_map = segmenting.segment(finding, facts, engines)
            if ignored is not None:
                mask &= ~screening.ignored_on(ignored, mask.shape)
            defects = regions.measure(
                mask, finding.anomaly_map, _mm_per_px(finding, facts), finding.kinds, facts.descriptions
            )
        pages.append(Page(i + 1, decision, finding.score, defects))
        if i == worst:
            worst_mask, worst_map = mask, anomaly_map
    if facts.parts:
        worst_map = fusion.filled(worst_map, facts.thresholds.gate)
        if ignored is not None:
            worst_map *= ~screening.ignored_on(ignored, worst_map.shape)
    return Result(
        verdict=pages[worst].verdict,
        score=pages[worst].score,
        defects=pages[worst].defects,
        mask=worst_mask,
        anomaly_map=worst_map,
        width=worst_mask.shape[1],
        height=worst_mask.shape[0],
        review_threshold=facts.thresholds.review,
        thresholds_from=facts.thresholds.source,
        page=worst + 1,
        pages=tuple(pages) if len(pages) > 1 else (),
        **facts.made_by(),
    )


def _frames(pages: list[Array], name: str, facts: Facts) -> Iterator[Working]:
    for number, page in enumerate(pages, 1):
        called = name if len(pages) == 1 else f"{name}, page {number},"
        frame = frames.to_8_bit(page, facts.camera, called, facts.settings.name)
        working = facts.working(frame)
        if facts.exposure is None:
            frames.require_content(frame, called)
        elif fault := _camera_fault(working, facts.exposure, facts.camera):
            raise ImageError(f"{called} {fault}")
        yield working


def _camera_fault(working: Working, limits: exposure.Limits, camera: frames.Camera) -> str | None:
    enlarged = working.frame.shape[0] < 0.9 * min(camera.typical_hw[0], working.pixels.shape[0])
    return exposure.fault(exposure.Exposure.of(working.pixels), limits, enlarged=enlarged)


def _mm_per_px(finding: Finding, facts: Facts) -> float | None:
    """The scale was told for the good images. The same view at another resolution has larger or smaller pixels."""
    scale, camera = facts.settings.mm_per_px, facts.camera
    return scale * camera.typical_hw[1] / finding.size_hw[1] if scale and camera.fixed_size else scale
