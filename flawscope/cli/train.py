import shutil
from pathlib import Path
from typing import Annotated

import typer

from flawscope import defaults
from flawscope.cli import options
from flawscope.cli.console import say

_BY_PRESET = "by preset"


def train(
    preset: options.Preset = defaults.PRESET,
    data: Annotated[
        Path | None, typer.Option(help="Labelled folders with masks.", show_default="generated parts")
    ] = None,
    out: Annotated[Path, typer.Option(help="A folder for the head, its loss plot and its features.")] = Path(
        "training"
    ),
    examples: Annotated[
        int | None, typer.Option(min=1, help="How many parts to generate.", show_default=_BY_PRESET)
    ] = None,
    epochs: Annotated[float | None, typer.Option(min=0.001, show_default=_BY_PRESET)] = None,
    learning_rate: Annotated[float | None, typer.Option(min=1e-9, show_default=_BY_PRESET)] = None,
    seed: Annotated[int, typer.Option(min=0)] = 0,
    device: Annotated[str | None, typer.Option(help="cpu or cuda.", show_default="cuda if there is one")] = None,
    networks: options.Networks = None,
    runtime: options.Runtime = None,
    precision: options.Precision = None,
) -> None:
    """Train a preset's zero-shot head. Run the same command again to resume."""
    from flawscope.io.atomic import replacing
    from flawscope.learning import training
    from flawscope.models import heads, presets, weights
    from flawscope.runtimes.target import choose

    chosen = presets.resolve(
        preset, weights.pin_all(preset, options.network_sources(networks), ("encoder", "text", "upscaler"))
    )
    schedule = training.schedule_for(preset, examples=examples, epochs=epochs, learning_rate=learning_rate, seed=seed)
    head = training.train(chosen, data, schedule, out, choose(runtime, precision), device)
    say(f"Trained {head}. The plot of its loss is beside it.")
    if heads.is_shipped(chosen):
        say(f"To use it in place of the shipped head: flawscope enroll --network head={head} ...")
        return
    with replacing(heads.latest_trained(chosen)) as partial:
        shutil.copyfile(head, partial)
    say(f"`flawscope enroll --preset {preset}` now uses it, given the same encoder and text networks.")
