"""Flawscope and anomalib side by side, from file to result, taking turns on the same images.

python -m venv /tmp/peer && /tmp/peer/bin/pip install anomalib==2.9.0 openvino onnx onnxscript
python benchmarks/peer.py /tmp/peer/bin/python DATA/bottle DATA/screw DATA/capsule
"""

import argparse
import subprocess
import tempfile
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import PIL.Image
from timing import in_turns, timer

import flawscope
from flawscope.evaluation.datasets import Category, find_categories

SHOTS, GOOD_SHARE = 4, 0.95


def as_png(image: Path, folder: Path) -> Path:
    copy = folder / f"{image.parent.name}-{image.stem}.png"
    with PIL.Image.open(image) as opened:
        opened.save(copy)
    return copy


def compare(python: Path, category: Category, parts: int, scratch: Path) -> str:
    references, tests = category.split(SHOTS)
    inspector = flawscope.Inspector(flawscope.enroll(references, category.name))
    good, flawed = ([each.image for each in tests if each.defective == side] for side in (False, True))
    good, flawed = (some[:: -(-len(some) // count)] for some, count in ((good, parts), (flawed, parts // 2)))
    outlined = [image for image in flawed if inspector.inspect(image).verdict != "pass"]
    command, pairs = [python, Path(__file__).with_name("peer_worker.py"), *references], []
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as worker:

        def peer(form: str, image: Path) -> float:
            assert worker.stdin and worker.stdout
            print(form, image, file=worker.stdin, flush=True)
            return float(worker.stdout.readline())

        peer("openvino", good[0])
        ours, fastest = timer(inspector.inspect), partial(peer, "openvino")
        for kinds in ((good, flawed), [[as_png(image, scratch) for image in some] for some in (good, flawed)]):
            on_good, on_flawed = (in_turns({"ours": ours, "peer": fastest}, some, 1) for some in kinds)
            pairs.append([np.median(times) for times in on_good.values()])
            pairs.append([GOOD_SHARE * np.mean(on_good[x]) + (1 - GOOD_SHARE) * np.mean(on_flawed[x]) for x in on_good])
        on_outlined = in_turns({"ours": ours, "peer": partial(peer, "torch")}, outlined, 1)
    pairs += [[np.median(times) for times in on_outlined.values()]] if outlined else []
    return " | ".join(f"{ours:.0f} / {theirs:.0f}: {theirs / ours:.2f}×" for ours, theirs in pairs)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("python", type=Path, help="of a venv with anomalib")
    parser.add_argument("folders", type=Path, nargs="+")
    parser.add_argument("--parts", type=int, default=20, help="good ones that are timed, and half as many defective")
    args = parser.parse_args()
    warnings.simplefilter("ignore", flawscope.EnrolmentWarning)
    print(
        "| ms, ours / the peer's | good | 95% good | good, PNG | 95% good, PNG | outlined, torch |\n" + "|---" * 6 + "|"
    )
    for category in (each for folder in args.folders for each in find_categories(folder)):
        with tempfile.TemporaryDirectory() as scratch:
            print(f"| {category.name} | {compare(args.python, category, args.parts, Path(scratch))} |", flush=True)
