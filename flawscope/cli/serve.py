from pathlib import Path
from typing import Annotated

import typer

from flawscope import defaults
from flawscope.cli import options
from flawscope.cli.console import say

Port = Annotated[int, typer.Option(min=1, max=65535)]


def serve(
    recipes: Annotated[Path, typer.Argument(help='A folder of recipes. Clients call bottle.recipe "bottle".')],
    grpc_port: Port = defaults.GRPC_PORT,
    http_port: Port = defaults.HTTP_PORT,
    metrics_port: Port = defaults.METRICS_PORT,
    runtime: options.Runtime = None,
    precision: options.Precision = None,
    int8_images: options.Int8Images = None,
) -> None:
    """Serve recipes through NVIDIA Triton, on loopback, until interrupted."""
    from flawscope.runtimes.target import choose
    from flawscope.serving.installation import find_triton

    find_triton()  # before the imports that need the same extra
    from flawscope.serving.server import Ports, run_server

    run_server(recipes, Ports(grpc_port, http_port, metrics_port), choose(runtime, precision, int8_images), say)
