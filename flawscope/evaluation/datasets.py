"""Labelled folders, in the MVTec layout, VisA's, or as plain good and bad folders."""

import csv
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

from flawscope.arrays import Array
from flawscope.errors import DatasetError
from flawscope.io.images import find_images, read_pages

_GOOD = ("good", "ok", "normal", "pass")
_BAD = ("bad", "defective", "defect", "defects", "ng", "nok", "anomaly", "abnormal", "fail")
_MASKS = ("masks", "mask", "ground_truth")
_MASK_ENDINGS = ("_mask", "_gt", "_label")


@dataclass(frozen=True)
class Sample:
    image: Path
    kind: str | None  # None for a good part
    masks: tuple[Path, ...] = ()

    @property
    def defective(self) -> bool:
        return self.kind is not None

    def truth(self, size_hw: tuple[int, ...]) -> Array | None:
        """The union of the masks, or None if there is none."""
        union = None
        for path in self.masks:
            mask = read_pages(path, path.name)[0]
            mask = mask.max(axis=2) if mask.ndim == 3 else mask
            if mask.shape != size_hw:
                raise DatasetError(
                    f"{path} is {mask.shape[1]}×{mask.shape[0]}, but its image is {size_hw[1]}×{size_hw[0]}. "
                    "Save each mask at its image's size."
                )
            # A mask is white on black, perhaps with soft edges, or holds small class numbers.
            inside = mask > (127 if mask.max() > 127 else 0)
            union = inside if union is None else union | inside
        return union


@dataclass(frozen=True)
class Category:
    name: str
    good: tuple[Path, ...]  # to enroll from, in order
    tests: tuple[Sample, ...]

    def split(self, shots: int) -> tuple[list[Path], list[Sample]]:
        """The first `shots` good images, and every test image that is not one of them."""
        references = list(self.good[:shots])
        return references, [sample for sample in self.tests if sample.image not in references]


def find_categories(root: Path) -> list[Category]:
    """The category in `root`, or else one for each subfolder that holds any."""
    if not root.is_dir():
        raise DatasetError(f"{root} is not a folder. Name a folder of labelled images.")
    own = _category(root)
    found = [own] if own else [each for folder in _folders(root) if (each := _category(folder))]
    if not found:
        raise DatasetError(
            f"{root} holds no labelled images. Use train/good and test/<kind> (MVTec), Data/Images/Normal and "
            "Data/Images/Anomaly (VisA), or good/ and bad/ with masks/ if you have them."
        )
    return found


def _folders(folder: Path | None) -> list[Path]:
    return sorted(p for p in folder.iterdir() if p.is_dir() and not p.name.startswith(".")) if folder else []


def _named(folder: Path | None, names: Iterable[str]) -> list[Path]:
    return [child for child in _folders(folder) if child.name.lower() in names]


def _child(folder: Path | None, *names: str) -> Path | None:
    return next(iter(_named(folder, names)), None)


def _category(folder: Path) -> Category | None:
    name, data = folder.resolve().name, _child(folder, "data")
    if test := _child(folder, "test"):
        kinds = _folders(test)
        good_tests = _named(test, _GOOD)
        good = find_images(_named(_child(folder, "train"), _GOOD))
        tests = _samples(good_tests, [kind for kind in kinds if kind not in good_tests], _child(folder, *_MASKS))
        return Category(name, tuple(good or find_images(good_tests)), tests) if tests else None
    images, masks = (_child(data, "images"), _child(data, "masks")) if data else (folder, _child(folder, *_MASKS))
    good_folders, bad_folders = _named(images, _GOOD), _named(images, _BAD)
    if not bad_folders and not good_folders:
        return None
    whole = Category(name, tuple(find_images(good_folders)), _samples(good_folders, bad_folders, masks))
    return _official_split(whole, folder) if data else whole


def _official_split(category: Category, folder: Path) -> Category:
    """VisA names its training and test images in a table beside the categories."""
    table = folder.resolve().parent / "split_csv" / "1cls.csv"
    if not table.exists():
        return category
    with table.open(newline="", encoding="utf-8-sig") as file:
        rows = csv.DictReader(file)
        if not {"object", "split", "image"} <= set(rows.fieldnames or ()):
            raise DatasetError(f"{table} lacks the columns object, split and image. Restore VisA's own file.")
        train = {
            Path(row["image"]).parts[-2:] for row in rows if (row["object"], row["split"]) == (category.name, "train")
        }
    good = tuple(path for path in category.good if path.parts[-2:] in train)
    return Category(category.name, good, tuple(each for each in category.tests if each.image.parts[-2:] not in train))


def _samples(good: list[Path], bad: list[Path], masks: Path | None) -> tuple[Sample, ...]:
    samples = [Sample(image, None) for image in find_images(good)]
    every_mask = find_images([masks] if masks else [])
    for folder in bad:
        files = find_images([folder])
        beside = {path for path in files if _key(path) != path.stem}
        theirs = set(find_images(_named(masks, [other.name.lower() for other in bad if other != folder])))
        masks_of = _mask_finder(sorted(beside) + [mask for mask in every_mask if mask not in theirs])
        samples += [Sample(image, image.parent.name, masks_of(image)) for image in files if image not in beside]
    return tuple(sorted(samples, key=lambda sample: sample.image))


def _key(mask: Path) -> str:
    return next((mask.stem[: -len(end)] for end in _MASK_ENDINGS if mask.stem.lower().endswith(end)), mask.stem)


def _mask_finder(masks: list[Path]) -> Callable[[Path], tuple[Path, ...]]:
    by_stem: dict[str, list[Path]] = {}
    by_folder: dict[str, list[Path]] = {}  # MVTec LOCO has a folder of masks for each image.
    for mask in masks:
        by_stem.setdefault(_key(mask), []).append(mask)
        by_folder.setdefault(mask.parent.name, []).append(mask)

    def masks_of(image: Path) -> tuple[Path, ...]:
        if image.stem in by_folder:
            return tuple(by_folder[image.stem])
        # Kinds may number their images alike, and then only the folder tells their masks apart.
        named = by_stem.get(image.stem, [])
        return tuple(named if len(named) == 1 else (mask for mask in named if mask.parent.name == image.parent.name))

    return masks_of
