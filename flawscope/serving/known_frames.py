"""Two frames for each recipe, and what the engines that calibrated it make of them. A server must answer alike."""

import sys
from collections.abc import Sequence
from dataclasses import replace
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
from flawscope.stages import exposure

_SQUARE, _LIGHT = 8, 240  # px; a shade
_TOLERANCE = 0.1  # of a score. The cache may have been filled on another machine of the same kind.


def frames(metadata: Metadata) -> list[Array]:
    """Like no part, so that every engine runs. Each has another half even."""
    height, width = metadata.camera.typical_hw
    size = (2, height // _SQUARE + 1, width // _SQUARE + 1)
    shades = np.random.default_rng(0).integers(2, size=size, dtype=np.uint8) * np.uint8(_LIGHT)
    shades[0, : size[1] // 2] = shades[1, :, : size[2] // 2] = _LIGHT // 2
    return [cv2.resize(each, (width, height), interpolation=cv2.INTER_NEAREST) for each in shades]


def accepting(calibration: Calibration) -> Calibration:
    """One that takes those frames, though they show no tray and no camera would give them."""
    metadata = calibration.for_parts().metadata
    changes = {
        "camera": replace(metadata.camera, narrow=False),
        "conclusions": metadata.conclusions and replace(metadata.conclusions, exposure=exposure.UNLIMITED),
    }
    return replace(calibration, metadata=metadata.model_copy(update=changes))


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
    calibration = accepting(Calibration.load(source))
    engines = memoised(calibration.metadata.target.engine)
    for number, frame in enumerate(frames(calibration.metadata)):
        (found,) = pipeline.scored([frame], "A known frame", calibration, engines)
        (folder / str(number)).write_bytes(found.to_bytes())
    return ""


if __name__ == "__main__":
    processes.answer(lambda: _write(*map(Path, sys.argv[1:])))
