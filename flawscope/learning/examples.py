"""What a head is trained on: generated parts, or labelled folders, as square images with masks."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from flawscope.arrays import Array
from flawscope.errors import DatasetError
from flawscope.evaluation.datasets import Sample, find_categories
from flawscope.generated import FLAWS, specimen
from flawscope.io import cache
from flawscope.io.images import read_pages
from flawscope.stages import frames

# Model-written. Several wordings for each keep the head from leaning on one.
_PRODUCTS = {
    "sheet": ("fabric", "steel sheet", "wooden board", "ceramic slab", "surface"),
    "plate": ("metal bracket", "plastic cover", "stamped plate", "part"),
    "disc": ("washer", "gear", "cap", "glass lens"),
    "rod": ("shaft", "bolt", "fuse", "cartridge"),
    "board": ("circuit board", "connector", "module"),
    "lumps": ("tablet", "biscuit", "sweet", "product"),
}
FLAW_WORDINGS = {
    "scratch": ("a scratch", "a scratched surface", "scratch marks"),
    "crack": ("a crack", "a split", "a fissure"),
    "dent": ("a dent", "an uneven surface", "a blister"),
    "hole": ("a hole", "pitting", "a puncture"),
    "stain": ("a stain", "discolouration", "an oil spot"),
    "contamination": ("contamination", "foreign matter", "dirt"),
    "fibre": ("a stray fibre", "a loose thread", "a hair"),
    "chip": ("a chipped edge", "a broken corner", "a piece broken off"),
    "burr": ("a burr", "flash", "excess material"),
    "deformation": ("a deformed shape", "a bent edge", "a squeezed side"),
    "abrasion": ("a worn surface", "a rough patch", "peeling"),
    "misprint": ("faulty print", "smeared ink", "missing letters"),
}
_FLAWS_IN_TURN = (0, 1, 1, 2, 3)
_WEAR = 1.5
_FIRST_PRODUCT = 10_000  # past those of the demo, the tests and INT8 calibration


@dataclass(frozen=True)
class Example:
    image: Array  # uint8, about square
    mask: Array
    product: str
    kind: int = -1  # an index of FLAWS, where there is just one flaw and it is known


@dataclass(frozen=True)
class Examples:
    title: str
    key: str  # changes with the examples' content
    makers: Sequence[Callable[[], list[Example]]]
    generated: bool


def generated(count: int, seed: int, side: int) -> Examples:
    def make(index: int) -> list[Example]:
        part = specimen(
            _FIRST_PRODUCT + index, seed, flaws=_FLAWS_IN_TURN[index % len(_FLAWS_IN_TURN)], size=side, wear=_WEAR
        )
        names = _PRODUCTS[part.family]
        kind = list(FLAWS).index(part.kinds[0]) if len(part.kinds) == 1 else -1
        return [Example(part.image, part.mask, names[index // 30 % len(names)], kind)]

    key = cache.fingerprint(seed, cache.code_digest("flawscope.generated:*.py", "flawscope.learning:examples.py"))
    return Examples(f"{count} generated parts", key, [partial(make, index) for index in range(count)], True)


def labelled(folder: Path) -> Examples:
    """As in the paper, a data set's test images are trained on, since only they have masks."""
    samples = [(each.name, sample) for each in find_categories(folder) for sample in each.tests]
    usable = [(name, sample) for name, sample in samples if sample.masks or not sample.defective]
    if not any(sample.masks for _, sample in usable):
        raise DatasetError(f"{folder} has no defect masks. Add them, or leave out --data to train on generated parts.")
    files = [path for _, sample in usable for path in (sample.image, *sample.masks)]
    key = cache.fingerprint([(str(path.resolve()), path.stat().st_size, path.stat().st_mtime_ns) for path in files])
    title = f"{len(usable)} images of {folder.resolve().name}"
    return Examples(title, key, [partial(_pieces, name, sample) for name, sample in usable], False)


def _pieces(product: str, sample: Sample) -> list[Example]:
    """A long image is cut into pieces that are about square."""
    pixels = read_pages(sample.image, str(sample.image))[0]
    image = frames.to_8_bit(pixels, frames.ANY_CAMERA, str(sample.image), product)
    truth = sample.truth(image.shape[:2])
    mask = np.zeros(image.shape[:2], bool) if truth is None else truth
    axis = int(np.argmax(mask.shape))
    count = round(max(mask.shape) / min(mask.shape))
    pairs = zip(np.array_split(image, count, axis), np.array_split(mask, count, axis), strict=True)
    return [Example(piece, piece_mask, product) for piece, piece_mask in pairs]
