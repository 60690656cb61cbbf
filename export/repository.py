"""`flawscope export`: every network of a preset as an engine, past the agreement gate, in a model repository."""

import json
import shutil
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path

from flawscope.calibration import fit
from flawscope.errors import EngineError, ServerError
from flawscope.export import parity
from flawscope.io.exchange import replacing_entries
from flawscope.models import presets
from flawscope.models.networks import Network
from flawscope.recipes import enrolment
from flawscope.recipes.recipe import Recipe
from flawscope.recipes.store import recipe_files
from flawscope.runtimes.graphs import graph_card
from flawscope.runtimes.table import RUNTIMES
from flawscope.runtimes.target import Target
from flawscope.serving import preparing, repository
from flawscope.serving.manifest import Home, Manifest

REPORT_FILE = "export.json"


@dataclass(frozen=True)
class Exported:
    target: Target
    backend: str
    int8_shares: dict[str, float]  # of each quantised network's multiplications
    agreements: list[parity.Parity]
    left_out: list[str]


def export(
    preset: str, sources: Mapping[str, str], target: Target, recipes: Path | None, out: Path, backend: str | None
) -> Exported:
    native = RUNTIMES[target.runtime].triton_backend
    backend = backend or native or repository.PYTHON
    if backend not in (repository.PYTHON, native):
        runtimes = [runtime for runtime, each in RUNTIMES.items() if each.triton_backend == backend]
        remedy = f"Add --runtime {' or '.join(runtimes)}." if runtimes else "Choose tensorrt, onnxruntime or python."
        raise ServerError(f"The backend {backend!r} cannot serve engines of {target.runtime}. {remedy}")
    if out.exists() and not (out / REPORT_FILE).exists() and (out.is_file() or any(out.iterdir())):
        raise ServerError(f"{out} exists, and is not from an earlier export. Choose another --out.")
    blank = enrolment.blank_recipe(preset, sources)
    chosen = fit.preset_of(blank, needs_head=False)
    networks = list(chosen.inspecting())
    if backend != "tensorrt":  # No step calls the text networks, and a plan for each takes minutes.
        networks += [chosen.text, *([chosen.head.as_kind("prompt_tokens")] if chosen.head else [])]
    engines = preparing.engines_for(networks, target)
    manifest = Manifest(target=target, calibrations={}, broken={}, engines={})
    if recipes:
        manifest = preparing.prepare(recipes, target, hosts=False)
        if manifest.broken:
            raise ServerError(" ".join(manifest.broken.values()))
    found = parity.measure(blank, target)
    gated = set(engines)
    for path in recipe_files(recipes) if recipes else ():  # A recipe may name networks of its own.
        recipe = Recipe.load(path)
        if own := {each.model_dump_json() for each in fit.preset_of(recipe).inspecting()} - gated:
            found += parity.measure(recipe, target)
            gated |= own
    manifest.engines |= engines
    if misses := [miss for each in found for miss in each.misses()]:
        other = f", or try with{'out' * bool(target.int8_images)} --int8-images" * (target.precision == "int8")
        raise EngineError(f"Nothing was exported. {'; '.join(misses)}. Use a wider --precision{other}.")
    exported = Exported(target, backend, _int8_shares(networks, target), found, _left_out(preset, chosen))
    _write(manifest, exported, out)
    return exported


def _int8_shares(networks: list[Network], target: Target) -> dict[str, float]:
    quantised = [network for network in networks if target.precision_of(network) == "int8"]
    forms = {each: target.form_of(each).partition("+")[0] for each in quantised}
    return {each.kind: graph_card(each, form, target.int8_images).int8_share for each, form in forms.items()}


def _left_out(name: str, chosen: presets.Preset) -> list[str]:
    untrained = presets.named(name).head and not chosen.head
    return [f"There is no head. Run `flawscope train --preset {name}`, and export again."] if untrained else []


def _write(manifest: Manifest, exported: Exported, out: Path) -> None:
    """The old export stays until the new one is whole. Files that the user put beside it stay too."""
    with replacing_entries(out) as staged:
        home = Home(staged)
        (home.folder / "calibrations").mkdir(parents=True)
        for name, folder in manifest.calibrations.items():
            manifest.calibrations[name] = Path("calibrations") / folder.name
            (copy := home.folder / manifest.calibrations[name]).mkdir(exist_ok=True)
            for file in folder.iterdir():
                shutil.copyfile(file, copy / file.name)
        repository.write(manifest, home, exported.backend)
        report = asdict(exported) | {"built_by": exported.target.builder()}
        (home.folder / REPORT_FILE).write_text(json.dumps(report, indent=2), "utf-8")
