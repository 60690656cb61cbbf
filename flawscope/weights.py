"""Weights from a model hub or a folder. Only export and training come here."""

import re
import sys
from pathlib import Path
from typing import Any

from flawscope.errors import EngineError
from flawscope.privacy import import_without_telemetry

_COMMIT = re.compile(r".+@[0-9a-f]{40}")


def fetch(source: str, patterns: tuple[str, ...] = ("*.json", "*.safetensors", "*.model", "*.txt")) -> Path:
    """The local path of a network's source, downloaded if it is a hub id."""
    if Path(source).is_absolute():
        return Path(source)
    hub = import_without_telemetry("huggingface_hub")
    if not sys.stderr.isatty():
        import_without_telemetry("huggingface_hub.utils").disable_progress_bars()
    repository, _, revision = source.partition("@")
    try:
        return Path(hub.snapshot_download(repository, revision=revision or None, allow_patterns=list(patterns)))
    except Exception as error:  # The hub's client passes on the errors of its HTTP library.
        reason = str(error).strip().partition("\n")[0]
        raise EngineError(
            f"{repository} is not a local path, and could not be downloaded ({reason}). Check the name and the "
            "network, name a local folder with --network, or copy a filled Flawscope cache to this machine."
        ) from None


def pin(source: str) -> str:
    """A source that will mean the same weights later: an absolute path, or a hub id with its commit."""
    if Path(source).exists():
        return str(Path(source).resolve())
    if Path(source).is_absolute():
        raise EngineError(f"There are no weights at {source}. Check the path.")
    if _COMMIT.fullmatch(source):
        return source
    return f"{source.partition('@')[0]}@{fetch(source, ('config.json',)).name}"


def load_pretrained(model_class: Any, folder: Path, **options: Any) -> Any:
    """A frozen transformers model. One that the folder does not fill is an error, where transformers only warns."""
    import torch
    from transformers.utils import logging

    logging.disable_progress_bar()
    logging.set_verbosity_error()
    model, loading = model_class.from_pretrained(folder, dtype=torch.float32, output_loading_info=True, **options)
    if loading["missing_keys"]:
        raise EngineError(
            f"{folder} does not hold a {model_class.__name__}: it lacks {min(loading['missing_keys'])}. "
            "Name weights of that architecture."
        )
    return model.eval().requires_grad_(False)
