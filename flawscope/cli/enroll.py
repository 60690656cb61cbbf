import warnings
from pathlib import Path
from typing import Annotated, Any

import typer

import flawscope
from flawscope import defaults
from flawscope.cli import options, suspects
from flawscope.cli.console import say
from flawscope.common.wording import counted


def _by_preset(meaning: str) -> Any:
    return typer.Option(help=meaning, show_default="by preset", rich_help_panel="Zoom")


def _found(names: str, meaning: str) -> Any:
    return typer.Option(names, help=meaning, show_default="found from the images", rich_help_panel="Checks")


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
    fixtured: Annotated[bool | None, _found("--fixtured/--free", "Whether the part always lies in one place.")] = None,
    rotates: Annotated[bool | None, _found("--rotates/--no-rotates", "Whether it may lie at any angle.")] = None,
    flips: Annotated[bool | None, _found("--flips/--no-flips", "Whether it may be mirrored.")] = None,
    no_check: Annotated[
        list[str] | None,
        typer.Option(help="Switch colour, presence, position or taught off.", rich_help_panel="Checks"),
    ] = None,
    zoom: Annotated[str | None, _by_preset("real, bicubic, unmagnified or off.")] = None,
    expert: Annotated[str | None, _by_preset("What chooses where to zoom: map, memory, head, or an ONNX file.")] = None,
    diffusion_steps: Annotated[int | None, _by_preset("Of the upscaler.")] = None,
    descriptions: options.Descriptions = None,
    networks: options.Networks = None,
    runtime: options.Runtime = None,
    precision: options.Precision = None,
) -> None:
    """Make a recipe from images of good parts. With none it is zero-shot, and works from the product's name."""
    from flawscope.recipes import conclusions, store
    from flawscope.runtimes.target import choose

    if out is None:
        if not name or Path(name).name != name:
            raise typer.BadParameter("Give --out FILE, or a --name that can be a file's name.")
        out = Path(f"{name}.recipe")
    store.require_replaceable(out, None, zero_shot=not images)
    with warnings.catch_warnings(action="ignore", category=flawscope.EnrolmentWarning):
        recipe = flawscope.enroll(
            images or [],
            name or out.stem,
            preset=preset,
            false_reject_rate=false_reject_rate,
            mm_per_px=mm_per_px,
            min_defect_size=min_defect_size,
            ignore=ignore,
            fixtured=fixtured,
            rotates=rotates,
            flips=flips,
            checks_off=no_check or (),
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
    for line in conclusions.summary(conclusions.metadata_of(recipe, choose(runtime, precision))):
        say(line)
    suspects.show(recipe, out, runtime=runtime, precision=precision)
    used = len(recipe.references) - len(recipe.suspects)
    how = f"from {counted(used, 'good image')}" if recipe.references else "zero-shot, with no good images"
    say(f'Enrolled "{recipe.name}" {how}: {out} (revision {recipe.revision})')
