"""CSV tables, with one row for each inspection."""

import csv
from collections.abc import Iterable, Sequence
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
    # Excel reads UTF-8 only after a byte order mark.
    with path.open("w", newline="", encoding="utf-8-sig", errors="backslashreplace") as file:
        writer = csv.DictWriter(file, columns, extrasaction="ignore")
        writer.writeheader()
        writer.writerows({name: _cell(value) for name, value in _flat(line).items()} for line in lines)


def _flat(line: dict[str, Any]) -> dict[str, Any]:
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
