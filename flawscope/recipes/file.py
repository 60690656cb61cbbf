"""The recipe: one zip file with a manifest and the good images. All else is derived from these."""

import hashlib
import json
import os
import struct
import zipfile
import zlib
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from flawscope.arrays import Array
from flawscope.errors import RecipeError
from flawscope.io import cache
from flawscope.io.atomic import replacing
from flawscope.io.images import read_pages
from flawscope.models.presets import OwnExpert, Pixels
from flawscope.recipes.descriptions import MAX_DESCRIPTIONS, MAX_LENGTH

FORMAT = 2
_MANIFEST, _HEAD, _IGNORED = "manifest.json", "head.safetensors", "ignored.png"
_MAX_MANIFEST_BYTES = 16 * 2**20
_MAX_RATE = 0.5


class Settings(BaseModel):
    """What the user chose at enrolment."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    name: Annotated[str, Field(min_length=1, max_length=200)]
    preset: str
    networks: dict[str, str] = {}  # sources that replace the preset's, by role
    false_reject_rate: Annotated[float, Field(gt=0, le=_MAX_RATE)]
    mm_per_px: Annotated[float, Field(gt=0)] | None = None
    min_defect_size: Annotated[float, Field(ge=1)] | None = None  # px of the good images
    zoom: Literal["off"] | Pixels | None = None  # These three are the preset's where they are None.
    expert: OwnExpert | None = None
    diffusion_steps: Annotated[int, Field(ge=1, le=1000)] | None = None
    descriptions: Annotated[list[Annotated[str, Field(max_length=MAX_LENGTH)]], Field(max_length=MAX_DESCRIPTIONS)] = []


@dataclass(frozen=True)
class Reference:
    """A good image, as a PNG of its decoded pixels."""

    name: str
    png: bytes = field(repr=False)

    @cached_property
    def sha256(self) -> str:
        return hashlib.sha256(self.png).hexdigest()

    def pixels(self) -> Array:
        return read_pages(self.png, self.name)[0]


@dataclass(frozen=True)
class Lesson(Reference):
    """An image that the recipe got wrong."""

    defective: bool
    mask: bytes | None = field(default=None, repr=False)  # a PNG, white on the defect


class _Entry(BaseModel):
    name: str
    sha256: str


class _LessonEntry(_Entry):
    defective: bool
    mask_sha256: str | None


class _Manifest(BaseModel):
    model_config = ConfigDict(extra="forbid")

    format: Literal[1, 2]  # Format 2 only adds fields.
    settings: Settings
    references: list[_Entry]
    notes: list[str]
    head_sha256: str | None = None
    ignored_sha256: str | None = None
    lessons: list[_LessonEntry] = []


@dataclass(frozen=True)
class Recipe:
    settings: Settings
    references: tuple[Reference, ...]
    notes: tuple[str, ...] = ()  # what enrolment had to say about the images
    head: bytes | None = field(default=None, repr=False)  # a head that the user trained, as safetensors
    ignored: bytes | None = field(default=None, repr=False)  # a PNG, white where nothing counts
    lessons: tuple[Lesson, ...] = ()  # the oldest first

    @property
    def good_images(self) -> tuple[Reference, ...]:
        return *self.references, *(lesson for lesson in self.lessons if not lesson.defective)

    def without_lesson(self, number: int | None = None) -> "Recipe":
        """By its number from 1. Without one it is the last, which gives the revision before it again."""
        if not self.lessons or not (number is None or 1 <= number <= len(self.lessons)):
            raise RecipeError(
                f'Recipe "{self.name}" has {len(self.lessons)} lessons, so that one cannot be taken back.'
            )
        gone = (number or len(self.lessons)) - 1
        return replace(self, lessons=self.lessons[:gone] + self.lessons[gone + 1 :])

    @property
    def name(self) -> str:
        return self.settings.name

    @cached_property
    def revision(self) -> str:
        """Changes with anything that can change a result."""
        chosen = self.settings.model_dump(exclude_defaults=True)
        good = [reference.sha256 for reference in self.references]
        lessons = [(each.sha256, each.defective, _sha256(each.mask)) for each in self.lessons]
        return cache.fingerprint(chosen, good, _sha256(self.head), *filter(None, [_sha256(self.ignored), lessons]))[:12]

    def save(self, path: str | os.PathLike[str]) -> None:
        entries = [_Entry(name=reference.name, sha256=reference.sha256) for reference in self.references]
        manifest = _Manifest(
            format=2,
            settings=self.settings,
            references=entries,
            notes=list(self.notes),
            head_sha256=_sha256(self.head),
            ignored_sha256=_sha256(self.ignored),
            lessons=[
                _LessonEntry(
                    name=each.name, sha256=each.sha256, defective=each.defective, mask_sha256=_sha256(each.mask)
                )
                for each in self.lessons
            ],
        )
        members = {_member(i): reference.png for i, reference in enumerate(self.references)}
        optional = {_HEAD: self.head, _IGNORED: self.ignored}
        for i, lesson in enumerate(self.lessons):
            optional |= {_member(i, "lessons"): lesson.png, _member(i, "masks"): lesson.mask}
        try:
            with replacing(Path(path)) as partial, zipfile.ZipFile(partial, "w") as archive:
                archive.writestr(zipfile.ZipInfo(_MANIFEST), manifest.model_dump_json(indent=2))
                for member, data in (members | optional).items():
                    if data:
                        archive.writestr(zipfile.ZipInfo(member), data)
        except OSError as error:
            raise RecipeError(
                f"{path} cannot be written: {error.strerror}. Check the place, and its free disk space."
            ) from None

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Recipe":
        try:
            with Path(path).open("rb") as file:
                return _read(zipfile.ZipFile(file), Path(path))
        except RecipeError:
            raise
        except (FileNotFoundError, IsADirectoryError, PermissionError) as error:
            raise RecipeError(
                f"{path} cannot be read: {error.strerror}. Name a file from `flawscope enroll`."
            ) from None
        except (
            zipfile.BadZipFile,
            zlib.error,
            struct.error,
            OverflowError,
            OSError,
            EOFError,
            KeyError,
            ValueError,
            RuntimeError,
        ) as error:
            cause = explain(error) if isinstance(error, ValidationError) else error
            raise RecipeError(
                f"{path} is not a recipe, or is damaged ({cause}). Restore it, or enroll again."
            ) from None


def explain(error: ValidationError) -> str:
    first = error.errors()[0]
    return f"{'.'.join(map(str, first['loc']))} is {first['input']!r:.60}: {first['msg'].lower()}"


def _sha256(data: bytes | None) -> str | None:
    return hashlib.sha256(data).hexdigest() if data else None


def _member(index: int, folder: str = "good") -> str:
    return f"{folder}/{index:05d}.png"


def _read(archive: zipfile.ZipFile, path: Path) -> Recipe:
    # PNG does not compress further, so a true recipe never unpacks to much more than its own size.
    if sum(member.file_size for member in archive.infolist()) > 2 * path.stat().st_size + _MAX_MANIFEST_BYTES:
        raise ValueError("it unpacks to far more than its size")
    fields = json.loads(_unpacked(archive, _MANIFEST))
    if isinstance(fields, dict) and isinstance(fields.get("format"), int) and fields["format"] > FORMAT:
        raise RecipeError(f"{path} has format {fields['format']}, and this release reads {FORMAT}. Upgrade Flawscope.")
    manifest = _Manifest.model_validate(fields)
    references = tuple(
        Reference(entry.name, _checked(archive, _member(i), entry.sha256))
        for i, entry in enumerate(manifest.references)
    )
    head, ignored = (
        _optional(archive, _HEAD, manifest.head_sha256),
        _optional(archive, _IGNORED, manifest.ignored_sha256),
    )
    lessons = tuple(
        Lesson(
            entry.name,
            _checked(archive, _member(i, "lessons"), entry.sha256),
            entry.defective,
            _optional(archive, _member(i, "masks"), entry.mask_sha256),
        )
        for i, entry in enumerate(manifest.lessons)
    )
    return Recipe(manifest.settings, references, tuple(manifest.notes), head, ignored, lessons)


def _optional(archive: zipfile.ZipFile, member: str, sha256: str | None) -> bytes | None:
    return None if sha256 is None else _checked(archive, member, sha256)


def _checked(archive: zipfile.ZipFile, member: str, sha256: str) -> bytes:
    if _sha256(data := _unpacked(archive, member)) != sha256:
        raise ValueError(f"its {member} has changed")
    return data


def _unpacked(archive: zipfile.ZipFile, member: str) -> bytes:
    """A header may lie about the size. zipfile stops at that size only for Deflate, and only if it is asked to."""
    header = archive.getinfo(member)
    if header.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise ValueError(f"its {member} is compressed in an unusual way")
    with archive.open(header) as file:
        return file.read(header.file_size + 1)
