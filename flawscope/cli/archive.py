from datetime import datetime
from pathlib import Path
from typing import Annotated

import typer

from flawscope.cli import options
from flawscope.cli.console import say
from flawscope.common.wording import counted


def archive(
    before: Annotated[datetime, options.moment('Those from before 2027-01-31 or "2027-01-31 06:00", in local time.')],
    out: Annotated[Path, typer.Option(help="The folder to move them to. It may hold earlier ones.")],
    folder: options.Records = None,
) -> None:
    """Move old records and their images to another folder. The server may go on running."""
    from flawscope.monitoring import archive, records

    moved = archive.archive(folder or records.usual_folder(), before, out)
    say(f"Moved {counted(moved, 'record')} to {out}. Name that folder to `flawscope history --records` to read them.")
