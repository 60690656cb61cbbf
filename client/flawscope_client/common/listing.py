"""Which files under a folder may be images of parts. In doubt one is, since it then gets a verdict or an error."""

import codecs
import os
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from pathlib import Path

# Beside this file, these folders hold a report's pictures and not parts.
REPORT_MARKER, REPORT_PICTURES = ".flawscope-report", ("overlays", "masks")
# Formats that cannot be decoded are here too. So a damaged or text-like one is never taken for a note.
_IMAGES = {
    *(".png", ".jpg", ".jpeg", ".jpe", ".jfif", ".tif", ".tiff", ".bmp", ".dib", ".webp", ".jp2", ".j2k", ".tga"),
    *(".pgm", ".ppm", ".pbm", ".pnm", ".pam", ".pfm", ".svg", ".xpm", ".xbm", ".eps", ".fits"),
    *(".gif", ".heic", ".heif", ".avif", ".jxl", ".exr", ".raw", ".dng", ".cr2", ".cr3", ".nef", ".arw", ".dcm"),
}
_NOT_IMAGES = {
    *(".tmp", ".temp", ".part", ".partial", ".crdownload", ".filepart", ".lock"),
    *(".txt", ".log", ".csv", ".tsv", ".json", ".jsonl", ".xml", ".html", ".md", ".ini", ".toml", ".yaml", ".yml"),
    *(".pdf", ".doc", ".docx", ".xls", ".xlsx", ".ppt", ".pptx", ".odt", ".ods"),
    *(".db", ".sqlite", ".sqlite-wal", ".sqlite-shm", ".recipe", ".lnk", ".exe", ".dll", ".pyc"),
    *(".zip", ".7z", ".rar", ".tar", ".gz", ".tgz", ".xz", ".mp4", ".mov", ".mkv", ".avi", ".ts", ".webm", ".wmv"),
}
_HIDDEN = (".", "~$")  # Office keeps the second beside an open document.
_SAMPLE_BYTES = 4096
_CONTROL_BYTES = frozenset(range(32)) - frozenset(b"\t\n\f\r\x1b")
_NETPBM = tuple(b"P%c%c" % (kind, space) for kind in b"1234567Ff" for space in b" \t\r\n")  # These begin as text.


@dataclass
class Listing:
    images: list[Path] = field(default_factory=list)  # sorted; with any folder that cannot be read, as it may hold some
    skipped: list[Path] = field(default_factory=list)  # A hidden folder is one of these, whatever it holds.

    def note(self) -> str:
        """What to tell people of the skipped ones."""
        if len(self.skipped) == 1:
            return f"Skipped 1 file that is hidden, temporary or no image: {some_names(self.skipped)}."
        return f"Skipped {len(self.skipped)} files that are hidden, temporary or no images: {some_names(self.skipped)}."


def some_names(paths: Collection[Path]) -> str:
    """Quoted, since a name may hold control characters."""
    return ", ".join([*(repr(path.name) for path in sorted(paths)[:5]), *["…"] * (len(paths) > 5)])


def list_given(paths: Iterable[Path]) -> Listing:
    """What a command was given: a file is taken whatever its name. Raises ValueError for a folder with no image."""
    found = Listing()
    for path in paths:
        listing = list_folder(path) if path.is_dir() else Listing([path])
        if not listing.images:
            skipped = f" {listing.note()}" if listing.skipped else ""
            raise ValueError(f"{path} holds no image files.{skipped} Name images, or a folder of them.")
        found.images += listing.images
        found.skipped += listing.skipped
    return found


def list_folder(folder: Path, without: Path | None = None) -> Listing:
    """With its subfolders, except `without`. Links are followed, and each folder is visited once."""
    found, seen = Listing(), {without.resolve()} if without else set()

    def visit(parent: Path) -> None:
        if parent.resolve() in seen:
            return
        seen.add(parent.resolve())
        try:
            with os.scandir(parent) as listed:
                entries = {entry.name: entry for entry in listed}
        except OSError:
            found.images.append(parent)
            return
        for name in sorted(entries, key=os.path.normcase):
            path, entry = parent / name, entries[name]
            if name.startswith(_HIDDEN) or (name in REPORT_PICTURES and REPORT_MARKER in entries):
                found.skipped.append(path)
            elif _is_folder(entry):
                visit(path)
            else:
                (found.images if _may_be_image(path, entry) else found.skipped).append(path)

    visit(folder)
    return found


def _is_folder(entry: os.DirEntry[str]) -> bool:
    try:
        return entry.is_dir()
    except OSError:  # a link that leads in a circle, or into a folder that is shut
        return False


def _may_be_image(path: Path, entry: os.DirEntry[str]) -> bool:
    suffix = path.suffix.lower()
    if suffix in _NOT_IMAGES:
        return False
    try:
        if not entry.is_file():  # A pipe would block its reader. A broken link may be a part that is missing.
            return not path.exists()
        if suffix in _IMAGES:
            return True
        with path.open("rb") as file:
            start = file.read(_SAMPLE_BYTES)
    except OSError:
        return True
    return not start or start.startswith(_NETPBM) or not _is_text(start)


def _is_text(start: bytes) -> bool:
    try:
        codecs.getincrementaldecoder("utf-8")().decode(start)
    except UnicodeDecodeError:
        return False
    # The raw pixels of a mid-grey frame are all letters, but come in no lines.
    return _CONTROL_BYTES.isdisjoint(start) and (b"\n" in start or len(start) < _SAMPLE_BYTES)
