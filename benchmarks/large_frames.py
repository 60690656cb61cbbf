"""A drawn 12 px flaw on a generated 4096×3000 part, with a least defect size of 10: verdicts, time and memory."""

import resource
import tempfile
import time
from pathlib import Path

import cv2

import flawscope
from flawscope.arrays import Array
from flawscope.generated import specimen

FLAW_XY = (2310, 1410)


def frame(serial: int) -> Array:
    return cv2.resize(specimen(7, serial, size=1024, wear=0.3).image, (4096, 3000), interpolation=cv2.INTER_CUBIC)


def around_flaw(pixels: Array, share: float) -> Array:
    """`share` of each side."""
    left, top = (round(centre * (1 - share)) for centre in FLAW_XY)
    return pixels[top : top + round(3000 * share), left : left + round(4096 * share)]


if __name__ == "__main__":
    good, flawed = frame(4), cv2.circle(frame(4), FLAW_XY, 6, (20, 20, 20), cv2.FILLED)
    print("| frame | good | flawed | its worst defect | s | s a megapixel | peak GB |\n" + "|---" * 7 + "|")
    for share in (0.25, 0.5, 1):
        with tempfile.TemporaryDirectory() as scratch:
            for serial in range(4):
                cv2.imwrite(f"{scratch}/{serial}.bmp", around_flaw(frame(serial), share)[..., ::-1])
            inspector = flawscope.Inspector(flawscope.enroll(Path(scratch), "plate", min_defect_size=10))
        found = inspector.inspect(around_flaw(flawed, share))
        start = time.perf_counter()
        clean = inspector.inspect(around_flaw(good, share))
        seconds, peak = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
        place = (
            [round(axis - share * drawn) for axis, drawn in zip(found.defects[0].centre, FLAW_XY, strict=True)]
            if found.defects
            else None
        )
        verdicts = " | ".join(f"{each.verdict}, {each.score:.2f}" for each in (clean, found))
        times = f"{seconds:.2f} | {1e6 * seconds / clean.mask.size:.2f}"
        print(f"| {clean.width}×{clean.height} | {verdicts} | off by {place} px | {times} | {peak:.2f} |", flush=True)
