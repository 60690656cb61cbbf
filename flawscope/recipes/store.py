"""Storing recipes: one writer at a time, nothing overwritten unasked, and every revision kept."""

import getpass
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path

from flawscope.common.wording import counted
from flawscope.errors import RecipeError
from flawscope.io.atomic import sole_writer
from flawscope.io.images import printable
from flawscope.recipes import file
from flawscope.recipes.file import Revision
from flawscope.recipes.recipe import Recipe, sha256_of

Place = str | os.PathLike[str]


def recipe_files(recipes: Path) -> list[Path]:
    found = sorted(recipes.iterdir()) if recipes.is_dir() else [recipes]
    return [path for path in found if path.suffix.lower() == ".recipe" and not path.name.startswith(".")]


def load(path: Place, revision: str | None = None) -> Recipe:
    with file.opened(Path(path)) as stored:
        if revision is None:
            return stored.recipe()
        trail = _trail(stored)[0]
        if len({each.revision for each in trail if each.revision.startswith(revision)}) != 1 or not revision:
            held = ", ".join(dict.fromkeys(each.revision for each in trail))
            raise RecipeError(f"{revision!r} names no single revision of {path}. It holds: {held}.")
        entry = next(each for each in reversed(trail) if each.revision.startswith(revision))
        return stored.recipe(entry if stored.revisions else None)


def revisions(path: Place) -> list[Revision]:
    """The audit trail, oldest first. The last is the current one."""
    with file.opened(Path(path)) as stored:
        return _trail(stored)[0]


@contextmanager
def changing(path: Place) -> Iterator[Recipe]:
    """The stored recipe, which no other program can save over until the block ends."""
    load(path)  # A wrong path must not leave a lock behind.
    with _writing(Path(path)):
        yield load(path)


def save(recipe: Recipe, path: Place, *, why: str = "", who: str | None = None, force: bool = False) -> None:
    path = Path(path)
    with _writing(path), ExitStack() as held:
        if not force:
            require_replaceable(path, recipe)
        old, trail, files = None, list[Revision](), dict[str, bytes]()
        with suppress(RecipeError):  # There is no recipe there, or a damaged one that `force` gives up.
            stored = held.enter_context(file.opened(path))
            stored.recipe()
            old, (trail, files) = stored, _trail(stored)
        contents, own = file.taken_apart(recipe)
        if not trail or trail[-1].contents_sha256 != sha256_of(contents):
            now, told = datetime.now(UTC), why or recipe.change or "saved"
            named = {"who": printable(who or login()), "why": printable(told)}
            trail.append(
                Revision(revision=recipe.revision, time=now, contents_sha256=str(sha256_of(contents)), **named)
            )
        file.write(path, contents, files | own, trail, old)


def restore(path: Place, revision: str, *, why: str = "", who: str | None = None) -> Recipe:
    """Make an earlier revision the current one. The trail keeps those in between."""
    with changing(path):
        recipe = load(path, revision)
        save(recipe, path, why=why or f"restored {recipe.revision}", who=who, force=True)
    return recipe


def require_replaceable(path: Path, new: Recipe | None, *, zero_shot: bool = False) -> None:
    """A slip such as `--out good/*`, forgetting the images, or two people at one recipe, must not cost anyone's work.

    Without the `new` recipe, it is asked ahead for one that is yet to be enrolled.
    """
    if not path.exists() or (path.is_file() and not path.stat().st_size):
        return
    try:
        old = load(path)
    except RecipeError as error:  # A damaged recipe, or one from a later release, may hold lessons too.
        cause = str(error) if path.suffix == ".recipe" else f"{path} exists, and is not a recipe."
        raise RecipeError(f"{cause} Move it, or save under another name.") from None
    if new and old.revision in (new.revision, *new.ancestors):
        return
    lost = ""
    if lessons := set(old.lessons) - set(new.lessons if new else ()):
        lost = counted(len(lessons), "lesson")
    elif rulings := {each for each in old.references if each.ruling} - set(new.references if new else ()):
        lost = counted(len(rulings), "ruling") + " on suspects"
    elif old.references and (not new.references if new else zero_shot):
        lost = counted(len(old.references), "good image")
    elif new and any(each.revision in new.ancestors for each in revisions(path)):
        lost = "a change that was saved meanwhile"
    if lost:
        raise RecipeError(
            f"{path} holds {lost}, which would be lost. Change that recipe, move it, or save under another name."
        )


def _trail(stored: file.RecipeFile) -> tuple[list[Revision], dict[str, bytes]]:
    """A file of an earlier format has no trail. What it holds then starts one, and needs the files given with it."""
    if stored.revisions:
        return list(stored.revisions), {}
    contents, files = file.taken_apart(recipe := stored.recipe())
    why = "saved before revisions were kept"
    return [
        Revision(revision=recipe.revision, time=None, who=None, why=why, contents_sha256=str(sha256_of(contents)))
    ], files


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        with sole_writer(path):
            yield
    except OSError as error:
        raise RecipeError(
            f"{path} cannot be written: {error.strerror}. Check the place, and its free disk space."
        ) from None


def login() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # A container's user may have no name.
        return "unknown"
