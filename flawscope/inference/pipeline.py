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

from flawscope.arrays import Array
from flawscope.calibration.artifact import Calibration, Metadata
from flawscope.errors import ImageError
from flawscope.inference import refine, segment
from flawscope.inference.coarse import CoarseMap, Preprocessed, coarse_map, find_boxes
from flawscope.inference.states import Finding
from flawscope.result import Defect, Page, Result
from flawscope.runtimes.engine import Engines
from flawscope.stages import exposure, frames, fusion, regions, screening, verdict


def inspect(pages: list[Array], name: str, calibration: Calibration, engines: Engines) -> Result:
    findings = zoom(detect(pages, name, calibration, engines), calibration, engines)
    return outline(prompt(findings, calibration.metadata, engines), calibration, engines)


def ground(pages: list[Array], name: str, calibration: Calibration, engines: Engines) -> list[Array]:
    scorer = calibration.scorer(engines)
    return [find_boxes(working, scorer) for working in _frames(pages, name, calibration.metadata)]


def detect(
    pages: list[Array], name: str, calibration: Calibration, engines: Engines, grounded: Sequence[Array] | None = None
) -> list[Finding]:
    """Without the boxes from `ground`, it finds them itself."""
    metadata, scorer = calibration.metadata, calibration.scorer(engines)
    findings = []
    for i, working in enumerate(_frames(pages, name, metadata)):
        boxes = find_boxes(working, scorer) if grounded is None else grounded[i]
        look = coarse_map(working, boxes, scorer, metadata.thresholds.gate * metadata.thresholds.reject)
        anomaly_map = look.heat / np.float32(metadata.thresholds.reject)
        height, width = working.frame.shape[:2]
        finding = Finding((height, width), look.score / metadata.thresholds.reject, anomaly_map)
        if finding.score >= metadata.thresholds.gate or refine.expert_objects(look, metadata.preset):
            chosen = np.array(refine.regions_of(look, metadata.preset), np.int64).reshape(-1, 4)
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
    metadata, scorer = calibration.metadata, calibration.scorer(engines)
    working, scale = metadata.working(finding.frame), np.float32(metadata.thresholds.reject)
    closer = refine.refined_maps(working, list(map(tuple, finding.regions.tolist())), finding.boxes, scorer)
    look = CoarseMap(finding.anomaly_map, finding.anomaly_map, finding.missing)
    anomaly_map = refine.combined(look, closer, metadata.thresholds.zoom_gain, working, scorer) / scale
    score = verdict.image_score(anomaly_map)
    if verdict.decide(score, metadata.thresholds) == "pass":
        return Finding(finding.size_hw, score, anomaly_map)
    frame = finding.frame if metadata.preset.sam else None
    return replace(finding, score=score, anomaly_map=anomaly_map, regions=None, missing=None, frame=frame)


def prompt(findings: list[Finding], metadata: Metadata, engines: Engines) -> list[Finding]:
    return [segment.with_prompts(finding, metadata, engines) for finding in findings]


def outline(findings: list[Finding], calibration: Calibration, engines: Engines) -> Result:
    metadata, ignored = calibration.metadata, calibration.fitted.ignored
    worst = max(range(len(findings)), key=lambda i: findings[i].score)
    pages = []
    for i, finding in enumerate(findings):
        decision = verdict.decide(finding.score, metadata.thresholds)
        mask, anomaly_map = np.zeros(finding.size_hw, bool), finding.anomaly_map
        defects: tuple[Defect, ...] = ()
        if decision != "pass":
            mask, anomaly_map = segment.segment(finding, metadata, engines)
            if ignored is not None:
                mask &= ~screening.ignored_on(ignored, mask.shape)
            defects = regions.measure(
                mask, finding.anomaly_map, _mm_per_px(finding, metadata), finding.kinds, metadata.descriptions
            )
        pages.append(Page(i + 1, decision, finding.score, defects))
        if i == worst:
            worst_mask, worst_map = mask, anomaly_map
    if metadata.parts:
        worst_map = fusion.filled(worst_map, metadata.thresholds.gate)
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
        review_threshold=metadata.thresholds.review,
        thresholds_from=metadata.thresholds.source,
        page=worst + 1,
        pages=tuple(pages) if len(pages) > 1 else (),
        **metadata.made_by(),
    )


def _frames(pages: list[Array], name: str, metadata: Metadata) -> Iterator[Preprocessed]:
    for number, page in enumerate(pages, 1):
        called = name if len(pages) == 1 else f"{name}, page {number},"
        frame = frames.to_8_bit(page, metadata.camera, called, metadata.settings.name)
        working = metadata.working(frame)
        if metadata.exposure is None:
            frames.require_content(frame, called)
        elif fault := _camera_fault(working, metadata.exposure, metadata.camera):
            raise ImageError(f"{called} {fault}")
        yield working


def _camera_fault(working: Preprocessed, limits: exposure.Limits, camera: frames.Camera) -> str | None:
    enlarged = working.frame.shape[0] < 0.9 * min(camera.typical_hw[0], working.pixels.shape[0])
    return exposure.fault(exposure.Exposure.of(working.pixels), limits, enlarged=enlarged)


def _mm_per_px(finding: Finding, metadata: Metadata) -> float | None:
    """The scale was told for the good images. The same view at another resolution has larger or smaller pixels."""
    scale, camera = metadata.settings.mm_per_px, metadata.camera
    return scale * camera.typical_hw[1] / finding.size_hw[1] if scale and camera.fixed_size else scale
