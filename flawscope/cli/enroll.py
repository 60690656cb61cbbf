import warnings
from pathlib import Path
from typing import Annotated, Any

import typer

import flawscope
from flawscope import defaults
from flawscope.cli import options
from flawscope.cli.console import say


def _by_preset(meaning: str) -> Any:
    return typer.Option(help=meaning, show_default="by preset", rich_help_panel="Zoom")


def enroll(
    images: Annotated[list[Path] | None, typer.Argument(help="Images of good parts, or folders of them.")] = None,
    name: Annotated[str | None, typer.Option(help="What the product is.", show_default="the stem of --out")] = None,
    out: Annotated[Path | None, typer.Option(help="The recipe to write.", show_default="NAME.recipe")] = None,
    preset: options.Preset = defaults.PRESET,
    false_reject_rate: options.FalseRejectRate = defaults.FALSE_REJECT_RATE,
    mm_per_px: Annotated[float | None, typer.Option(help="The size of a pixel, to measure defects in mm.")] = None,
    min_defect_size: Annotated[
        float | None, typer.Option(help="The length in px of the smallest defect that matters. It sets the resolution.")
    ] = None,
    ignore: Annotated[Path | None, typer.Option(help="An image that is white where nothing counts.")] = None,
    zoom: Annotated[str | None, _by_preset("real, bicubic, unmagnified or off.")] = None,
    expert: Annotated[str | None, _by_preset("What chooses where to zoom: map, memory, head, or an ONNX file.")] = None,
    diffusion_steps: Annotated[int | None, _by_preset("Of the upscaler.")] = None,
    descriptions: options.Descriptions = None,
    networks: options.Networks = None,
    runtime: options.Runtime = None,
    precision: options.Precision = None,
) -> None:
    """Make a recipe from images of good parts. With none it is zero-shot, and works from the product's name."""
    if out is None:
        if not name or Path(name).name != name:
            raise typer.BadParameter("Give --out FILE, or a --name that can be a file's name.")
        out = Path(f"{name}.recipe")
    _require_replaceable(out, zero_shot=not images)
    with warnings.catch_warnings(action="ignore", category=flawscope.EnrolmentWarning):
        recipe = flawscope.enroll(
            images or [],
            name or out.stem,
            preset=preset,
            false_reject_rate=false_reject_rate,
            mm_per_px=mm_per_px,
            min_defect_size=min_defect_size,
            ignore=ignore,
            zoom=zoom,
            expert=expert,
            diffusion_steps=diffusion_steps,
            descriptions=descriptions or (),
            networks=options.network_sources(networks),
            runtime=runtime,
            precision=precision,
        )
    for note in recipe.notes:
        say(note, "yellow")
    recipe.save(out)
    how = f"from {len(recipe.references)} good images" if recipe.references else "zero-shot, with no good images"
    say(f'Enrolled "{recipe.name}" {how}: {out} (revision {recipe.revision})')


def _require_replaceable(out: Path, *, zero_shot: bool) -> None:
    """A slip such as `--out good/*`, or forgetting the images, must not cost the user a file."""
    if not out.exists() or (out.is_file() and not out.stat().st_size):
        return
    try:
        old = flawscope.Recipe.load(out)
    except flawscope.RecipeError as error:  # A damaged recipe, or one from a later release, may hold lessons too.
        cause = str(error) if out.suffix == ".recipe" else f"{out} exists, and is not a recipe."
        raise flawscope.RecipeError(f"{cause} To enroll, move it or choose another --out.") from None
    if old.lessons or (zero_shot and old.references):
        lost = f"{len(old.lessons)} lessons" if old.lessons else f"{len(old.references)} good images"
        raise flawscope.RecipeError(f"{out} holds {lost}, which would be lost. Move it, or choose another --out.")
