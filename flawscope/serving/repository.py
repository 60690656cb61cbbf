"""Composing the model repository for a folder of recipes, from model_repository/ and ensembles/."""

import shutil
from pathlib import Path
from typing import Any

from flawscope.calibrating import calibration_folder
from flawscope.calibration import Calibration
from flawscope.errors import FlawscopeError, ServerError
from flawscope.networks import Network
from flawscope.recipe import Recipe
from flawscope.runtimes.target import Target
from flawscope.serving import configs, contract
from flawscope.serving.catalogue import Catalogue


def prepare(recipes: Path, target: Target) -> Catalogue:
    """Fill the cache for every recipe, so that no request waits for an export or a calibration."""
    found = sorted(recipes.iterdir()) if recipes.is_dir() else [recipes]
    paths = [path for path in found if path.suffix.lower() == ".recipe" and not path.name.startswith(".")]
    catalogue = Catalogue(target=target, calibrations={}, broken={}, engines={})
    for path in paths:
        try:
            folder = calibration_folder(Recipe.load(path), target)
            networks = Calibration.load(folder).facts.preset.inspecting()
            for network in networks:
                target.graph_file(network)
        except FlawscopeError as error:
            catalogue.broken[path.stem] = str(error)
            continue
        catalogue.calibrations[path.stem] = folder
        catalogue.engines |= {each.model_dump_json(): target.graph_key(each) for each in networks}
    if not catalogue.calibrations:
        causes = catalogue.broken.values() or ["Make one with `flawscope enroll`, and name it NAME.recipe."]
        raise ServerError(" ".join([f"{recipes} holds no recipe that can be served.", *causes]))
    return catalogue


def write(catalogue: Catalogue, folder: Path) -> Path:
    """Write the repository under `folder`, and give its path."""
    repository, listing = folder / "models", folder / "catalogue.json"
    listing.write_text(catalogue.model_dump_json(), "utf-8")

    def add(template: Path, name: str, **parameters: str) -> None:
        config: Any = configs.read(template)
        config.name = name
        for key, value in parameters.items():
            config.parameters[key].string_value = value
        (repository / name / "1").mkdir(parents=True)
        (repository / name / configs.CONFIG_FILE).write_text(configs.render(config), "utf-8")
        if config.backend == "python":
            shutil.copy(template / "1" / "model.py", repository / name / "1")

    for network, name in catalogue.engines.items():
        kind = Network.model_validate_json(network).kind
        add(configs.models_folder() / kind, name, catalogue=str(listing), network=network)
    for step in contract.STEPS:
        add(configs.models_folder() / step, step, catalogue=str(listing))
    for ensemble in contract.ENSEMBLES:
        add(configs.ensembles_folder() / ensemble, ensemble)
    return repository
