"""The cache of derived things: exported graphs and calibrations. An entry is a folder that is whole or absent."""

import functools
import hashlib
import json
import os
import shutil
import uuid
from collections.abc import Callable
from contextlib import suppress
from importlib import resources
from pathlib import Path

import platformdirs
from filelock import FileLock

from flawscope.io.atomic import flush

RENEW_SECONDS = 60  # A server marks its entries as used this often.


def root() -> Path:
    return Path(os.environ.get("FLAWSCOPE_CACHE") or platformdirs.user_cache_dir("flawscope")).absolute()


def fingerprint(*parts: object) -> str:
    """A short digest of JSON values."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:16]


def entry(kind: str, key: str, build: Callable[[Path], object]) -> Path:
    """The entry's folder. If it is missing, `build` fills a folder that then takes its place."""
    return built(root() / kind / key, build)


def built(folder: Path, build: Callable[[Path], object]) -> Path:
    """As `entry`, anywhere."""
    key = folder.name
    if renewed(folder):
        return folder
    folder.parent.mkdir(parents=True, exist_ok=True)
    with lock(folder.parent, key):
        if folder.is_dir():  # Another process built it while this one waited.
            return folder
        for stale in folder.parent.glob(f".{key}.*partial"):
            shutil.rmtree(stale, ignore_errors=True)
        partial = unfinished(folder.parent, key)
        partial.mkdir()
        try:
            build(partial)
            for path in filter(Path.is_file, partial.rglob("*")):
                flush(path)
            partial.rename(folder)
        finally:
            shutil.rmtree(partial, ignore_errors=True)
    return folder


def renewed(folder: Path) -> bool:
    """Whether the entry is there. Its time then says that it was used just now, which keeps it from being pruned."""
    with suppress(OSError):  # The cache may be read-only.
        os.utime(folder)
    return folder.is_dir()


def lock(parent: Path, key: str) -> FileLock:
    return FileLock(parent / f".{key}.lock")


def unfinished(parent: Path, key: str) -> Path:
    """A name of its own, since the child of a builder that was killed may still be writing."""
    return parent / f".{key}.{uuid.uuid4().hex}.partial"


@functools.cache
def code_digest(*patterns: str) -> str:
    """A digest of source files, named as "package:glob". In a key, it keeps an entry from outliving its maker."""
    digest = hashlib.sha256()
    for pattern in patterns:
        package, glob = pattern.split(":")
        if not (paths := sorted(Path(str(resources.files(package))).glob(glob))):
            raise LookupError(f"No source file matches {pattern!r}, so cache entries would outlive changes to it.")
        for path in paths:
            digest.update(path.read_bytes())
    return digest.hexdigest()
