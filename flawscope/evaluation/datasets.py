"""Labelled folders, in the MVTec layout, VisA's, or as plain good and bad folders."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from flawscope.arrays import Array
from flawscope.common.listing import list_folder, some_names
from flawscope.errors import DatasetError
from flawscope.evaluation import masks, splits
from flawscope.io.images import find_images, read_pages

_GOOD = ("good", "ok", "normal", "pass")
_BAD = ("bad", "defective", "defect", "defects", "ng", "nok", "anomaly", "abnormal", "fail")

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Sample:
    image: Path
    kind: str | None  # None for a good part
    masks: tuple[Path, ...] = ()

    @property
    def defective(self) -> bool:
        return self.kind is not None

    @property
    def own_kind(self) -> str:
        """The name of its folder, unless that only says that it is defective."""
        return "" if self.kind is None or self.kind.lower() in _BAD else self.kind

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
    """The category in `root`, or else one for each subfolder that holds any. What is left out is logged."""
    if not root.is_dir():
        raise DatasetError(f"{root} is not a folder. Name a folder of labelled images.")
    own = _category(root)
    by_folder = {root: own} if own else {folder: _category(folder) for folder in _folders(root)}
    found = [each for each in by_folder.values() if each]
    if not found:
        raise DatasetError(
            f"{root} holds no labelled images. Use train/good and test/<kind> (MVTec), Data/Images/Normal and "
            "Data/Images/Anomaly (VisA), or good/ and bad/ with masks/ if you have them."
        )
    unlabelled = [folder for folder, category in by_folder.items() if not category and list_folder(folder).images]
    _tell(root.resolve().name, "folders whose images have no labels, and are left out", unlabelled)
    return found


def trial_samples(folder: Path) -> list[Sample]:
    """The labelled parts of one product. Those of an MVTec layout's `train` are not among them."""
    first, *more = find_categories(folder)
    if more:
        raise DatasetError(f"{folder} holds {1 + len(more)} products. Name the folder of one, such as {first.name}.")
    if not first.tests:
        raise DatasetError(f"{folder} holds no images. Put them into its folders good/ and bad/.")
    return list(first.tests)


def label_of(image: Path) -> bool | None:
    """Whether the folders that it lies in say that it is defective."""
    names = [folder.name.lower() for folder in image.absolute().parents][:3]
    for depth, name in enumerate(names):
        if name in (*_GOOD, *_BAD):
            return name in _BAD
        if name == "test" and depth == 1 and _child(image.absolute().parents[1], *_GOOD):
            return True
    return None


def _tell(category: str, what: str, paths: Sequence[Path]) -> None:
    if paths:
        _log.warning(f"{category}: {what}: {len(paths)} ({some_names(paths)}).")


def _folders(folder: Path | None) -> list[Path]:
    return sorted(p for p in folder.iterdir() if p.is_dir() and not p.name.startswith(".")) if folder else []


def _named(folder: Path | None, names: Iterable[str]) -> list[Path]:
    return [child for child in _folders(folder) if child.name.lower() in names]


def _child(folder: Path | None, *names: str) -> Path | None:
    return next(iter(_named(folder, names)), None)


def _category(folder: Path) -> Category | None:
    name, data, test = folder.resolve().name, _child(folder, "data"), _child(folder, "test")
    mask_folder = _child(data if data and not test else folder, *masks.FOLDERS)
    if test:
        train, good = _named(_child(folder, "train"), _GOOD), _named(test, _GOOD)
        bad = [kind for kind in _folders(test) if kind not in good]
    else:
        images = _child(data, "images") if data else folder
        train, good, bad = [], _named(images, _GOOD), _named(images, _BAD)
    if not good and not bad:
        return None
    files = _Files(name, find_images([folder]))
    references, good_tests = files.parts(train), files.parts(good)
    tests = [Sample(image, None) for image in good_tests] + files.defective(bad, mask_folder)
    _tell(name, "images in no folder of good parts, defective parts or masks, which are left out", files.unused())
    if test and not tests:
        return None
    whole = Category(name, tuple(references or good_tests), tuple(sorted(tests, key=lambda sample: sample.image)))
    return _official_split(whole, folder) if data and not test else whole


class _Files:
    """A category's image files, of which each must find its use or be told of."""

    def __init__(self, category: str, files: list[Path]) -> None:
        self._category, self._files = category, files
        self._used: set[Path] = set()
        self._masks: set[Path] = set()

    def _under(self, folder: Path | None) -> list[Path]:
        found = list_folder(folder).images if folder else []
        self._used.update(path.resolve() for path in found)
        return found

    def parts(self, folders: list[Path]) -> list[Path]:
        found = []
        for folder in folders:
            files = self._under(folder)
            beside, orphans = masks.among_parts(files, folder)
            _tell(self._category, "files that look like masks, but have no image and so are taken for parts", orphans)
            self._masks |= beside
            found += [path for path in files if path not in beside]
        return found

    def defective(self, folders: list[Path], mask_folder: Path | None) -> list[Sample]:
        by_kind, apart, samples = {folder: self.parts([folder]) for folder in folders}, self._under(mask_folder), []
        for folder, images in by_kind.items():
            theirs = _named(mask_folder, [*_GOOD, *(other.name.lower() for other in folders if other != folder)])
            own = [mask for mask in apart if not any(map(mask.is_relative_to, theirs))]
            found = masks.of_images(images, own + [mask for mask in self._masks if mask.is_relative_to(folder)])
            samples += [Sample(image, image.parent.name, tuple(found.get(image, ()))) for image in images]
        return samples

    def unused(self) -> list[Path]:
        return [path for path in self._files if path.resolve() not in self._used]


def _official_split(category: Category, folder: Path) -> Category:
    """VisA names its training and test images in a table beside the categories."""
    table = folder.resolve().parent / "split_csv" / "1cls.csv"
    if not table.exists():
        return category
    split = splits.read_split(table, category.name)
    if not split:
        _log.warning(f"{table} has no row for {category.name}, so its first good images are enrolled.")
        return category
    present = {splits.key_of(each.image): each.image for each in category.tests}
    _tell(
        category.name,
        f"images that {table.name} names, and that are not there",
        [Path(*key) for key in split if key not in present],
    )
    _tell(
        category.name,
        f"images that {table.name} does not name, and that are tested",
        [present[key] for key in present if key not in split],
    )
    train = {image for key, image in present.items() if split.get(key) == "train"}
    tests = tuple(each for each in category.tests if each.image not in train)
    return replace(category, good=tuple(image for image in category.good if image in train), tests=tests)
