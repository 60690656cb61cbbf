"""Telling masks from parts in a labelled folder, and finding each part's own."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from flawscope.errors import ImageError
from flawscope.io.images import read_pages

FOLDERS = ("masks", "mask", "ground_truth")
_ENDINGS = ("_mask", "_gt", "_label")
_MOST_CLASSES = 16
_FLAT_SHARE = 0.9  # of a mask's pixels, at least, lie at its two ends; the rest are soft edges


def _by_stem(images: Iterable[Path]) -> dict[str, list[Path]]:
    found = defaultdict(list)
    for image in images:
        found[image.stem.casefold()].append(image)
    return found


def _less_ending(mask: Path) -> str:
    stem = mask.stem.casefold()
    return next((stem.removesuffix(end) for end in _ENDINGS if stem.endswith(end)), stem)


def among_parts(files: Sequence[Path], folder: Path) -> tuple[set[Path], list[Path]]:
    """The masks among the files of `folder`, and the files that would be masks if they had an image.

    A name is not enough: `missing_label.png` and `solder_mask.png` are defective parts.
    """
    apart = {path for path in files if any(x.lower() in FOLDERS for x in path.relative_to(folder).parts[:-1])}
    named = [path for path in files if path in apart or _less_ending(path) != path.stem.casefold()]
    painted = [path for path in named if _is_painted(path)]
    stems = {path.stem.casefold() for path in set(files) - apart.intersection(painted)}
    masks = {
        path for path in painted if _less_ending(path) in stems or (path in apart and path.stem.casefold() in stems)
    }
    return masks, [path for path in painted if path not in masks]


def _is_painted(path: Path) -> bool:
    try:
        pixels = read_pages(path, path.name)[0][::2, ::2]
    except ImageError:  # As a part, it gets this error again, and is reported.
        return False
    margin = (float(pixels.max()) - float(pixels.min())) / 32
    at_ends = (pixels <= pixels.min() + margin) | (pixels >= pixels.max() - margin)
    return bool(at_ends.mean() >= _FLAT_SHARE or len(np.unique(pixels)) <= _MOST_CLASSES)


def of_images(images: Sequence[Path], masks: Iterable[Path]) -> dict[Path, list[Path]]:
    """A mask has its image's name, perhaps with an ending. MVTec LOCO has a folder of that name for each image."""
    by_stem, homes, found = _by_stem(images), {image.parent for image in images}, defaultdict(list)
    for mask in sorted(masks):
        folder = mask.parent.name.casefold()
        in_own_folder = folder in by_stem and folder not in FOLDERS and mask.parent not in homes
        names = [folder] if in_own_folder else [mask.stem.casefold(), _less_ending(mask)]
        namesakes = next((by_stem[name] for name in names if name in by_stem), [])
        # Kinds may number their images alike, and then only the folder tells their masks apart.
        kind = mask.parents[in_own_folder].name.casefold()
        of_kind = [image for image in namesakes if image.parent.name.casefold() == kind]
        if of_kind or len({image.parent for image in namesakes}) == 1:
            for image in of_kind or namesakes:
                found[image].append(mask)
    return found
