"""Reading a network's original .pth file, and renaming its weights for transformers' classes."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path

import torch
from torch import Tensor

from flawscope.errors import EngineError

State = dict[str, Tensor]


def read_state(path: Path, telltale: str, package: str) -> State:
    """The weights, if they have the key `telltale`. No code in the file is run."""
    try:
        stored = torch.load(path, map_location="cpu", weights_only=True)
        state = {name.removeprefix("module."): value for name, value in stored.get("model", stored).items()}
    except Exception as error:  # torch raises many kinds on a file that is not its own.
        raise EngineError(f"{path} is not a readable checkpoint ({type(error).__name__}). Download it again.") from None
    if telltale not in state:
        raise EngineError(f"{path} is not a checkpoint of {package}. Name one, a hub id or a transformers folder.")
    return state


def count(state: State, prefix: str) -> int:
    """How many numbered modules there are under a prefix."""
    return len({name.removeprefix(prefix).split(".")[0] for name in state if name.startswith(prefix)})


def renamed(state: State, rules: Sequence[tuple[str, str | Callable[[re.Match[str]], str]]]) -> State:
    """Every rule is applied in turn, as a regular expression."""

    def rename(name: str) -> str:
        for pattern, replacement in rules:
            name = re.sub(pattern, replacement, name)
        return name

    return {rename(name): value for name, value in state.items()}
