"""python -m flawscope.export NETWORK_JSON FOLDER FORM: the child process that fills a cache entry."""

import argparse
import importlib
import logging
import os
import sys
import warnings
from contextlib import suppress
from pathlib import Path

from rich.console import Console
from rich.markup import escape

from flawscope.errors import FlawscopeError
from flawscope.models.networks import SIGNATURES, Network
from flawscope.runtimes.graphs import CARD_FILE, ERROR_FILE, FUSED, GRAPH_FILE, SEVEN_BITS, GraphCard, graph_card

_CALIBRATION_PATCHES = 32


def export(network: Network, graph: Path, form: str, source: Path | None, images: str) -> GraphCard:
    console = Console(stderr=True)
    named = Path(network.source).name if Path(network.source).is_absolute() else network.source.partition("@")[0]
    console.print(escape(f"Exporting {network.kind} from {named} in {form}. This happens once."), highlight=False)
    if source and form in ("int8", SEVEN_BITS):
        from . import samples
        from .int8 import quantise

        patch_px = graph_card(network).patch_px
        with console.status("Calibrating INT8"):
            side = network.side or _CALIBRATION_PATCHES * patch_px
            chosen = samples.own(images, patch_px) if images else samples.generated(side)
            calibration, unseen = ([samples.as_inputs(x, patch_px) for x in some] for some in chosen)
            return quantise(source, graph, calibration, unseen, seven_bits=form == SEVEN_BITS)
    if source:
        from flawscope.runtimes.onnxruntime import OnnxRuntimeEngine
        from flawscope.runtimes.profiles import require_like_fp32

        from .fp16 import halve
        from .fused import fuse

        with console.status("Converting"):
            fuse(source, graph) if form.endswith(FUSED) else halve(network, source, graph)
            return GraphCard(relative_error=require_like_fp32(OnnxRuntimeEngine(graph), network, form))
    from flawscope.models.weights import fetch

    from .graph import write_checked

    weights = fetch(network.source)
    with console.status("Converting to ONNX and comparing with torch"):
        script = importlib.import_module(f"flawscope.export.{network.kind}")
        if hasattr(script, "write"):  # not a torch module
            return script.write(network, weights, graph)
        return write_checked(script.prepare(network, weights), SIGNATURES[network.kind], graph)


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("network", type=Network.model_validate_json)
    parser.add_argument("folder", type=Path)
    parser.add_argument("form")
    parser.add_argument("--source", type=Path, help="the graph that this form is made from")
    parser.add_argument("--images", help="to calibrate INT8 on")
    args = parser.parse_args()
    logging.disable(logging.WARNING)
    warnings.simplefilter("ignore")
    os.environ["TRANSFORMERS_DISABLE_TORCH_CHECK"] = "1"  # Its checks on data cannot be traced.
    try:
        card = export(args.network, args.folder / GRAPH_FILE, args.form, args.source, args.images)
    except Exception as error:
        cause = str(error) if isinstance(error, FlawscopeError) else f"{type(error).__name__}: {error}"
        with suppress(OSError):  # The cause may be a full disk.
            (args.folder / ERROR_FILE).write_text(cause, "utf-8")
        sys.exit(1)
    (args.folder / CARD_FILE).write_text(card.model_dump_json())


if __name__ == "__main__":
    main()
