"""The `flawscope` command. Each command imports its machinery when it runs, so that `--help` is quick."""

import os
import sys
import traceback
import warnings

import typer

from flawscope.cli import (
    archive,
    cell,
    demo,
    doctor,
    enroll,
    evaluate,
    export,
    history,
    inspect,
    invite,
    prune,
    qualify,
    revisions,
    serve,
    settings,
    suspects,
    swap,
    teach,
    train,
    tune,
)
from flawscope.cli.console import say
from flawscope.errors import FlawscopeError

app = typer.Typer(
    help="Find and outline defects on manufactured parts, from no example images or a few good ones.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for command in (
    enroll.enroll,
    suspects.suspects,
    settings.set_,
    tune.tune,
    qualify.qualify,
    revisions.revisions,
    inspect.inspect,
    evaluate.evaluate,
    serve.serve,
    invite.invite,
    swap.swap,
    teach.teach,
    history.history,
    archive.archive,
    prune.prune,
    export.export,
    train.train,
    doctor.doctor,
    demo.demo,
    cell.cell,
):
    app.command(command.__name__.rstrip("_"))(command)


def main() -> None:
    """Every fault exits with 2, since 1 means that a part did not pass."""
    os.environ.setdefault("OPENCV_LOG_LEVEL", "SILENT")  # A damaged file gets our message, not the decoder's.
    warnings.filterwarnings("ignore", module=r"PIL\.")
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        app()
    except FlawscopeError as error:
        say(f"Error: {error}", "red")
    except OSError as error:
        say(f"Error: {error}. Check the path, its permissions and the free disk space.", "red")
    except Exception:
        traceback.print_exc()
    sys.exit(2)
