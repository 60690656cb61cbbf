"""The way of one image, as the steps that the embedded runner calls in turn and that Triton chains.

ground:  pages -> Grounding DINO -> boxes                      only in a preset with a detector
detect:  pages -> tiles -> encoder -> memory, head -> map -> score
prompt:  regions -> SAM's encoder -> BPPC                      only for a part that does not pass
outline: SAM's decoder -> mask -> defects, likewise; the result
"""

from collections.abc import Iterator, Sequence

import numpy as np

from flawscope import segmenting
from flawscope.arrays import Array
from flawscope.calibration import Calibration, Facts
from flawscope.errors import EngineError
from flawscope.finding import Finding
from flawscope.result import Defect, Page, Result
from flawscope.runtimes.engine import Engines
from flawscope.scoring import Working, find_boxes, raw_map
from flawscope.stages import frames, regions, verdict


def ground(pages: list[Array], name: str, calibration: Calibration, engines: Engines) -> list[Array]:
    facts, knowledge = calibration.facts, calibration.knowledge
    return [find_boxes(working, knowledge, facts.preset, engines) for _, working in _frames(pages, name, facts)]


def detect(
    pages: list[Array], name: str, calibration: Calibration, engines: Engines, grounded: Sequence[Array] | None = None
) -> list[Finding]:
    """Without the boxes from `ground`, it finds them itself."""
    facts, knowledge = calibration.facts, calibration.knowledge
    findings = []
    for i, (frame, working) in enumerate(_frames(pages, name, facts)):
        boxes = find_boxes(working, knowledge, facts.preset, engines) if grounded is None else grounded[i]
        raw, kinds = raw_map(working, boxes, knowledge, facts.preset, engines)
        anomaly_map = raw / np.float32(facts.thresholds.reject)
        if not np.isfinite(anomaly_map).all():
            raise EngineError(f"{facts.target} gave scores that are not numbers for {name}. Try --precision fp32.")
        score, size_hw = verdict.image_score(anomaly_map), (frame.shape[0], frame.shape[1])
        if verdict.decide(score, facts.thresholds) == "pass":
            findings.append(Finding(size_hw, score, anomaly_map))
        else:
            findings.append(Finding(size_hw, score, anomaly_map, kinds, frame if facts.preset.sam else None, boxes))
    return findings


def prompt(findings: list[Finding], facts: Facts, engines: Engines) -> list[Finding]:
    return [segmenting.with_prompts(finding, facts, engines) for finding in findings]


def outline(findings: list[Finding], facts: Facts, engines: Engines) -> Result:
    worst = max(range(len(findings)), key=lambda i: findings[i].score)
    pages = []
    for i, finding in enumerate(findings):
        decision = verdict.decide(finding.score, facts.thresholds)
        mask, anomaly_map = np.zeros(finding.size_hw, bool), finding.anomaly_map
        defects: tuple[Defect, ...] = ()
        if decision != "pass":
            mask, anomaly_map = segmenting.segment(finding, facts, engines)
            defects = regions.measure(
                mask, finding.anomaly_map, _mm_per_px(finding, facts), finding.kinds, facts.descriptions
            )
        pages.append(Page(i + 1, decision, finding.score, defects))
        if i == worst:
            worst_mask, worst_map = mask, anomaly_map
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


def _frames(pages: list[Array], name: str, facts: Facts) -> Iterator[tuple[Array, Working]]:
    for number, page in enumerate(pages, 1):
        called = name if len(pages) == 1 else f"{name}, page {number},"
        frame = frames.to_8_bit(page, facts.camera, called, facts.settings.name)
        if not facts.parts:
            frames.require_content(frame, called)
        yield frame, Working.of(frame, facts.camera, facts.preset.side_patches, facts.patch_px)


def _mm_per_px(finding: Finding, facts: Facts) -> float | None:
    """The scale was told for the good images. The same view at another resolution has larger or smaller pixels."""
    scale, camera = facts.settings.mm_per_px, facts.camera
    return scale * camera.typical_hw[1] / finding.size_hw[1] if scale and camera.fixed_size else scale
