"""Accuracy on labelled folders, and the tables of both papers.

python benchmarks/accuracy.py mvtec/                       zero-shot
python benchmarks/accuracy.py mvtec/ --shots 1 2 4 16      or all the good images that there are
python benchmarks/accuracy.py mvtec/ --shots 16 --draws 5 --features features/     the spread over random good images
python benchmarks/accuracy.py mvtec/ --shots 100 --defective 8         8 of those 100 are defective, and are not tested
python benchmarks/accuracy.py mvtec/ --shots 4 --scales 50 25
python benchmarks/accuracy.py mvtec/ --shots 16 --disturbed
python benchmarks/accuracy.py mvtec/ --ablation --train-on visa/       the modules of DCS
python benchmarks/accuracy.py mvtec/ --shots 4 --ablation zoom         the steps of expert-guided zoom
"""

import argparse
import itertools
import tempfile
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import cv2
import feature_cache
import numpy as np

import flawscope
from flawscope import defaults
from flawscope.arrays import Array
from flawscope.evaluation.datasets import Category, find_categories
from flawscope.evaluation.protocol import Evaluation, mean_figures, score
from flawscope.io.images import encode_png, find_images, read_pages
from flawscope.models import presets, weights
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


def drawn(category: Category, options: dict[str, Any], defective: int, seed: int | None) -> Evaluation:
    """With a `seed`, the enrolled images are drawn at random. Otherwise they are the first good ones."""
    enrolment = {name: value for name, value in options.items() if name != "shots"}
    (good, tests), rng = category.split(options["shots"]), np.random.default_rng(seed)
    flawed = [each for each in tests if each.defective]
    if seed is not None:  # from those that are not tested
        pool = sorted(set(category.good) - {each.image for each in tests})
        good, flawed = (
            [pool[i] for i in rng.permutation(len(pool))[: len(good)]],
            [flawed[i] for i in rng.permutation(len(flawed))],
        )
    mixed = [flawed[i] for i in np.linspace(0, len(flawed) - 1, defective).astype(int)]
    recipe = flawscope.enroll(
        [*good[: len(good) - defective], *(each.image for each in mixed)], category.name, **enrolment
    )
    inspector = flawscope.Inspector(recipe, precision=options["precision"])
    found = score(category, [each for each in tests if each not in mixed], recipe, inspector)
    if found.errors:
        raise SystemExit(f"{len(found.errors)} images could not be inspected. The first: {found.errors[0]}")
    return found


def main_table(args: argparse.Namespace, options: dict[str, Any]) -> None:
    """With several draws, each cell is their mean and standard deviation."""

    def print_draws(label: str, draws: Sequence[dict[str, float]]) -> None:
        means = shown({name: float(np.mean([each[name] for each in draws])) for name in draws[0]})
        spreads = [
            f" ± {np.std([x[name] for x in draws], ddof=1):.1f}" if draws[1:] and name in draws[0] else ""
            for name in COLUMNS
        ]
        print_row(label, *map(str.__add__, means, spreads))

    print(f"\n{options['shots']} enrolled images, {args.defective} of them defective\n")
    print_heading("category")
    rows = []
    for category in (each for folder in args.folders for each in find_categories(folder)):
        if category.good or not options["shots"]:
            rows.append([drawn(category, options, args.defective, seed) for seed in range(args.draws) or [None]])
            print_draws(category.name, [each.figures for each in rows[-1]])
    print_draws("**mean**", [mean_figures(draw) for draw in zip(*rows, strict=True)])


def scales(args: argparse.Namespace, options: dict[str, Any]) -> None:
    """The expert-guided paper's test of subtle defects: every image, good ones too, is shrunk."""
    print_heading("scale", "zoom")
    for percent in args.scales:
        with tempfile.TemporaryDirectory() as scratch:
            copies = [
                shrunk_copy(folder, Path(scratch) / folder.resolve().name, percent / 100) for folder in args.folders
            ]
            for zoom in ("off", "real"):
                figures = mean_figures(evaluate_all(copies, **options, zoom=zoom))
                print_row(f"{percent}%", zoom, *shown(figures))


def shrunk_copy(folder: Path, copy: Path, scale: float) -> Path:
    for path in find_images([folder]):
        pixels = cv2.resize(read_pages(path, str(path))[0], None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
        if path.stem.endswith("_mask") or {"ground_truth", "masks", "Masks"} & set(path.relative_to(folder).parts):
            pixels = (pixels > pixels.max() / 2).astype(np.uint8) * 255
        target = (copy / path.relative_to(folder)).with_suffix(".png")
        target.parent.mkdir(parents=True, exist_ok=True)
        target.write_bytes(encode_png(pixels))
    return copy


def shifted(pixels: Array, right: float, down: float) -> Array:
    height, width = pixels.shape[:2]
    move = np.array([[1, 0, right * width], [0, 1, down * height]])
    return cv2.warpAffine(pixels, move, (width, height), borderMode=cv2.BORDER_REPLICATE)


DISTURBANCES = {
    "15% brighter": lambda pixels, _: cv2.multiply(pixels, np.full((4, 1), 1.15)),
    "15% darker": lambda pixels, _: cv2.multiply(pixels, np.full((4, 1), 0.85)),
    # Along both axes, in each diagonal direction by turns.
    "shifted by 2%": lambda pixels, i: shifted(pixels, 0.02 * (-1) ** i, 0.02 * (-1) ** (i // 2)),
}


def disturbed(args: argparse.Namespace, options: dict[str, Any]) -> None:
    """The share of good test parts that do not pass."""
    print_row("category", *DISTURBANCES)
    print("|---" * (1 + len(DISTURBANCES)) + "|")
    rows, enrolment = [], {name: value for name, value in options.items() if name != "shots"}
    for category in (each for folder in args.folders for each in find_categories(folder)):
        references, tests = category.split(options["shots"])
        inspector = flawscope.Inspector(
            flawscope.enroll(references, category.name, **enrolment), precision=args.precision
        )
        good = [read_pages(sample.image, category.name)[0] for sample in tests if not sample.defective]
        results = ([inspector.inspect(change(x, i)) for i, x in enumerate(good)] for change in DISTURBANCES.values())
        rows.append([100 * np.mean([result.verdict != "pass" for result in some]) for some in results])
        print_row(category.name, *(f"{share:.1f}" for share in rows[-1]))
    print_row("**mean**", *(f"{share:.1f}" for share in np.mean(rows, axis=0)))


def zoom_ablation(args: argparse.Namespace, options: dict[str, Any]) -> None:
    """Each step adds to the one before. One head with a star graph is trained, on bicubic regions, and serves all."""
    from flawscope.learning import training

    plain = options["networks"] | {"upscaler": presets.OFF}
    preset = presets.resolve(args.preset, weights.pin_all(args.preset, plain, ("encoder", "text")))
    schedule = training.schedule_for(args.preset, examples=args.examples, epochs=args.epochs, star=True)
    head = training.train(preset, args.train_on, schedule, args.out, choose(precision=args.precision), None)
    steps = {
        "the expert alone": ("off", {}),
        "+ regions": ("unmagnified", {"star": presets.OFF}),
        "+ fusion": ("unmagnified", {}),
        "+ bicubic": ("bicubic", {}),
    }
    if upscaler := options["networks"].get("upscaler"):
        steps["+ diffusion"] = ("bicubic", {"upscaler": upscaler})
    print_heading("step")
    for step, (zoom, changes) in steps.items():
        networks = plain | {"head": head, "sam": presets.OFF} | changes
        print_row(step, *shown(mean_figures(evaluate_all(args.folders, **options | {"networks": networks}, zoom=zoom))))
    if not upscaler:
        print("\nDiffusion was not run. Name its weights with --network upscaler=SOURCE.")


def dcs_ablation(args: argparse.Namespace, options: dict[str, Any]) -> None:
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
    parser.add_argument("--shots", type=int, nargs="+", default=[0])
    parser.add_argument("--draws", type=int, default=0, help="of the good images, at random (default: the first ones)")
    parser.add_argument("--defective", type=int, default=0, help="how many of the enrolled images are defective")
    parser.add_argument("--features", type=Path, help="a folder to keep the encoder's answers in")
    parser.add_argument("--zoom")
    parser.add_argument("--scales", type=int, nargs="+", metavar="PERCENT")
    parser.add_argument("--disturbed", action="store_true", help="good parts, lit differently or shifted")
    parser.add_argument("--preset", default=defaults.PRESET)
    parser.add_argument("--precision")
    parser.add_argument("--network", action="append", default=[], metavar="ROLE=SOURCE")
    parser.add_argument("--ablation", nargs="?", const="dcs", choices=("dcs", "zoom"))
    parser.add_argument("--train-on", type=Path, help="labelled folders for --ablation (default: generated parts)")
    parser.add_argument("--examples", type=int)
    parser.add_argument("--epochs", type=float)
    parser.add_argument("--out", type=Path, default=Path("training"), help="for the heads and their features")
    args = parser.parse_args()
    warnings.simplefilter("ignore", flawscope.EnrolmentWarning)
    if args.features:
        feature_cache.install(args.features)
    options = {"preset": args.preset, "precision": args.precision} | ({"zoom": args.zoom} if args.zoom else {})
    options["networks"] = dict(pair.split("=", 1) for pair in args.network)
    asked = {dcs_ablation: args.ablation == "dcs", zoom_ablation: args.ablation == "zoom"}
    tables = [table for table, on in (asked | {scales: args.scales, disturbed: args.disturbed}).items() if on]
    for shots, table in itertools.product(args.shots, tables or [main_table]):
        table(args, options | {"shots": shots})
