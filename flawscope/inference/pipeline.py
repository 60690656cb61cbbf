"""The way of one image, as the steps that the embedded runner calls in turn and that Triton chains.

ground:  pages -> Grounding DINO -> boxes                      only in a preset with a detector
detect:  pages -> tiles -> encoder -> checks -> maps, scores
zoom:    regions -> magnified -> encoder -> map -> score       only in a preset with zoom, past the early exit
prompt:  regions -> SAM's encoder -> BPPC                      only for a part that does not pass
outline: SAM's decoder -> mask -> defects, likewise; the result
"""

from collections.abc import Iterator, Sequence

import numpy as np

from flawscope.arrays import Array
from flawscope.calibration.artifact import Calibration, Metadata
from flawscope.errors import ImageError
from flawscope.inference import scoring, segment
from flawscope.inference.coarse import encode_frame, find_boxes
from flawscope.inference.preprocess import Preprocessed
from flawscope.inference.states import Failed, Finding, Suspicious
from flawscope.result import Defect, Page, Result
from flawscope.runtimes.engine import Engines
from flawscope.stages import exposure, frames, regions, screening, verdict


def inspect(pages: list[Array], name: str, calibration: Calibration, engines: Engines) -> Result:
    findings = zoom(detect(pages, name, calibration, engines), calibration, engines)
    return outline(prompt(findings, calibration.metadata, engines), calibration, engines)


def ground(pages: list[Array], name: str, calibration: Calibration, engines: Engines) -> list[Array]:
    scorer = calibration.scorer(engines)
    return [find_boxes(image, scorer) for image in _frames(pages, name, calibration.metadata)]


def detect(
    pages: list[Array], name: str, calibration: Calibration, engines: Engines, grounded: Sequence[Array] | None = None
) -> list[Finding]:
    """Without the boxes from `ground`, it finds them itself."""
    metadata, scorer = calibration.metadata, calibration.scorer(engines)
    return [
        scoring.first_look(
            image, encode_frame(image, scorer, grounded[i] if grounded else None), scorer, metadata.thresholds
        )
        for i, image in enumerate(_frames(pages, name, metadata))
    ]


def zoom(findings: list[Finding], calibration: Calibration, engines: Engines) -> list[Finding]:
    metadata, scorer = calibration.metadata, calibration.scorer(engines)
    return [
        scoring.second_look(each, metadata.preprocessed(each.frame), scorer, metadata.thresholds)
        if isinstance(each, Suspicious)
        else each
        for each in findings
    ]


def prompt(findings: list[Finding], metadata: Metadata, engines: Engines) -> list[Finding]:
    return [segment.with_prompts(each, metadata, engines) if isinstance(each, Failed) else each for each in findings]


def outline(findings: list[Finding], calibration: Calibration, engines: Engines) -> Result:
    metadata, ignored = calibration.metadata, calibration.fitted.ignored
    worst = max(range(len(findings)), key=lambda i: findings[i].score)
    pages = []
    for i, finding in enumerate(findings):
        mask, anomaly_map = np.zeros(finding.size_hw, bool), finding.anomaly_map
        defects: tuple[Defect, ...] = ()
        if isinstance(finding, Failed):
            mask, anomaly_map = segment.segment(finding, metadata, engines)
            if ignored is not None:
                mask &= ~screening.ignored_on(ignored, mask.shape)
            names = regions.Names(finding.reasons, finding.blame, finding.kinds, metadata.descriptions, finding.guesses)
            defects = regions.measure(mask, finding.anomaly_map, _mm_per_px(finding, metadata), names)
        pages.append(Page(i + 1, verdict.decide(finding.score), finding.score, defects, finding.reasons))
        if i == worst:
            worst_mask, worst_map = mask, anomaly_map
    return Result(
        verdict=pages[worst].verdict,
        score=pages[worst].score,
        reasons=pages[worst].reasons,
        check_scores=findings[worst].scores,
        defects=pages[worst].defects,
        mask=worst_mask,
        anomaly_map=worst_map,
        width=worst_mask.shape[1],
        height=worst_mask.shape[0],
        review_threshold=verdict.REVIEW,
        thresholds_from=metadata.thresholds.source,
        page=worst + 1,
        pages=tuple(pages) if len(pages) > 1 else (),
        **metadata.made_by(),
    )


def _frames(pages: list[Array], name: str, metadata: Metadata) -> Iterator[Preprocessed]:
    for number, page in enumerate(pages, 1):
        called = name if len(pages) == 1 else f"{name}, page {number},"
        image = metadata.preprocessed(frames.to_8_bit(page, metadata.camera, called, metadata.settings.name))
        if metadata.conclusions is None:
            frames.require_content(image.frame, called)
        elif fault := _camera_fault(image, metadata.conclusions.exposure, metadata.camera):
            raise ImageError(f"{called} {fault}")
        yield image


def _camera_fault(image: Preprocessed, limits: exposure.Exposure, camera: frames.Camera) -> str | None:
    enlarged = image.size_hw[0] < 0.9 * min(camera.typical_hw[0], image.pixels.shape[0])
    return exposure.fault(exposure.Exposure.of(image.pixels), limits, enlarged=enlarged)


def _mm_per_px(finding: Finding, metadata: Metadata) -> float | None:
    """The scale was told for the good images. The same view at another resolution has larger or smaller pixels."""
    scale, camera = metadata.settings.mm_per_px, metadata.camera
    return scale * camera.typical_hw[1] / finding.size_hw[1] if scale and camera.fixed_size else scale
