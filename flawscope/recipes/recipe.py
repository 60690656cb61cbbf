"""The recipe: settings, good images and lessons. All else is derived from these."""

import hashlib
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from flawscope.arrays import Array
from flawscope.common.wording import counted
from flawscope.errors import RecipeError
from flawscope.io import cache
from flawscope.io.images import read_pages
from flawscope.models.presets import OwnExpert, Pixels
from flawscope.recipes.descriptions import MAX_DESCRIPTIONS, MAX_LENGTH
from flawscope.recipes.zones import MAX_ZONES, Tray, Zone

_MAX_RATE = 0.5

Ruling = Literal["good", "defective"]


class Settings(BaseModel):
    """What the user chose."""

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
    fixtured: bool | None = None  # These three are found from the good images where they are None.
    rotates: bool | None = None
    flips: bool | None = None
    checks_off: list[Literal["colour", "presence", "position", "taught"]] = []
    escape_rate: Annotated[float, Field(gt=0, le=_MAX_RATE)] | None = None  # It can only lower the threshold.
    threshold: Annotated[float, Field(ge=0.05, le=20)] | None = None  # for review, in place of what the rates give
    zones: Annotated[list[Zone], Field(max_length=MAX_ZONES)] = []
    tray: Tray | None = None  # The recipe's images are then of single pockets.


@dataclass(frozen=True)
class Reference:
    """A good image, as a PNG of its decoded pixels, or a TIFF if those are floats."""

    name: str
    png: bytes = field(repr=False)
    ruling: Ruling | None = field(default=None, kw_only=True)  # the user's, which overrules enrolment

    @cached_property
    def sha256(self) -> str:
        return hashlib.sha256(self.png).hexdigest()

    def pixels(self) -> Array:
        return read_pages(self.png, self.name)[0]


@dataclass(frozen=True)
class Lesson(Reference):
    """An image that the user labelled."""

    defective: bool
    mask: bytes | None = field(default=None, repr=False)  # a PNG, white on the defect
    kind: str = ""  # the user's name for the defect
    sample: bool = False  # whether it is one of a labelled sample of parts, and so may be judged wrongly


@dataclass(frozen=True)
class Suspect(Reference):
    """An enrolled image that is set aside, since it looks like a defective part."""

    score: float
    reasons: tuple[str, ...]


@dataclass(frozen=True)
class Recipe:
    settings: Settings
    references: tuple[Reference, ...]
    notes: tuple[str, ...] = ()  # what enrolment had to say about the images
    head: bytes | None = field(default=None, repr=False)  # a head that the user trained, as safetensors
    ignored: bytes | None = field(default=None, repr=False)  # a PNG, white where nothing counts
    lessons: tuple[Lesson, ...] = ()  # the oldest first
    zone_image: bytes | None = field(default=None, repr=False)  # what the zones were drawn on, as a reference is kept
    suspects: tuple[Suspect, ...] = ()  # among `references`, worst first, as enrolment found them
    ancestors: frozenset[str] = field(default=frozenset(), repr=False, compare=False)  # revisions that it was made from
    change: str = field(default="", repr=False, compare=False)  # how it was made from the last of them

    def changed(self, change: str, **fields: Any) -> "Recipe":
        """Its next revision."""
        return replace(self, ancestors=self.ancestors | {self.revision}, change=change, **fields)

    @property
    def good_images(self) -> tuple[Reference, ...]:
        enrolled = (each for each in self.references if each.ruling != "defective")
        return *enrolled, *(lesson for lesson in self.lessons if not lesson.defective)

    def without_lesson(self, number: int | None = None) -> "Recipe":
        """By its number from 1. Without one it is the last, which gives the revision before it again."""
        if not self.lessons or not (number is None or 1 <= number <= len(self.lessons)):
            held = counted(len(self.lessons), "lesson")
            raise RecipeError(f'Recipe "{self.name}" has {held}, so that one cannot be taken back.')
        gone = (number or len(self.lessons)) - 1
        return self.changed(
            f"took back {self.lessons[gone].name}", lessons=self.lessons[:gone] + self.lessons[gone + 1 :]
        )

    def suspecting(self, found: Iterable[Any]) -> "Recipe":
        """Each of `found` has an image's `sha256`, its `score` and its `reasons`."""
        images = {each.sha256: each for each in self.references}
        suspects = (Suspect(images[x.sha256].name, images[x.sha256].png, x.score, x.reasons) for x in found)
        return replace(self, suspects=tuple(suspects))

    @property
    def name(self) -> str:
        return self.settings.name

    @cached_property
    def revision(self) -> str:
        """Changes with anything that can change a result."""
        chosen = self.settings.model_dump(exclude_defaults=True)
        good = [reference.sha256 + (reference.ruling or "") for reference in self.references]
        lessons = [
            (each.sha256 + each.kind + "+" * each.sample, each.defective, sha256_of(each.mask)) for each in self.lessons
        ]
        later = filter(None, [sha256_of(self.ignored), lessons, sha256_of(self.zone_image)])
        return cache.fingerprint(chosen, good, sha256_of(self.head), *later)[:12]

    def save(self, path: str | os.PathLike[str], *, why: str = "", who: str | None = None, force: bool = False) -> None:
        """The file keeps its earlier revisions. Unless forced, this refuses to replace what it would lose."""
        from flawscope.recipes import store

        store.save(self, path, why=why, who=who, force=force)

    @classmethod
    def load(cls, path: str | os.PathLike[str], revision: str | None = None) -> "Recipe":
        from flawscope.recipes import store

        return store.load(path, revision)


def explain(error: ValidationError, given: Mapping[str, Any] | None = None) -> str:
    """With the settings that were `given`, a zone is called by its name."""
    first = error.errors()[0]
    place = list(first["loc"])
    if given and place[:1] == ["zones"] and place[1:] and isinstance(zone := given["zones"][place[1]], Mapping):
        place[1] = zone.get("name", place[1])
    if first["type"] == "missing":
        return f"{'.'.join(map(str, place))} is missing"
    cause = "no such setting exists" if first["type"] == "extra_forbidden" else first["msg"]
    cause = cause.removeprefix("Value error, ").lower()
    return f"{'.'.join(map(str, place))} is {first['input']!r:.60}: {cause}"


def sha256_of(data: bytes | None) -> str | None:
    return hashlib.sha256(data).hexdigest() if data else None
