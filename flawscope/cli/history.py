import json
from collections import Counter
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from typing import Annotated, Any

import typer

from flawscope.cli import options
from flawscope.cli.console import VERDICT_STYLES, say, verdict_row
from flawscope.common.wording import counted


def history(
    recipe: Annotated[str | None, typer.Option(help="Only this recipe, as clients call it.")] = None,
    part_id: Annotated[str | None, typer.Option(help="Only this part.")] = None,
    verdict: Annotated[list[str] | None, typer.Option(help="Only pass, review, reject or error. Repeatable.")] = None,
    reason: Annotated[str | None, typer.Option(help="Only parts that failed this check.")] = None,
    since: Annotated[datetime | None, options.moment('As 2027-01-31 or "2027-01-31 06:00", in local time.')] = None,
    until: Annotated[datetime | None, options.moment("Only before this.")] = None,
    csv: Annotated[Path | None, typer.Option(help="Write the rows to this file, and do not print them.")] = None,
    chart: Annotated[
        Path | None, typer.Option(help="Draw yield, scores and the places of defects in this PNG.")
    ] = None,
    masks: Annotated[
        Path | None, typer.Option(help="Write the masks into this folder, named by their records.")
    ] = None,
    as_json: options.Json = False,
    folder: options.Records = None,
) -> None:
    """List, export and chart what a server has inspected."""
    from flawscope.checks import CHECKS
    from flawscope.io.atomic import replacing
    from flawscope.monitoring import records
    from flawscope.reports import table

    if unknown := set(verdict or ()) - VERDICT_STYLES.keys():
        raise typer.BadParameter(f"{unknown.pop()!r} is none of {', '.join(VERDICT_STYLES)}.", param_hint="--verdict")
    if reason and reason not in CHECKS:
        raise typer.BadParameter(f"{reason!r} is none of {', '.join(CHECKS)}.", param_hint="--reason")
    charts, verdicts = None, Counter[str]()
    if chart:
        from flawscope.reports.history import Charts

        charts = Charts()

    def lines() -> Iterator[dict[str, Any]]:
        wanted = records.Filter(recipe, part_id, verdict or (), since, until, reason)
        for line in records.read(folder or records.usual_folder(), wanted):
            verdicts["master" if line["master"] else line["verdict"]] += 1
            del line["heat"]
            png, line["mask"] = line["mask"], None
            if masks and png:
                line["mask"] = str(path := masks / records.image_name(line["id"], ".png"))
                with replacing(path) as partial:
                    partial.write_bytes(png)
            if charts and not line["master"]:
                charts.add(line)
            yield line

    if csv:
        with replacing(csv) as partial:
            table.write_csv(partial, lines(), table.HISTORY_COLUMNS)
    else:
        for line in lines():
            if as_json:
                print(json.dumps(line))
            elif not chart:
                part = (line["part_id"] or "-") + (f" ({line['master']} master)" if line["master"] else "")
                verdict_row(f"{line['time'][:19]}  {line['recipe']}  {part}", line)
    masters = verdicts.pop("master", 0)
    if chart and charts and verdicts:
        with replacing(chart) as partial:
            charts.save(partial)
    counts = ", ".join(f"{verdicts[name]} {name}" for name in VERDICT_STYLES if verdicts[name])
    share = f" Yield {verdicts['pass'] / verdicts.total():.1%}." if verdicts and not verdict else ""
    apart = f" {counted(masters, 'master check')}, in no yield." if masters else ""
    say((f"{counts}.{share}" * bool(verdicts) + apart).strip() or "No record matches.")
