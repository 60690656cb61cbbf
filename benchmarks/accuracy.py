"""Accuracy on labelled folders: the main table of the DCS paper and, with --ablation, its table of modules.

python benchmarks/accuracy.py mvtec/                       zero-shot
python benchmarks/accuracy.py mvtec/ --shots 4
python benchmarks/accuracy.py mvtec/ --ablation --train-on visa/
"""

import argparse
import itertools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import flawscope
from flawscope import defaults, presets, weights
from flawscope.evaluation.protocol import Evaluation, mean_figures
from flawscope.runtimes.target import choose

COLUMNS = ("pixel_auroc", "pixel_f1_max", "pixel_ap", "image_auroc", "mask_iou", "false_rejects", "escapes")


def print_row(*cells: str) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


def print_heading(*labels: str) -> None:
    print_row(*labels, *(name.replace("_", " ") for name in COLUMNS))
    print("|---" * (len(labels) + len(COLUMNS)) + "|")


def shown(figures: dict[str, float]) -> list[str]:
    return [f"{figures[name]:.1f}" if name in figures else "–" for name in COLUMNS]


def evaluate_all(folders: Sequence[Path], **options: Any) -> list[Evaluation]:
    evaluations = [each for folder in folders for each in flawscope.evaluate(folder, **options)]
    if errors := [error for each in evaluations for error in each.errors]:
        raise SystemExit(f"{len(errors)} images could not be inspected. The first: {errors[0]}")
    return evaluations


def main_table(args: argparse.Namespace, options: dict[str, Any]) -> None:
    evaluations = evaluate_all(args.folders, **options)
    print_heading("category")
    for each in evaluations:
        print_row(each.category, *shown(each.figures))
    print_row("**mean**", *shown(mean_figures(evaluations)))


def ablation(args: argparse.Namespace, options: dict[str, Any]) -> None:
    """Each combination of FinePrompt and ADCI is trained anew. Without BPPC there is no SAM."""
    from flawscope.learning import training

    preset = presets.resolve(args.preset, weights.pin_all(args.preset, options["networks"], ("encoder", "text")))
    print_heading("FinePrompt", "ADCI", "BPPC")
    for fineprompt, adci in itertools.product((False, True), repeat=2):
        changes = {"examples": args.examples, "epochs": args.epochs, "fineprompt": fineprompt, "adci": adci}
        schedule = training.schedule_for(args.preset, **changes)
        head = training.train(preset, args.train_on, schedule, args.out, choose(precision=args.precision), None)
        for bppc in (False, True):
            networks = options["networks"] | {"head": head} | ({} if bppc else {"sam": presets.OFF})
            figures = mean_figures(evaluate_all(args.folders, **options | {"networks": networks}))
            print_row(*("✓" if on else "" for on in (fineprompt, adci, bppc)), *shown(figures))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--shots", type=int, default=0)
    parser.add_argument("--preset", default=defaults.PRESET)
    parser.add_argument("--precision")
    parser.add_argument("--network", action="append", default=[], metavar="ROLE=SOURCE")
    parser.add_argument("--ablation", action="store_true")
    parser.add_argument("--train-on", type=Path, help="labelled folders for --ablation (default: generated parts)")
    parser.add_argument("--examples", type=int)
    parser.add_argument("--epochs", type=float)
    parser.add_argument("--out", type=Path, default=Path("training"), help="for the heads and their features")
    args = parser.parse_args()
    options = {"shots": args.shots, "preset": args.preset, "precision": args.precision}
    options["networks"] = dict(pair.split("=", 1) for pair in args.network)
    (ablation if args.ablation else main_table)(args, options)
