"""Options that several commands share."""

from datetime import datetime
from pathlib import Path
from typing import Annotated, Any

import typer

_ENGINE = "Engine"

Runtime = Annotated[
    str | None,
    typer.Option(
        help="tensorrt, cuda, openvino or onnxruntime.", show_default="the fastest here", rich_help_panel=_ENGINE
    ),
]
Precision = Annotated[
    str | None, typer.Option(help="int8, fp16, bf16 or fp32.", show_default="the fastest here", rich_help_panel=_ENGINE)
]
Int8Images = Annotated[
    Path | None,
    typer.Option(help="Good images to calibrate INT8 on.", show_default="generated parts", rich_help_panel=_ENGINE),
]
Preset = Annotated[str, typer.Option(help="Which networks and stages to use.")]
Networks = Annotated[
    list[str] | None,
    typer.Option(
        "--network",
        metavar="ROLE=SOURCE",
        help="Other weights for encoder, text, head, detector, sam or upscaler: a hub id, a local path, or none.",
        rich_help_panel=_ENGINE,
    ),
]
FalseRejectRate = Annotated[
    float, typer.Option(help="The share of good parts that may fail to pass: 0.05 is 5%. Lower lets more defects by.")
]
Descriptions = Annotated[Path | None, typer.Option(help="A TOML file of your own descriptions of defects.")]
Records = Annotated[
    Path | None,
    typer.Option("--records", help="The folder of the log.", show_default="$FLAWSCOPE_RECORDS, or the user's data"),
]
Why = Annotated[str, typer.Option(help="The reason for this change, for the audit trail.")]
Json = Annotated[bool, typer.Option("--json", help="Print JSON lines instead of a table.")]


def moment(meaning: str) -> Any:
    return typer.Option(parser=datetime.fromisoformat, metavar="TIME", help=meaning)


def network_sources(given: list[str] | None) -> dict[str, str]:
    pairs = [text.partition("=") for text in given or []]
    for role, _, source in pairs:
        if not source:
            raise typer.BadParameter(f"{role!r} is not ROLE=SOURCE, as in encoder=./dinov2.", param_hint="--network")
    return {role: source for role, _, source in pairs}
