"""Options that several commands share."""

from datetime import datetime
from pathlib import Path
from typing import Annotated, Any

import typer

_ENGINE = "Engine"


def _by_preset(meaning: str) -> Any:
    return typer.Option(help=meaning, show_default="by preset", rich_help_panel="Zoom")


def _found(names: str, meaning: str) -> Any:
    return typer.Option(names, help=meaning, show_default="found from the images", rich_help_panel="Checks")


def _page(path: Path | None) -> Path | None:
    if path and path.suffix.lower() not in (".html", ".htm"):
        raise typer.BadParameter(f"{path} is not the name of a page. End it in .html.")
    return path


def page(meaning: str, usual: str) -> Any:
    return typer.Option(help=meaning, show_default=usual, callback=_page)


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
Who = Annotated[str | None, typer.Option(help="Who makes it, likewise.", show_default="the user's login")]
Check = Annotated[Path | None, typer.Option(help="A folder with good/ and bad/, only to measure the change on.")]
ChangePage = Annotated[Path | None, page("A page for the change's pictures and charts.", "NAME.change.html")]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Show what it would do, and save nothing.")]
NewFalseRejectRate = Annotated[
    float | None, typer.Option(help="The share of good parts that may fail: 0.05 is 5%.", show_default="as it is")
]
EscapeRate = Annotated[
    float | None, typer.Option(help="Lower the threshold until only this share of the labelled defective parts passes.")
]
MmPerPx = Annotated[float | None, typer.Option(help="The size of a pixel, to measure defects in mm.")]
MinDefectSize = Annotated[
    float | None, typer.Option(help="The length in px of the smallest defect that matters. It sets the resolution.")
]
Ignore = Annotated[Path | None, typer.Option(help="An image that is white where nothing counts.")]
Zones = Annotated[Path | None, typer.Option(help="A TOML file of named polygons, each with its own verdict.")]
Tray = Annotated[
    str | None, typer.Option(metavar="COLUMNSxROWS", help="Frames are trays. Add @LEFT,TOP,RIGHT,BOTTOM for a margin.")
]
Fixtured = Annotated[bool | None, _found("--fixtured/--free", "Whether the part always lies in one place.")]
Rotates = Annotated[bool | None, _found("--rotates/--no-rotates", "Whether it may lie at any angle.")]
Flips = Annotated[bool | None, _found("--flips/--no-flips", "Whether it may be mirrored.")]
NoCheck = Annotated[
    list[str] | None, typer.Option(help="Switch colour, presence, position or taught off.", rich_help_panel="Checks")
]
Zoom = Annotated[str | None, _by_preset("real, bicubic, unmagnified or off.")]
Expert = Annotated[str | None, _by_preset("What chooses where to zoom: map, memory, head, or an ONNX file.")]
DiffusionSteps = Annotated[int | None, _by_preset("Of the upscaler.")]
Json = Annotated[bool, typer.Option("--json", help="Print JSON lines instead of a table.")]


def moment(meaning: str) -> Any:
    return typer.Option(parser=datetime.fromisoformat, metavar="TIME", help=meaning)


def network_sources(given: list[str] | None) -> dict[str, str]:
    pairs = [text.partition("=") for text in given or []]
    for role, _, source in pairs:
        if not source:
            raise typer.BadParameter(f"{role!r} is not ROLE=SOURCE, as in encoder=./dinov2.", param_hint="--network")
    return {role: source for role, _, source in pairs}
