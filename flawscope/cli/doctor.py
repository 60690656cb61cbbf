import os
import platform
import tempfile
from collections.abc import Callable
from contextlib import nullcontext
from importlib import metadata
from pathlib import Path
from typing import Annotated

import typer

from flawscope.errors import FlawscopeError

_NEEDED = ("numpy", "openvino", "onnx", "nncf", "torch", "transformers")
_EXTRAS = {"tritonclient": "serve", "nvidia-pytriton": "serve", "tensorrt": "tensorrt", "diffusers": "diffusion"}
_ROOM_GB = 4

Tell = Callable[[str], None]


def _version(*names: str) -> list[str]:
    found = (each for name in names for each in metadata.distributions(name=name))
    return [f"{each.name} {each.version}" for each in found]


def doctor(
    gpu: Annotated[bool, typer.Option("--gpu", help="Also run generated parts through each GPU runtime.")] = False,
    out: Annotated[Path, typer.Option(help="With --gpu, the file to send us.")] = Path("flawscope-doctor.txt"),
) -> None:
    """Say what is installed, which runtime will be used and why, and how to mend what is missing."""
    with out.open("w", encoding="utf-8", buffering=1) if gpu else nullcontext() as file:

        def tell(line: str) -> None:
            print(line, flush=True)
            if file:
                print(line, file=file)

        faults = _packages(tell)
        if not faults:
            _runtimes(tell)
        faults += _cache(tell)
        _serving(tell)
        if gpu and not faults:
            faults += _trial_runs(tell)
        tell("\n" + ("\n".join(f"Mend: {fault}" for fault in faults) or "Enrolling and inspecting will work."))
    if gpu:
        print(f"All this is in {out.resolve()}. It holds no image or recipe of yours.")
    raise typer.Exit(2 if faults else 0)


def _trial_runs(tell: Tell) -> list[str]:
    from flawscope.runtimes import table, target
    from flawscope.serving import installation

    try:
        installation.require_client()
    except FlawscopeError as error:
        return [str(error)]
    from flawscope.serving import trial_run

    runtimes, faults = [x for x, each in table.RUNTIMES.items() if each.on_gpu and not target.obstacle(x)], []
    if not runtimes:
        tell("\nNo GPU runtime works here, so the CPU's is tried.")
    for runtime in runtimes or [target.choose().runtime]:
        tell(f"\nGenerated parts on {runtime}")
        with tempfile.TemporaryDirectory() as scratch:
            try:
                for line in trial_run.lines(runtime, Path(scratch)):
                    tell(f"  {line}")
            except FlawscopeError as error:
                faults.append(f"{runtime} failed. {error}")
    return faults


def _packages(tell: Tell) -> list[str]:
    tell(f"Python {platform.python_version()} on {platform.system()} {platform.machine()}, {os.cpu_count()} CPUs")
    tell("\nPackages")
    faults = []
    for names in (*zip(_NEEDED), ("onnxruntime", "onnxruntime-gpu"), ("opencv-python-headless", "opencv-python")):
        found = _version(*names)
        tell(f"  {', '.join(found) or names[0] + ' is missing'}")
        if not found:
            faults.append(f"{names[0]} is missing. Run `pip install .` in Flawscope's folder.")
        elif len({each.split()[0] for each in found}) > 1 and names[0] == "onnxruntime":
            faults.append("The two builds of ONNX Runtime overwrite each other. Uninstall both, and install one.")
    for name, extra in _EXTRAS.items():
        tell("  " + (", ".join(_version(name)) or f'{name} is not installed. If you need it: pip install ".[{extra}]"'))
    return faults


def _runtimes(tell: Tell) -> None:
    from flawscope.runtimes import gpu, table, target

    card, chosen = gpu.first_gpu(), target.choose()
    tell(f"\nGPU: {f'{card.name}, compute capability {card.capability}' if card else 'none'}")
    tell("\nRuntimes, the fastest first")
    for runtime in table.preferred():
        tell(f"  {runtime}: {target.obstacle(runtime) or 'works, in ' + ', '.join(target.offered(runtime))}")
    tell(f"  Flawscope will use {chosen}: the first that works, in its first precision.")


def _cache(tell: Tell) -> list[str]:
    from flawscope.io import cache, disks

    existing = disks.nearest_existing(cache.root())
    graphs, free_gb = len(list(cache.root().glob("graphs/[!.]*"))), disks.space(existing)[0] / 1e9
    tell(f"\nCache: {cache.root()}, with {graphs} graphs and {free_gb:.0f} GB free")
    if not graphs:
        tell("  The first enrolment needs the network, or a filled cache copied from another machine.")
    if not (existing.is_dir() and os.access(existing, os.W_OK)):
        return [f"{existing} cannot be written. Set FLAWSCOPE_CACHE to a folder that can."]
    return [f"The cache needs {_ROOM_GB} GB. Free some, or set FLAWSCOPE_CACHE."] * (free_gb < _ROOM_GB and not graphs)


def _serving(tell: Tell) -> None:
    try:
        from flawscope.serving import installation

        tell(f"\nServing: Triton is in {installation.find_triton()}")
    except (FlawscopeError, ImportError) as error:
        tell(f"\nServing will not work. {error}")
