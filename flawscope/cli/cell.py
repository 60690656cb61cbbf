import json
import shutil
import signal
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

import typer

from flawscope import defaults
from flawscope.cli.console import say
from flawscope.cli.demo import FLAWS, sample_product
from flawscope.errors import ServerError

_PARTS, _EVERY = 42, 7  # one in so many is flawed
_PROGRAMS = ("flawscope", "flawscope-station")
_SETTINGS = """server = "127.0.0.1:{grpc}"
state = "station"
deadline = 15

[recipes]
1 = {recipe}

[camera]
kind = "replay"
path = "parts"
loop = true

[modbus]
port = {modbus}
"""


def cell(
    folder: Annotated[Path, typer.Argument(help="Where to put it all. A second run goes on there.")] = Path("cell"),
    console_port: Annotated[int, typer.Option(min=1, max=65535)] = defaults.CONSOLE_PORT,
) -> None:
    """Run a whole cell on generated parts, until Ctrl-C: server, console, station and a simulated PLC."""
    from flawscope.serving.installation import find_triton
    from flawscope.serving.processes import ending_with_parent, free_ports

    find_triton()
    flawscope, station = (shutil.which(x, path=Path(sys.executable).parent) or shutil.which(x) for x in _PROGRAMS)
    if station is None:
        raise ServerError('The station is not installed. Run `pip install "./client[station]"` in Flawscope\'s folder.')
    kinds = {f"{i:02d}": None if i % _EVERY != 3 else FLAWS[i // _EVERY] for i in range(_PARTS)}
    recipe, _ = sample_product(folder, kinds, anew=False)
    grpc, http, metrics, modbus = free_ports(4)
    settings = folder / "station.toml"
    settings.write_text(_SETTINGS.format(grpc=grpc, modbus=modbus, recipe=json.dumps(recipe.stem)), "utf-8")
    ports = {"grpc": grpc, "http": http, "metrics": metrics, "console": console_port}
    serve = ["serve", recipe.parent, "--records", folder / "records", *(f"--{x}-port={ports[x]}" for x in ports)]
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: sys.exit(0))
    with ExitStack() as held:

        def started(*command: object) -> subprocess.Popen[bytes]:
            child = subprocess.Popen(ending_with_parent(*command), stdout=subprocess.DEVNULL, start_new_session=True)
            held.enter_context(child)
            held.callback(child.terminate)
            return child

        children = [started(flawscope, *serve)]
        check = [station, "--check", str(settings)]
        while children[0].poll() is None and subprocess.run(check, capture_output=True, check=False).returncode:
            time.sleep(3)
        if children[0].poll() is None:
            children.append(started(station, settings, "--simulate-plc"))
            say("The cell is running. Open the console's link above. Ctrl-C stops it all.", "green")
        while all(child.poll() is None for child in children):
            time.sleep(0.5)
    raise ServerError("A part of the cell has stopped. Its message above names the cause.")
