"""Weights from a model hub or a folder. Only export and training come here."""

import json
import re
import sys
from collections.abc import Collection, Mapping
from functools import partial
from pathlib import Path
from typing import Any

from flawscope.errors import EngineError
from flawscope.models import presets
from flawscope.privacy import import_without_telemetry

_COMMIT = re.compile(r".+@[0-9a-f]{40}")


def fetch(source: str, *, with_weights: bool = True) -> Path:
    """The local path of a network's source, downloaded if it is a hub id."""
    if Path(source).is_absolute():
        return Path(source)
    hub = import_without_telemetry("huggingface_hub")
    # Its HTTP library overflows on a timeout of over 24 days, which is how people say "never".
    settings: Any = import_without_telemetry("huggingface_hub.constants")
    settings.HF_HUB_ETAG_TIMEOUT = min(settings.HF_HUB_ETAG_TIMEOUT, 86400)
    if not sys.stderr.isatty():
        import_without_telemetry("huggingface_hub.utils").disable_progress_bars()
    repository, _, revision = source.partition("@")
    try:
        download = partial(hub.snapshot_download, repository, revision=revision or None)
        folder = Path(download(allow_patterns=["*.json"], ignore_patterns=["*/*"]))
        if with_weights and (folder / "model_index.json").exists():
            # A diffusers pipeline has a folder for each part. The checkpoint beside them holds the same again.
            download(allow_patterns=["*/*.json", "*/*.txt", "*/*model.safetensors"])
        elif with_weights:
            download(allow_patterns=["*.safetensors"], ignore_patterns=["*/*"])
            if not any(folder.glob("*.safetensors")):
                download(allow_patterns=["pytorch_model*.bin"])  # transformers reads these without running their code
        return folder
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
    return f"{source.partition('@')[0]}@{fetch(source, with_weights=False).name}"


def pin_all(preset: str, sources: Mapping[str, str], roles: Collection[str]) -> dict[str, str]:
    """The user's sources, with those of `roles` pinned, and with the preset's own where it does not pin them."""
    networks = presets.resolve(preset, sources).roles()
    pinned = {role: pin(networks[role].source) for role in roles if role in networks}
    own = {role: network.source for role, network in presets.named(preset).roles().items()}
    return {role: source for role, source in {**sources, **pinned}.items() if source != own.get(role)}


def clip_family(folder: Path) -> str:
    config = folder / "config.json"
    family = json.loads(config.read_bytes()).get("model_type") if config.exists() else None
    if family not in ("clip", "siglip"):
        raise EngineError(f"{folder} holds {family or 'no model'}. Name a CLIP or SigLIP model in transformers' form.")
    return family


def load_pretrained(model_class: Any, folder: Path, state: dict[str, Any] | None = None, **options: Any) -> Any:
    """A frozen model from a folder, or from `state` read from a file. transformers only warns of missing weights."""
    import torch
    from transformers.utils import logging

    logging.disable_progress_bar()
    logging.set_verbosity_error()
    model, loading = model_class.from_pretrained(
        None if state else folder, state_dict=state, dtype=torch.float32, output_loading_info=True, **options
    )
    if loading["missing_keys"]:
        raise EngineError(
            f"{folder} does not hold a {model_class.__name__}: it lacks {min(loading['missing_keys'])}. "
            "Name weights of that architecture."
        )
    return model.eval().requires_grad_(False)
