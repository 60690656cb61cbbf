from pathlib import Path
from typing import Annotated, Any

import typer

import flawscope
from flawscope.cli import changes, options
from flawscope.cli.console import say


def set_(
    recipe: Annotated[Path, typer.Argument(help="It is replaced by its next revision.")],
    threshold: Annotated[float | None, typer.Option(help="The score from which a part does not pass.")] = None,
    false_reject_rate: options.NewFalseRejectRate = None,
    escape_rate: options.EscapeRate = None,
    name: Annotated[str | None, typer.Option(help="What the product is.")] = None,
    preset: Annotated[str | None, typer.Option(help="Which networks and stages to use.")] = None,
    mm_per_px: options.MmPerPx = None,
    min_defect_size: options.MinDefectSize = None,
    ignore: options.Ignore = None,
    zones: options.Zones = None,
    tray: options.Tray = None,
    cut_trays: Annotated[
        bool, typer.Option("--cut-trays", help="With --tray: the recipe's images show whole trays, not single parts.")
    ] = False,
    fixtured: options.Fixtured = None,
    rotates: options.Rotates = None,
    flips: options.Flips = None,
    no_check: options.NoCheck = None,
    zoom: options.Zoom = None,
    expert: options.Expert = None,
    diffusion_steps: options.DiffusionSteps = None,
    descriptions: options.Descriptions = None,
    networks: options.Networks = None,
    reset: Annotated[list[str] | None, typer.Option(help="Give this setting, such as zones, its default.")] = None,
    check: options.Check = None,
    out: options.ChangePage = None,
    dry_run: options.DryRun = False,
    why: options.Why = "",
    who: options.Who = None,
    runtime: options.Runtime = None,
    precision: options.Precision = None,
) -> None:
    """Change a recipe's settings, and keep its images and lessons. With no option, list them."""
    passed = locals() | {"checks_off": no_check or None, "networks": options.network_sources(networks) or None}
    from flawscope.recipes import conclusions, revising, settings, store

    given: dict[str, Any] = {name: passed[name] for name in settings.NAMES if passed[name] is not None}
    for option in reset or ():
        known = option.lstrip("-").replace("-", "_")
        given[{"no_check": "checks_off", "network": "networks"}.get(known, known)] = None
    if not given:
        for setting, value in revising.described(flawscope.Recipe.load(recipe)).items():
            say(f"{setting}: {value}")
        return
    with store.changing(recipe) as old:
        if no_check:
            given["checks_off"] = [*old.settings.checks_off, *no_check]
        changed = flawscope.change(old, **given, cut_trays=cut_trays, check=check, runtime=runtime, precision=precision)
        if not dry_run:
            changed.recipe.save(recipe, why=why, who=who)
    for line in (
        *revising.differences(old, changed.recipe),
        *conclusions.summary(changed.examiner.inspector.calibration),
    ):
        say(line)
    changes.tell(old, changed, recipe, out, trade_off=bool(threshold or false_reject_rate or escape_rate))
    changes.saved(old, old if dry_run else changed.recipe, recipe)
