import warnings
from pathlib import Path
from typing import Annotated

import typer

import flawscope
from flawscope import defaults
from flawscope.cli import options, suspects
from flawscope.cli.console import say
from flawscope.common.wording import counted


def enroll(
    images: Annotated[list[Path] | None, typer.Argument(help="Images of good parts, or folders of them.")] = None,
    name: Annotated[str | None, typer.Option(help="What the product is.", show_default="the stem of --out")] = None,
    out: Annotated[Path | None, typer.Option(help="The recipe to write.", show_default="NAME.recipe")] = None,
    preset: options.Preset = defaults.PRESET,
    false_reject_rate: options.FalseRejectRate = defaults.FALSE_REJECT_RATE,
    mm_per_px: options.MmPerPx = None,
    min_defect_size: options.MinDefectSize = None,
    ignore: options.Ignore = None,
    zones: options.Zones = None,
    tray: options.Tray = None,
    fixtured: options.Fixtured = None,
    rotates: options.Rotates = None,
    flips: options.Flips = None,
    no_check: options.NoCheck = None,
    zoom: options.Zoom = None,
    expert: options.Expert = None,
    diffusion_steps: options.DiffusionSteps = None,
    descriptions: options.Descriptions = None,
    networks: options.Networks = None,
    why: options.Why = "",
    who: options.Who = None,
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
            zones=zones or (),
            tray=tray,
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
    recipe.save(out, why=why, who=who)
    for line in conclusions.summary(conclusions.calibration_of(recipe, choose(runtime, precision))):
        say(line)
    suspects.show(recipe, out, runtime=runtime, precision=precision)
    used = len(recipe.references) - len(recipe.suspects)
    how = f"from {counted(used, 'good image')}" if recipe.references else "zero-shot, with no good images"
    say(f'Enrolled "{recipe.name}" {how}: {out} (revision {recipe.revision})')
