from typing import Annotated

import typer

from flawscope.cli import options
from flawscope.cli.console import say


def invite(
    name: Annotated[str, typer.Argument(help="A new person, or one who has forgotten the password.")],
    role: Annotated[str | None, typer.Option(help="viewer, operator or engineer.", show_default="as it is")] = None,
    folder: options.Records = None,
) -> None:
    """Print a one-time link with which a person chooses a password for the console."""
    from flawscope.console.database import Database
    from flawscope.console.people import People
    from flawscope.monitoring import records
    from flawscope.recipes.store import login

    records.require_records(folder := folder or records.usual_folder())
    database = Database(folder)
    token = People(database).invite(name, role, f"{login()}, by command")
    say("This link works once, within a day:")
    print(f"{database.setting('address') or ''}/welcome?token={token}")
