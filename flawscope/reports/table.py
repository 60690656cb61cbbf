"""CSV tables, with one row for each inspection."""

import csv
import io
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

_FOUND = ("verdict", "score", "defects", "area_px", "area_mm2", "longest_px", "longest_mm", "kind", "page", "error")
_MADE_BY = ("thresholds_from", "recipe", "revision", "runtime", "precision")
REPORT_COLUMNS = ("image", *_FOUND, "overlay", "mask", *_MADE_BY, "reasons", "zones")
HISTORY_COLUMNS = (
    "time",
    "part_id",
    *_FOUND,
    "image",
    *_MADE_BY,
    "version",
    "image_lost",
    "reasons",
    "zones",
    "master",
)


def write_csv(path: Path, lines: Iterable[dict[str, Any]], columns: Sequence[str] = REPORT_COLUMNS) -> None:
    with path.open("wb") as file:
        file.writelines(csv_chunks(map(flat, lines), columns))


def csv_chunks(rows: Iterable[dict[str, Any]], columns: Sequence[str]) -> Iterator[bytes]:
    (text := io.StringIO()).write("\ufeff")  # Excel reads UTF-8 only after a byte order mark.
    writer = csv.DictWriter(text, columns, extrasaction="ignore")
    writer.writeheader()
    for row in rows:
        writer.writerow({name: _cell(value) for name, value in row.items()})
        if text.tell() > 2**16:
            yield text.getvalue().encode(errors="backslashreplace")
            text.seek(text.truncate(0))
    yield text.getvalue().encode(errors="backslashreplace")


def flat(line: dict[str, Any]) -> dict[str, Any]:
    defects = line["defects"]
    row = line | {"reasons": " ".join(line["reasons"]), "defects": len(defects) if line["verdict"] != "error" else None}
    row |= {"zones": "; ".join(zone["name"] for zone in line["zones"] if zone["verdict"] != "pass")}
    if defects:
        row |= {"area_px": sum(d["area"] for d in defects), "longest_px": max(d["length"] for d in defects)}
        row |= {"kind": defects[0]["kind"]}
    if defects and defects[0]["area_mm2"] is not None:
        row |= {"area_mm2": sum(d["area_mm2"] for d in defects), "longest_mm": max(d["length_mm"] for d in defects)}
    return row


def _cell(value: object) -> object:
    if isinstance(value, float):
        return f"{value:.6g}"
    # A spreadsheet would run such a file name as a formula.
    return f"'{value}" if isinstance(value, str) and value.startswith(tuple("=+-@\t\r")) else value
