"""The way of one image, as the steps that the embedded runner calls in turn and that Triton chains.

detect:  pages -> 8 bits -> tiles -> encoder -> map -> score
report:  verdict -> outlines and sizes, only for a part that does not pass -> result
"""

import numpy as np

from flawscope.arrays import Array
from flawscope.calibration import Calibration, Facts
from flawscope.errors import EngineError
from flawscope.finding import Finding
from flawscope.result import Page, Result
from flawscope.runtimes.engine import Engines
from flawscope.scoring import Working, raw_map
from flawscope.stages import frames, regions, verdict


def detect(pages: list[Array], name: str, calibration: Calibration, engines: Engines) -> list[Finding]:
    facts = calibration.facts
    findings = []
    for number, page in enumerate(pages, 1):
        called = name if len(pages) == 1 else f"Page {number} of {name}"
        frame = frames.to_8_bit(page, facts.camera, called, facts.settings.name)
        working = Working.of(frame, facts.camera, facts.preset)
        heat = raw_map(working, calibration.memory, facts.preset, engines) / np.float32(facts.thresholds.reject)
        if not np.isfinite(heat).all():
            raise EngineError(f"{facts.target} gave scores that are not numbers for {called}. Try --precision fp32.")
        findings.append(Finding((page.shape[0], page.shape[1]), verdict.image_score(heat), regions.smooth_map(heat)))
    return findings


def report(findings: list[Finding], facts: Facts) -> Result:
    worst = max(range(len(findings)), key=lambda i: findings[i].score)
    pages = []
    for i, finding in enumerate(findings):
        decision = verdict.decide(finding.score, facts.thresholds)
        mask, defects = np.zeros(finding.size_hw, bool), ()
        if decision != "pass":
            level = min(facts.thresholds.review, float(finding.anomaly_map.max()))
            mask = regions.to_mask(regions.outline_margin(finding.anomaly_map, level), finding.size_hw)
            defects = regions.measure(mask, finding.anomaly_map, _mm_per_px(finding, facts))
        pages.append(Page(i + 1, decision, finding.score, defects))
        if i == worst:
            worst_mask = mask
    return Result(
        verdict=pages[worst].verdict,
        score=pages[worst].score,
        defects=pages[worst].defects,
        mask=worst_mask,
        anomaly_map=findings[worst].anomaly_map,
        width=worst_mask.shape[1],
        height=worst_mask.shape[0],
        review_threshold=facts.thresholds.review,
        thresholds_from=facts.thresholds.source,
        page=worst + 1,
        pages=tuple(pages) if len(pages) > 1 else (),
        **facts.made_by(),
    )


def _mm_per_px(finding: Finding, facts: Facts) -> float | None:
    """The scale was told for the good images. The same view at another resolution has larger or smaller pixels."""
    scale, camera = facts.settings.mm_per_px, facts.camera
    return scale * camera.typical_hw[1] / finding.size_hw[1] if scale and camera.fixed_size else scale
