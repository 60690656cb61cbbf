from typing import Annotated

import typer

from flawscope.cli.console import say


def swap(
    precision: Annotated[str, typer.Argument(help="fp16, int8 or fp32; bf16 on a CPU that has it.")],
    grpc_port: Annotated[int | None, typer.Option(help="Which server.", show_default="the only one running")] = None,
) -> None:
    """Change the precision of a server that runs on this machine. No request is lost."""
    from flawscope.serving.control import request_swap

    say(request_swap(precision, grpc_port))
