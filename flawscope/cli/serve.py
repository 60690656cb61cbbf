from pathlib import Path
from typing import Annotated, Any

import typer

from flawscope import defaults
from flawscope.cli import options
from flawscope.cli.console import say

Port = Annotated[int, typer.Option(min=1, max=65535)]


def _network(meaning: str, **more: Any) -> Any:
    return typer.Option(help=meaning, rich_help_panel="Beyond this machine", **more)


def serve(
    recipes: Annotated[Path, typer.Argument(help='A folder of recipes. Clients call bottle.recipe "bottle".')],
    grpc_port: Port = defaults.GRPC_PORT,
    http_port: Port = defaults.HTTP_PORT,
    metrics_port: Port = defaults.METRICS_PORT,
    console_port: Annotated[
        int | None, typer.Option(min=1, max=65535, help="Also serve the console, for a browser.")
    ] = None,
    max_queue: Annotated[int, typer.Option(min=1, max=4096, help="Waiting requests, at most.")] = defaults.MAX_QUEUE,
    records: options.Records = None,
    image_budget_gb: Annotated[
        float, typer.Option(min=0, envvar=defaults.IMAGE_BUDGET_VARIABLE, help="For images of parts that did not pass.")
    ] = defaults.IMAGE_BUDGET_GB,
    passed_budget_gb: Annotated[
        float | None,
        typer.Option(
            min=0,
            envvar=defaults.PASSED_BUDGET_VARIABLE,
            help="For a sample of the images of parts that passed.",
            show_default="a fifth of --image-budget-gb",
        ),
    ] = None,
    warn_free_gb: Annotated[
        float | None,
        typer.Option(
            min=0,
            envvar=defaults.WARN_FREE_VARIABLE,
            help="Warn when the disk of the records or the cache has less free.",
            show_default="a tenth of it, from 2 to 20",
        ),
    ] = None,
    host: Annotated[str, _network("The address for gRPC. Any other needs the next three.")] = "127.0.0.1",
    tls_cert: Annotated[Path | None, _network("The server's certificate, as PEM.")] = None,
    tls_key: Annotated[Path | None, _network("Its private key.")] = None,
    token_file: Annotated[Path | None, _network("Holds the token that clients must give.")] = None,
    console_host: Annotated[str, _network("The console's address. Any other needs a certificate.")] = "127.0.0.1",
    monitor: Annotated[str | None, _network("Opens /ready and /metrics, with no token.", metavar="HOST:PORT")] = None,
    runtime: options.Runtime = None,
    precision: options.Precision = None,
    int8_images: options.Int8Images = None,
) -> None:
    """Serve recipes through NVIDIA Triton, until interrupted."""
    from flawscope.serving.installation import find_triton

    find_triton()  # before the imports that need the same extra
    from flawscope.console.launch import Door
    from flawscope.monitoring.records import usual_folder
    from flawscope.serving import gateway, server, supervisor

    lock = gateway.Lock.read(tls_cert, tls_key, token_file) if tls_cert and tls_key and token_file else None
    tls = (tls_cert.absolute(), tls_key.absolute()) if tls_cert and tls_key else None
    if lock is None and (tls_cert or tls_key or token_file) and not (tls and console_port):
        raise typer.BadParameter("Give --tls-cert, --tls-key and --token-file together.")
    if tls:
        gateway.require_pair(*tls)
    chosen = server.Options(
        ports=supervisor.Ports(grpc_port, http_port, metrics_port),
        host=host,
        lock=lock,
        monitor=_host_and_port(monitor) if monitor else None,
        records=records.absolute() if records else usual_folder(),
        image_budget_gb=image_budget_gb,
        passed_budget_gb=passed_budget_gb,
        warn_free_gb=warn_free_gb,
        max_queue=max_queue,
        console=Door(console_host, console_port, tls) if console_port else None,
    )
    server.run_server(recipes, runtime, precision, int8_images, chosen, say)


def _host_and_port(given: str) -> tuple[str, int]:
    host, _, port = given.rpartition(":")
    if not (host and port.isdecimal() and 0 < int(port) < 2**16):
        raise typer.BadParameter(f"{given!r} is not HOST:PORT, as in 0.0.0.0:9002.", param_hint="--monitor")
    return host.strip("[]"), int(port)
