import json
from collections import Counter
from pathlib import Path
from typing import Annotated, Any

import typer
from rich.console import Console
from rich.text import Text

import flawscope
from flawscope.cli import options
from flawscope.cli.console import VERDICT_STYLES, say, verdict_row


def inspect(
    recipe: Annotated[Path, typer.Argument(help="A file made by `flawscope enroll`.")],
    images: Annotated[list[Path], typer.Argument(help="Images, or folders of them.")],
    out: Annotated[Path | None, typer.Option(help="A folder for overlays, masks, results.csv and report.html.")] = None,
    as_json: options.Json = False,
    runtime: options.Runtime = None,
    precision: options.Precision = None,
) -> None:
    """Inspect parts. Exit status: 0 all passed, 1 some did not, 2 an error."""
    verdicts = inspect_and_show(recipe, images, out, as_json=as_json, runtime=runtime, precision=precision)
    raise typer.Exit(2 if verdicts["error"] else int(verdicts["pass"] < verdicts.total()))


def inspect_and_show(
    recipe: Path, images: list[Path], out: Path | None, *, as_json: bool = False, **engine: Any
) -> Counter[str]:
    from flawscope.batch import inspect_files
    from flawscope.common.listing import list_given

    try:
        found = list_given(images)
    except ValueError as error:
        raise flawscope.ImageError(str(error)) from None
    paths = found.images
    inspector = flawscope.Inspector(loaded := flawscope.Recipe.load(recipe), **engine)
    metadata, report = inspector.calibration.metadata, None
    if out:
        from flawscope.reports.folder import ReportFolder

        report = ReportFolder(out, loaded, metadata, paths)
    # Rows are printed as they come, since a table that waits for its last row shows nothing of a long batch.
    console, verdicts = Console(soft_wrap=True), Counter[str]()
    width = min(60, max(len(str(path)) for path in paths))
    if not as_json:
        console.print(Text(f"{'image':<{width}}  verdict  score  reasons and defects", "bold"))
    try:
        for outcome in inspect_files(inspector, paths):
            verdicts[outcome.line["verdict"]] += 1
            if as_json:
                print(json.dumps(outcome.line), flush=True)
            else:
                verdict_row(f"{outcome.line['image']:<{width}}", outcome.line)
            if report:
                report.add(outcome)
    finally:  # What was inspected before an interruption is still reported.
        page = report.finish() if report else None
    counts = ", ".join(f"{verdicts[name]} {name}" for name in VERDICT_STYLES if verdicts[name])
    name, source = metadata.settings.name, metadata.thresholds.source
    say(f'{counts}. Recipe "{name}" on {metadata.target}, thresholds from {source}.')
    if found.skipped:
        say(found.note(), "yellow")
    if page:
        say(f"Report: {page.resolve()}")
    return verdicts
