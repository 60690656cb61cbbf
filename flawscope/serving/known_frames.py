"""Two frames for each recipe, and what the engines that calibrated it make of them. A server must answer alike."""

import sys
from collections.abc import Sequence
from functools import cache as memoised
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from flawscope.arrays import Array
from flawscope.calibration.artifact import Calibration, Metadata
from flawscope.checks import SURFACE
from flawscope.inference import pipeline
from flawscope.inference.states import Finding
from flawscope.io import cache
from flawscope.serving import processes

_SQUARE = 8  # px
_TOLERANCE = 0.1  # of a score. The cache may have been filled on another machine of the same kind.


def frames(metadata: Metadata) -> list[Array]:
    """Like no part, so that every engine runs, and yet in shades that the camera gives. Each has another half even."""
    (height, width), camera = metadata.camera.typical_hw, metadata.camera
    highlight = min(metadata.conclusions.exposure.highlight, 240) if metadata.conclusions else 240
    size = (2, height // _SQUARE + 1, width // _SQUARE + 1)
    shades = np.random.default_rng(0).integers(2, size=size, dtype=np.uint8) * np.uint8(highlight)
    shades[0, : size[1] // 2] = shades[1, :, : size[2] // 2] = highlight // 2
    if camera.white is not None and (camera.narrow or camera.floats):
        shades = (camera.black + (camera.white - camera.black) * (shades / 256 + 1 / 512)).astype(np.float32)
    return [cv2.resize(each, (width, height), interpolation=cv2.INTER_NEAREST) for each in shades]


def place_of(calibration: Path) -> Path:
    code = cache.code_digest("flawscope.serving:known_frames.py")
    return cache.root() / "known-frames" / cache.fingerprint(calibration.name, code)


def expected(calibration: Path) -> list[Finding]:
    """For the calibration in that folder."""
    build = partial(processes.in_child, __spec__.name, calibration, what="Trying the engines")
    folder = cache.built(place_of(calibration), build)
    return [Finding.from_bytes(path.read_bytes()) for path in sorted(folder.iterdir())]


def fault(answer: Finding, number: int, known: Sequence[Finding]) -> str | None:
    """What is wrong with the answer to the frame of that `number`."""
    gaps = [np.linalg.norm(answer.anomaly_map - each.anomaly_map) for each in known]
    if not gaps[number] <= min(gaps):
        return "a frame got another frame's map"
    ours, theirs = answer.scores[SURFACE], known[number].scores[SURFACE]
    if not abs(ours - theirs) <= _TOLERANCE * theirs:
        return f"a frame that scored {theirs:.3g} when it was calibrated now scores {ours:.3g}"
    return None


def _write(source: Path, folder: Path) -> str:
    calibration = Calibration.load(source).for_parts()
    engines = memoised(calibration.metadata.target.engine)
    for number, frame in enumerate(frames(calibration.metadata)):
        (found,) = pipeline.scored([frame], "A known frame", calibration, engines)
        (folder / str(number)).write_bytes(found.to_bytes())
    return ""


if __name__ == "__main__":
    processes.answer(lambda: _write(*map(Path, sys.argv[1:])))
