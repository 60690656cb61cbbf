"""Filling the cache for a folder of recipes, so that no request waits for an export or a calibration."""

import json
import os
import sys
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path

from flawscope.calibration import fit
from flawscope.calibration.artifact import Calibration
from flawscope.errors import FlawscopeError, ServerError
from flawscope.io import cache
from flawscope.io.images import printable
from flawscope.models.networks import Network
from flawscope.recipes.recipe import Recipe
from flawscope.recipes.store import recipe_files
from flawscope.runtimes.target import Target
from flawscope.serving import processes
from flawscope.serving.manifest import Manifest

_HOSTED = "dinov2_encoder"  # CLIP is too large for each instance of a step to hold one.

Stamps = dict[Path, tuple[int, int, int]]


def stamps(recipes: Path) -> Stamps:
    """These change whenever a recipe does."""
    found = {}
    for path in recipe_files(recipes):
        with suppress(OSError):
            status = path.stat()
            found[path] = (status.st_ino, status.st_size, status.st_ctime_ns)
    return found


def prepare(recipes: Path, target: Target, serving: Manifest | None = None, *, hosts: bool = True) -> Manifest:
    """A recipe that is broken now stays as it is in `serving`. Without `hosts`, every network is a Triton model."""
    manifest = Manifest(target=target, calibrations={}, broken={}, engines={})
    for path in recipe_files(recipes):
        name = os.fsencode(path.stem).decode(errors="replace")
        try:
            folder = _calibrated(path, target)
            engines = _engines_of(folder, target)
        except (FlawscopeError, OSError) as error:
            manifest.broken[name] = printable(str(error))
            if serving is None or name not in serving.calibrations:
                continue
            folder = serving.calibrations[name]
            engines = _engines_of(folder, target)
        manifest.calibrations[name] = folder
        preset = Calibration.load(folder).metadata.preset
        if hosts and preset.encoder.kind == _HOSTED:
            manifest.hosted = sorted({*manifest.hosted, encoder := preset.encoder.model_dump_json()})
            if not preset.zoom:  # No other step calls it.
                del engines[encoder]
        manifest.engines |= engines
    if not manifest.calibrations:
        causes = manifest.broken.values() or ["Make one with `flawscope enroll`, and name it NAME.recipe."]
        raise ServerError(" ".join([f"{recipes} holds no recipe that can be served.", *causes]))
    return manifest


def engines_for(networks: Iterable[Network], target: Target) -> dict[str, str]:
    names = {}
    for network in networks:
        target.graph_file(network)
        names[network.model_dump_json()] = target.engine_name(network)
    return names


def renew(manifest: Manifest) -> None:
    """Marks its cache entries as used. Triton reads them again whenever it restarts."""
    target = manifest.target
    for folder in manifest.calibrations.values():
        cache.renewed(folder)
    for network in map(Network.model_validate_json, (*manifest.engines, *manifest.hosted)):
        target.graph_file(network)
    if target.int8_images:
        cache.renewed(cache.root() / "int8-images" / target.int8_images)


def _engines_of(folder: Path, target: Target) -> dict[str, str]:
    return engines_for(Calibration.load(folder).metadata.preset.inspecting(), target)


def _calibrated(path: Path, target: Target) -> Path:
    folder = fit.place_of(Recipe.load(path), target)
    if cache.renewed(folder):
        return folder
    arguments = (path.absolute(), json.dumps(asdict(target)))
    return Path(processes.in_child(__spec__.name, *arguments, what=f"Calibrating {path.name}"))


if __name__ == "__main__":
    processes.answer(lambda: fit.calibration_folder(Recipe.load(sys.argv[1]), Target(**json.loads(sys.argv[2]))))
