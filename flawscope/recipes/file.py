"""A recipe's file: a zip of a manifest and of the files that it names by their digests.

From format 3 on it also holds its earlier revisions, which share those files.
"""

import json
import struct
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

from pydantic import AwareDatetime, BaseModel, ConfigDict, ValidationError

from flawscope.errors import RecipeError
from flawscope.io.atomic import replacing
from flawscope.io.formats import suffix_of
from flawscope.recipes.recipe import Lesson, Recipe, Reference, Ruling, Settings, explain, sha256_of

FORMAT = 3
_MANIFEST = "manifest.json"
_MAX_MANIFEST_BYTES = 16 * 2**20
_DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    struct.error,
    OverflowError,
    OSError,
    EOFError,
    LookupError,
    ValueError,
    RuntimeError,
)


class _Entry(BaseModel):
    name: str
    sha256: str
    ruling: Ruling | None = None


class _LessonEntry(_Entry):
    defective: bool
    mask_sha256: str | None
    kind: str = ""
    sample: bool = False


class _SuspectEntry(BaseModel):
    sha256: str
    score: float
    reasons: tuple[str, ...]


class _Contents(BaseModel):
    """One revision."""

    model_config = ConfigDict(extra="forbid")

    settings: Settings
    references: list[_Entry]
    notes: list[str]
    head_sha256: str | None = None
    ignored_sha256: str | None = None
    zone_image_sha256: str | None = None
    lessons: list[_LessonEntry] = []
    suspects: list[_SuspectEntry] = []


class Revision(BaseModel):
    """An entry of the audit trail."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    revision: str
    time: AwareDatetime | None  # None, like `who`, for what a file of an earlier format held
    who: str | None
    why: str
    contents_sha256: str


class _Manifest(_Contents):
    format: Literal[1, 2, 3]
    revisions: list[Revision] = []  # the oldest first


def taken_apart(recipe: Recipe) -> tuple[bytes, dict[str, bytes]]:
    """Its contents as JSON, and every file that those name, by digest."""
    contents = _Contents(
        settings=recipe.settings,
        references=[_Entry(name=each.name, sha256=each.sha256, ruling=each.ruling) for each in recipe.references],
        notes=list(recipe.notes),
        head_sha256=sha256_of(recipe.head),
        ignored_sha256=sha256_of(recipe.ignored),
        zone_image_sha256=sha256_of(recipe.zone_image),
        lessons=[
            _LessonEntry(
                name=x.name,
                sha256=x.sha256,
                defective=x.defective,
                mask_sha256=sha256_of(x.mask),
                kind=x.kind,
                sample=x.sample,
            )
            for x in recipe.lessons
        ],
        suspects=[_SuspectEntry(sha256=x.sha256, score=x.score, reasons=x.reasons) for x in recipe.suspects],
    )
    listed = contents.model_dump_json().encode()
    others = filter(
        None, (listed, recipe.head, recipe.ignored, recipe.zone_image, *(each.mask for each in recipe.lessons))
    )
    images = {each.sha256: each.png for each in (*recipe.references, *recipe.lessons)}
    return listed, images | {str(sha256_of(data)): data for data in others}


class RecipeFile:
    """One that is open for reading."""

    def __init__(self, archive: zipfile.ZipFile, path: Path) -> None:
        # PNG does not compress further, so a true recipe never unpacks to much more than its own size.
        if sum(member.file_size for member in archive.infolist()) > 2 * path.stat().st_size + _MAX_MANIFEST_BYTES:
            raise ValueError("it unpacks to far more than its size")
        self._archive, self._path = archive, path
        fields = json.loads(self._unpacked(_MANIFEST))
        if isinstance(fields, dict) and isinstance(fields.get("format"), int) and fields["format"] > FORMAT:
            raise RecipeError(
                f"{path} has format {fields['format']}, and this release reads {FORMAT}. Upgrade Flawscope."
            )
        self._manifest = manifest = _Manifest.model_validate(fields)
        self.revisions = manifest.revisions
        self.members = {Path(name).stem: name for name in archive.namelist() if name.startswith("files/")}
        if manifest.format < 3:
            named = {"head.safetensors": manifest.head_sha256, "ignored.png": manifest.ignored_sha256}
            named |= {f"good/{i:05d}.png": each.sha256 for i, each in enumerate(manifest.references)}
            for i, lesson in enumerate(manifest.lessons):
                named |= {f"lessons/{i:05d}.png": lesson.sha256, f"masks/{i:05d}.png": lesson.mask_sha256}
            self.members = {sha256: name for name, sha256 in named.items() if sha256}

    def recipe(self, revision: Revision | None = None) -> Recipe:
        """By default, the current one."""
        with _explained(self._path):
            told = _Contents.model_validate_json(self.file(revision.contents_sha256)) if revision else self._manifest
            references = (Reference(each.name, self.file(each.sha256), ruling=each.ruling) for each in told.references)
            lessons = (
                Lesson(x.name, self.file(x.sha256), x.defective, self._optional(x.mask_sha256), x.kind, x.sample)
                for x in told.lessons
            )
            head, ignored, drawn_on = map(
                self._optional, (told.head_sha256, told.ignored_sha256, told.zone_image_sha256)
            )
            recipe = Recipe(
                told.settings, tuple(references), tuple(told.notes), head, ignored, tuple(lessons), drawn_on
            )
            return recipe.suspecting(told.suspects)

    def file(self, sha256: str) -> bytes:
        with _explained(self._path):
            if sha256_of(data := self._unpacked(member := self.members[sha256])) != sha256:
                raise ValueError(f"its {member} has changed")
            return data

    def _optional(self, sha256: str | None) -> bytes | None:
        return None if sha256 is None else self.file(sha256)

    def _unpacked(self, member: str) -> bytes:
        """A header may lie about the size. zipfile stops at that size only for Deflate, and only if it is asked to."""
        header = self._archive.getinfo(member)
        if header.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise ValueError(f"its {member} is compressed in an unusual way")
        with self._archive.open(header) as file:
            return file.read(header.file_size + 1)


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    try:
        yield
    except RecipeError:
        raise
    except (FileNotFoundError, IsADirectoryError, PermissionError) as error:
        raise RecipeError(f"{path} cannot be read: {error.strerror}. Name a file from `flawscope enroll`.") from None
    except _DAMAGE as error:
        cause = explain(error) if isinstance(error, ValidationError) else error
        raise RecipeError(f"{path} is not a recipe, or is damaged ({cause}). Restore it, or enroll again.") from None


@contextmanager
def opened(path: Path) -> Iterator[RecipeFile]:
    with _explained(path):
        archive = zipfile.ZipFile(path)
    with archive:
        with _explained(path):
            file = RecipeFile(archive, path)
        yield file


def write(
    path: Path, contents: bytes, files: dict[str, bytes], revisions: Sequence[Revision], old: RecipeFile | None
) -> None:
    """It replaces `path` at once. Every file that the `old` one holds is carried over."""
    manifest = _Manifest(**json.loads(contents), format=3, revisions=list(revisions))
    with replacing(path) as partial, zipfile.ZipFile(partial, "w") as archive:
        archive.writestr(zipfile.ZipInfo(_MANIFEST), manifest.model_dump_json(indent=2))
        for sha256 in {**(old.members if old else {}), **files}:
            data = files[sha256] if sha256 in files or old is None else old.file(sha256)
            archive.writestr(zipfile.ZipInfo(f"files/{sha256}{'.json' if data[:1] == b'{' else suffix_of(data)}"), data)
