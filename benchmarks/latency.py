"""Where each millisecond of an inspection goes, beside Table 2B of the DCS paper.

python benchmarks/latency.py                                       generated parts, the default preset and runtime
python benchmarks/latency.py --presets fast --targets openvino:int8 openvino:fp32 eager
python benchmarks/latency.py bottle.recipe parts/ --server localhost:8001
python benchmarks/latency.py --random-weights                      full-size networks in eager PyTorch; no download
"""

import argparse
import json
import os
import platform
import re
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

PAPER = {
    "Grounding DINO": 140,
    "FinePrompt": 3,
    "image encoder": 25,
    "text lookup": 10,
    "ADCI": 40,
    "BPPC": 12,
    "SAM encoder": 225,
}
ROWS = (
    *("decoding", "tiles", "Grounding DINO", "FinePrompt", "image encoder", "text lookup", "ADCI", "memory and map"),
    *(
        "first look",
        "zoom",
        "diffusion",
        "BPPC",
        "SAM encoder",
        "SAM decoder",
        "outline",
        "Triton's queues",
        "transport",
    ),
)
Run = dict[str, Any]  # as it is written to JSON


def hardware() -> str:
    cpu = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.*)", cpu.read_text()) if cpu.exists() else None
    return f"{named[1] if named else platform.processor()}, {os.cpu_count()} CPUs"


def summary(samples: list[dict[str, float]], end_to_end: list[float]) -> dict[str, Any]:
    """From seconds to ms. Only means add up, so the check is on those."""

    def figures(seconds: list[float]) -> dict[str, float]:
        ms = 1000 * np.array(seconds)
        return {"p50": float(np.median(ms)), "p99": float(np.percentile(ms, 99)), "mean": float(ms.mean())}

    rows = {
        row: figures([each.get(row, 0) for each in samples]) for row in ROWS if any(row in each for each in samples)
    }
    total = sum(row["mean"] for row in rows.values())
    return {"count": len(samples), "rows": rows, "sum_of_means": total, "end_to_end": figures(end_to_end)}


def print_run(run: Run) -> None:
    groups = run["groups"]
    print(f"\n{run['name']}, on {run['hardware']}. ms, as p50 / p99.\n")
    print("| | " + " | ".join(f"{name} (n={each['count']})" for name, each in groups.items()) + " | DCS paper |")
    print("|---" * (len(groups) + 2) + "|")

    def shown(figures: dict[str, float] | None) -> str:
        return f"{figures['p50']:.1f} / {figures['p99']:.1f}" if figures else "–"

    for row in ROWS:
        cells = [shown(each["rows"].get(row)) for each in groups.values()]
        if row in PAPER or set(cells) != {"–"}:
            print(
                f"| {row} | {' | '.join(cells)} | {PAPER.get(row, '')}{', with its decoder' * (row == 'SAM encoder')} |"
            )
    print(f"| **end to end** | {' | '.join(shown(each['end_to_end']) for each in groups.values())} | 455 |")
    ratios = (f"{100 * each['sum_of_means'] / each['end_to_end']['mean']:.0f}%" for each in groups.values())
    print(f"| the rows' sum, over that | {' | '.join(ratios)} | |")
    if throughput := run.get("throughput"):
        print(
            "\nParts a second: " + ", ".join(f"{rate:.1f} with {count} at a time" for count, rate in throughput.items())
        )


def chart(runs: list[Run], path: Path) -> None:
    from matplotlib import colormaps
    from matplotlib.figure import Figure

    bars = {f"{run['name']}\n{group}": each["rows"] for run in runs for group, each in run["groups"].items()}
    figure = Figure(figsize=(11, max(3.6, 1.2 + 0.6 * len(bars))), layout="constrained")
    axes, left = figure.subplots(), np.zeros(len(bars))
    for i, row in enumerate(ROWS):
        widths = np.array([rows.get(row, {}).get("mean", 0) for rows in bars.values()])
        if widths.any():
            axes.barh(list(bars), widths, left=left, label=row, color=colormaps["tab20"](i))
            left += widths
    axes.invert_yaxis()
    axes.set(xlabel="mean ms", title=runs[0]["hardware"])
    figure.legend(loc="outside right upper", fontsize="small")
    figure.savefig(path, dpi=110)


def measured(args: argparse.Namespace, scratch: Path) -> list[Run]:
    if args.random_weights:
        import random_networks

        machine = f"{hardware()}; {random_networks.device_name()}"
        timed = {preset: random_networks.timed(preset, args.rounds) for preset in args.presets}
        return [
            {
                "name": f"{preset}, eager, RANDOM WEIGHTS (timing only)",
                "hardware": machine,
                "groups": {"networks": summary(*each)},
            }
            for preset, each in timed.items()
        ]
    import breakdown

    runs = []
    networks = dict(pair.split("=", 1) for pair in args.network)
    for recipe, images in breakdown.subjects(args.recipe, args.images, args.presets, networks, scratch):
        for target in [args.server] if args.server else args.targets:
            subject = breakdown.Served(target, recipe) if args.server else breakdown.Embedded(recipe, target)
            groups = {name: summary(*each) for name, each in breakdown.measure(subject, images, args.rounds).items()}
            rates = {count: breakdown.throughput(subject, images, count) for count in args.concurrency}
            runs.append(
                {"name": subject.name, "hardware": hardware() + subject.gpu, "groups": groups, "throughput": rates}
            )
    return runs


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("recipe", nargs="?", type=Path)
    parser.add_argument("images", nargs="*", type=Path)
    parser.add_argument("--presets", nargs="+", default=["fast"])
    parser.add_argument("--network", action="append", default=[], metavar="ROLE=SOURCE")
    parser.add_argument("--targets", nargs="+", default=[":"], metavar="RUNTIME:PRECISION", help="or `eager`")
    parser.add_argument("--server", help="an otherwise idle `flawscope serve` that has this recipe")
    parser.add_argument("--random-weights", action="store_true")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--concurrency", type=int, nargs="*", default=[1, 2, 4])
    parser.add_argument("--out", type=Path, default=Path("latency"), help="a folder for the JSON and the chart")
    args = parser.parse_args()
    if (args.recipe and not args.images) or (args.server and not args.recipe):
        parser.error("name a recipe and the images to time")
    with tempfile.TemporaryDirectory() as scratch:
        runs = measured(args, Path(scratch))
    for run in runs:
        print_run(run)
    args.out.mkdir(parents=True, exist_ok=True)
    (args.out / "latency.json").write_text(json.dumps(runs, indent=2))
    try:
        chart(runs, args.out / "latency.png")
    except ImportError:
        print("\nThere is no chart, since matplotlib is not installed.")
