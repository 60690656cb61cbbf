"""VisA's table of which images are for training, and which for testing."""

import csv
from pathlib import Path, PureWindowsPath

from flawscope.errors import DatasetError

_COLUMNS = ("object", "split", "image")
_SPLITS = ("train", "test")

ImageKey = tuple[str, ...]


def key_of(image: Path | str) -> ImageKey:
    """Its folder and name, with either kind of slash and in any case."""
    parts = image.parts if isinstance(image, Path) else PureWindowsPath(image).parts
    return tuple(part.casefold() for part in parts[-2:])


def read_split(table: Path, category: str) -> dict[ImageKey, str]:
    """The split of each image of the category that the table names."""
    try:
        lines = table.read_text("utf-8-sig").split("\n")
    except UnicodeDecodeError:
        raise DatasetError(f"{table} is not UTF-8 text. Save it as CSV UTF-8, or restore VisA's own file.") from None
    # A spreadsheet saves with the separator of its language, and may put a title above the header.
    for delimiter in ",;\t":
        reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
        rows = ([cell.strip() for cell in row] for row in reader)
        try:
            if header := next((row for row in rows if set(_COLUMNS) <= {cell.lower() for cell in row}), None):
                records = [(reader.line_num, dict(zip(map(str.lower, header), row, strict=False))) for row in rows]
                return _splits(records, table, category)
        except csv.Error as error:
            raise DatasetError(f"{table}, line {reader.line_num}: {error}. Restore VisA's own file.") from None
    raise DatasetError(f"{table} lacks the columns object, split and image. Restore VisA's own file.")


def _splits(records: list[tuple[int, dict[str, str]]], table: Path, category: str) -> dict[ImageKey, str]:
    found: dict[ImageKey, str] = {}
    for line, record in records:
        name, split, image = (record.get(column, "") for column in _COLUMNS)
        if name.casefold() != category.casefold():
            continue
        if split.lower() not in _SPLITS or not image:
            raise DatasetError(
                f"{table}, line {line}, has the split {split!r} and the image {image!r}. Give train or test and a path."
            )
        if found.setdefault(key_of(image), split.lower()) != split.lower():
            raise DatasetError(f"{table}, line {line}, puts {image!r} in both splits. Keep one of its rows.")
    return found
