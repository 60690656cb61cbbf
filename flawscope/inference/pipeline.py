"""The way of one image, as the steps that the embedded runner calls in turn and that Triton chains.

ground:  pages -> Grounding DINO -> boxes                      only in a preset with a detector
detect:  pages -> pockets, if they are trays -> tiles -> encoder -> checks -> maps, scores
zoom:    regions -> magnified -> encoder -> map -> score       only in a preset with zoom, past the early exit
prompt:  regions -> SAM's encoder -> BPPC                      only for a part that does not pass
outline: SAM's decoder -> mask -> defects, likewise; the result
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from flawscope.arrays import Array
from flawscope.calibration.artifact import Calibration, Metadata
from flawscope.errors import ImageError
from flawscope.inference import results, scoring, segment
from flawscope.inference.coarse import encode_frame, find_boxes
from flawscope.inference.preprocess import Preprocessed
from flawscope.inference.states import Failed, Finding, Suspicious
from flawscope.result import Result
from flawscope.runtimes.engine import Engines
from flawscope.stages import exposure, frames, pockets

_MAX_PARTS = 1024


def inspect(pages: list[Array], name: str, calibration: Calibration, engines: Engines) -> Result:
    findings = scored(pages, name, calibration, engines)
    return outline(prompt(findings, calibration.metadata, engines), calibration, engines)


def scored(pages: list[Array], name: str, calibration: Calibration, engines: Engines) -> list[Finding]:
    """As far as the verdict."""
    return zoom(detect(pages, name, calibration, engines), calibration, engines)


def ground(pages: list[Array], name: str, calibration: Calibration, engines: Engines) -> list[Array]:
    scorer = calibration.scorer(engines)
    return [find_boxes(image, scorer) for image, _, _ in _parts(pages, name, calibration.metadata, engines)]


def detect(
    pages: list[Array], name: str, calibration: Calibration, engines: Engines, grounded: Sequence[Array] | None = None
) -> list[Finding]:
    """Without the boxes from `ground`, it finds them itself."""
    metadata, scorer = calibration.metadata, calibration.scorer(engines)
    findings = []
    for i, (image, tray_hw, fault) in enumerate(_parts(pages, name, metadata, engines)):
        frame = encode_frame(image, scorer, grounded[i] if grounded else None)
        findings.append(replace(scoring.first_look(image, frame, scorer, metadata.thresholds), tray_hw=tray_hw))
        if fault and not isinstance(findings[-1], Failed):
            raise fault
    return findings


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
    return results.result_of(findings, calibration, engines)


def _parts(
    pages: list[Array], name: str, metadata: Metadata, engines: Engines
) -> Iterator[tuple[Preprocessed, tuple[int, ...], ImageError | None]]:
    """Each with the size of its tray. Where only some pockets look like a fault of the camera, they may be empty."""
    tray = metadata.settings.tray
    if tray and len(pages) * tray.columns * tray.rows > _MAX_PARTS:
        raise ImageError(f"{name} has {len(pages)} trays, with over {_MAX_PARTS:,} pockets. Send them one by one.")
    for number, page in enumerate(pages, 1):
        called = name if len(pages) == 1 else f"{name}, page {number},"
        cut = {called: page}
        if tray:
            boxes = metadata.pockets(page.shape, called)
            cut = {f"Pocket {pocket} of {called}": pockets.cut(page, box) for pocket, box in boxes.items()}
        seen = [_checked(pixels, part, metadata, engines) for part, pixels in cut.items()]
        if (first := seen[0][1]) and all(fault for _, fault in seen):
            raise first
        yield from ((image, page.shape[:2] if tray else (), fault) for image, fault in seen)


def _checked(pixels: Array, name: str, metadata: Metadata, engines: Engines) -> tuple[Preprocessed, ImageError | None]:
    image = metadata.preprocessed(frames.to_8_bit(pixels, metadata.camera, name, metadata.settings.name))
    if metadata.conclusions is None:
        frames.require_content(image.frame, name)
        return image, None
    working_height = image.tiling.grid_hw[0] * image.tiling.patch_px
    enlarged = image.size_hw[0] < 0.9 * min(metadata.camera.typical_hw[0], working_height)
    fault = exposure.fault(image.exposure(engines), metadata.conclusions.exposure, enlarged=enlarged)
    return image, ImageError(f"{name} {fault}") if fault else None
