import json
import warnings
from pathlib import Path
from typing import Annotated, Any

import typer

import flawscope
from flawscope import defaults
from flawscope.cli import options
from flawscope.cli.console import print_table, say

_HEADINGS = {
    "image_auroc": "image\nAUROC",
    "image_ap": "AP",
    "image_f1_max": "F1-max",
    "pixel_auroc": "pixel\nAUROC",
    "pixel_ap": "AP",
    "pixel_f1_max": "F1-max",
    "pixel_aupro": "AUPRO",
    "mask_iou": "mask\nIoU",
    "false_rejects": "false\nrejects",
    "escapes": "escapes",
}


def evaluate(
    folder: Annotated[Path, typer.Argument(help="One category or several: MVTec, VisA, or good/ and bad/ folders.")],
    shots: Annotated[int, typer.Option(min=0, help="How many good images to enroll from.")] = defaults.SHOTS,
    recipe: Annotated[Path | None, typer.Option(help="Score this recipe, and enroll nothing.")] = None,
    out: Annotated[Path, typer.Option(help="A folder for the figures and the plot of scores.")] = Path("evaluation"),
    as_json: options.Json = False,
    preset: options.Preset = defaults.PRESET,
    false_reject_rate: options.FalseRejectRate = defaults.FALSE_REJECT_RATE,
    descriptions: options.Descriptions = None,
    networks: options.Networks = None,
    runtime: options.Runtime = None,
    precision: options.Precision = None,
) -> None:
    """Measure accuracy on labelled folders. Figures are per cent."""
    from flawscope.evaluation.plot import plot_scores
    from flawscope.evaluation.protocol import mean_figures

    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_: say(str(message), "yellow")
        evaluations = flawscope.evaluate(
            folder,
            shots,
            recipe=flawscope.Recipe.load(recipe) if recipe else None,
            preset=preset,
            false_reject_rate=false_reject_rate,
            descriptions=descriptions or (),
            networks=options.network_sources(networks),
            runtime=runtime,
            precision=precision,
        )
    rows: list[dict[str, Any]] = []
    for each in evaluations:
        counts = {"good": len(each.good_scores), "defective": len(each.defective_scores), "errors": len(each.errors)}
        rows.append({"category": each.category, "shots": each.shots, **counts, **each.figures})
        for name, rate in (("false_rejects", each.false_rejects), ("escapes", each.escapes)):
            if rate.parts:
                rows[-1] |= {f"{name}_count": rate.errors, f"{name}_bounds": [100 * x for x in rate.interval()]}
        for note in (*each.notes, *each.errors):
            say(f"{each.category}: {note}", "yellow")
    if len(rows) > 1:
        rows.append({"category": "mean", **mean_figures(evaluations)})
    lines = "".join(json.dumps(row) + "\n" for row in rows)
    if as_json:
        print(lines, end="")
    else:
        _print_table(rows)
        rates = ([each.category, each.false_rejects.with_bounds(), each.escapes.with_bounds()] for each in evaluations)
        print_table(["category", "false rejects (share; 95% bounds)", "escapes"], rates)
    out.mkdir(parents=True, exist_ok=True)
    (out / "figures.jsonl").write_text(lines)
    plot_scores(evaluations, out / "scores.png")
    say(f"Plot of the scores: {(out / 'scores.png').resolve()}")
    raise typer.Exit(2 if any(each.errors for each in evaluations) else 0)


def _print_table(rows: list[dict[str, Any]]) -> None:
    shown = [name for name in _HEADINGS if any(name in row for row in rows)]
    cells = ([row["category"], *(f"{row[name]:.1f}" if name in row else "–" for name in shown)] for row in rows)
    print_table(["category", *(_HEADINGS[name] for name in shown)], cells)
