"""FinePrompt's library of defect descriptions, and users' own files of the same form."""

import re
import tomllib
from collections.abc import Iterable
from importlib import resources
from pathlib import Path
from typing import Any

from flawscope.errors import RecipeError

MAX_DESCRIPTIONS, MAX_LENGTH = 64, 120
_EVERY_PRODUCT = "any"
_EXAMPLE = 'Write lines such as: bottle = ["a chipped rim", "a bubble"]'

Library = dict[str, list[str]]


def built_in() -> Library:
    return tomllib.loads(resources.files("flawscope").joinpath("data/descriptions.toml").read_text("utf-8"))


def read_toml(path: Path, example: str) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text("utf-8-sig"))
    except OSError as error:
        raise RecipeError(f"{path} cannot be read: {error.strerror}. Check the path.") from None
    except UnicodeDecodeError:
        raise RecipeError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        raise RecipeError(f"{path} is not valid TOML: {error}. {example}") from None


def read(path: Path) -> Library:
    library = read_toml(path, _EXAMPLE)
    for key, entries in library.items():
        if not isinstance(entries, list) or not all(isinstance(entry, str) for entry in entries):
            raise RecipeError(f"{path}: {key!r} is not a list of descriptions. {_EXAMPLE}")
    return library


def matching(library: Library, product: str) -> list[str]:
    """The lists that apply to a product, the most specific first, without repeats."""
    words = _words(product)
    # "chewinggum" is "chewing gum" too.
    keys = [key for key in library if set(_words(key) or [key]) <= set(words) or "".join(_words(key)) in words]
    keys.sort(key=lambda key: -len(_words(key)))
    keys += [key for key in library if _words(key) == [_EVERY_PRODUCT]]
    return without_repeats(entry for key in keys for entry in library[key])


def without_repeats(descriptions: Iterable[str]) -> list[str]:
    """The first of each that are the same but for case, spacing, punctuation, articles and plurals."""
    kept: dict[tuple[str, ...], str] = {}
    for text in descriptions:
        if key := tuple(word for word in _words(text) if word not in ("a", "an", "the")):
            kept.setdefault(key, " ".join(text.split()))
    return list(kept.values())


def _words(text: str) -> list[str]:
    """Numbers, and words cut so that singular and plural are the same."""
    return [re.sub(r"(?<=\w{3})[es]+$", "", each) for each in re.findall(r"[^\W\d_]+|\d+", text.casefold())]
