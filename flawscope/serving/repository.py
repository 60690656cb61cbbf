"""Composing a model repository from model_repository/ and ensembles/, with engines in Python or in native backends."""

import json
import shutil
from dataclasses import asdict
from pathlib import Path
from typing import Any

from flawscope import defaults
from flawscope.models.networks import Network
from flawscope.serving import configs, contract
from flawscope.serving.manifest import Home, Manifest

PYTHON = "python"

_ALWAYS_PYTHON = ("sd_upscaler", "expert")


def write(manifest: Manifest, home: Home, backend: str) -> None:
    write_steps(manifest, home, backend, defaults.MAX_QUEUE)
    add_ensembles(home)


def write_steps(manifest: Manifest, home: Home, backend: str, max_queue: int) -> None:
    """All but the ensembles, which are what clients call."""
    add_engines(manifest, home, backend)
    for step in contract.STEPS:
        config = configs.read(configs.models_folder() / step)
        if config.HasField("dynamic_batching"):
            config.dynamic_batching.default_queue_policy.max_queue_size = max_queue
        _add(home, config, script=configs.models_folder() / step)
    home.point_at(manifest)


def add_ensembles(home: Home) -> None:
    for ensemble in reversed(contract.ENSEMBLES):  # Once the default one is ready, all are.
        if not (home.models / ensemble).exists():  # It does if Triton died while it was loading them.
            _add(home, configs.read(configs.ensembles_folder() / ensemble))


def add_engines(manifest: Manifest, home: Home, backend: str) -> None:
    """Those that the repository lacks, and the manifest itself."""
    target = manifest.target
    for described, name in manifest.engines.items():
        network = Network.model_validate_json(described)
        if (home.models / name).exists():
            continue
        template = configs.models_folder() / network.kind
        config = configs.read(template)
        config.name = name
        if backend == PYTHON or network.kind in _ALWAYS_PYTHON:
            for key, value in (("network", described), ("target", json.dumps(asdict(target)))):
                config.parameters[key].string_value = value
            _add(home, config, script=template)
            continue
        from flawscope.serving import native

        _add(home, config, files=native.adapt(config, network, target, backend))
    home.add(manifest)


def _add(home: Home, config: Any, script: Path | None = None, files: dict[str, Path] | None = None) -> None:
    """A running Triton watches the repository, so a model appears there whole."""
    staged = home.folder / "staged"
    shutil.rmtree(staged, ignore_errors=True)
    (staged / "1").mkdir(parents=True)
    (staged / configs.CONFIG_FILE).write_text(configs.render(config), "utf-8")
    if script:
        shutil.copyfile(script / "1" / "model.py", staged / "1" / "model.py")
        (staged / "1" / "__pycache__").touch()  # Python would write there, and Triton take that for a new version.
    for name, source in (files or {}).items():
        shutil.copyfile(source, staged / "1" / name)
    home.models.mkdir(exist_ok=True)
    staged.rename(home.models / config.name)
