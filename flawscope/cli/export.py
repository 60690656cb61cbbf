from pathlib import Path
from typing import Annotated

import typer

from flawscope import defaults
from flawscope.cli import options
from flawscope.cli.console import print_table, say


def export(
    preset: options.Preset = defaults.PRESET,
    recipes: Annotated[Path | None, typer.Option(help="A folder of recipes for the repository to serve.")] = None,
    out: Annotated[Path, typer.Option(help="The folder to write.")] = Path("exported"),
    backend: Annotated[
        str | None, typer.Option(help="Triton's: tensorrt, onnxruntime or python.", show_default="by runtime")
    ] = None,
    networks: options.Networks = None,
    runtime: options.Runtime = None,
    precision: options.Precision = None,
    int8_images: options.Int8Images = None,
) -> None:
    """Build a preset's engines, check them against FP32, and write a Triton model repository."""
    from flawscope.runtimes.target import choose
    from flawscope.serving.installation import require_client

    require_client()
    from flawscope.export import repository

    target = choose(runtime or ("onnxruntime" if backend == "onnxruntime" else None), precision, int8_images)
    if not (backend or runtime or target.on_gpu):  # The server that pip installs has no other.
        backend = "python"
    done = repository.export(preset, options.network_sources(networks), target, recipes, out, backend)
    rows = []
    for each in done.agreements:
        share = f"{100 * done.int8_shares[each.engine]:.0f}" if each.engine in done.int8_shares else ""
        shares = (f"{value:.1f}" for value in (each.map_error, each.mask_iou, each.same_verdicts))
        changes = (f"{value:+.2f}" for value in (each.image_auroc_change, each.pixel_ap_change))
        rows.append((each.engine, each.precision, share, *shares, *changes))
    figures = ("in\nINT8 %", "map\nerror %", "mask\nIoU %", "same\nverdicts %", "image\nAUROC", "pixel\nAP")
    print_table(("against FP32", "precision", *figures), rows)
    if target.precision == "fp16" and not target.on_gpu:
        say("A CPU may widen FP16 activations, so this proves less than the same check on a GPU.", "yellow")
    for note in done.left_out:
        say(note, "yellow")
    say(f"Exported for {target}: tritonserver --model-repository {out / 'models'}")
