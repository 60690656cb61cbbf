import os
import platform
from importlib import metadata

import typer

from flawscope.errors import FlawscopeError

_NEEDED = ("numpy", "openvino", "onnx", "nncf", "torch", "transformers")
_EXTRAS = {"tritonclient": "serve", "nvidia-pytriton": "serve", "tensorrt": "tensorrt", "diffusers": "diffusion"}
_ROOM_GB = 4


def _version(*names: str) -> list[str]:
    found = (each for name in names for each in metadata.distributions(name=name))
    return [f"{each.name} {each.version}" for each in found]


def doctor() -> None:
    """Say what is installed, which runtime will be used and why, and how to mend what is missing."""
    faults = _packages()
    if not faults:
        _runtimes()
    faults += _cache()
    _serving()
    print("\n" + ("\n".join(f"Mend: {fault}" for fault in faults) or "Enrolling and inspecting will work."))
    raise typer.Exit(2 if faults else 0)


def _packages() -> list[str]:
    print(f"Python {platform.python_version()} on {platform.system()} {platform.machine()}, {os.cpu_count()} CPUs")
    print("\nPackages")
    faults = []
    for names in (*zip(_NEEDED), ("onnxruntime", "onnxruntime-gpu"), ("opencv-python-headless", "opencv-python")):
        found = _version(*names)
        print(f"  {', '.join(found) or names[0] + ' is missing'}")
        if not found:
            faults.append(f"{names[0]} is missing. Run `pip install .` in Flawscope's folder.")
        elif len({each.split()[0] for each in found}) > 1 and names[0] == "onnxruntime":
            faults.append("The two builds of ONNX Runtime overwrite each other. Uninstall both, and install one.")
    for name, extra in _EXTRAS.items():
        print(
            "  " + (", ".join(_version(name)) or f'{name} is not installed. If you need it: pip install ".[{extra}]"')
        )
    return faults


def _runtimes() -> None:
    from flawscope.runtimes import gpu, table, target

    card, chosen = gpu.first_gpu(), target.choose()
    print(f"\nGPU: {f'{card.name}, compute capability {card.capability}' if card else 'none'}")
    print("\nRuntimes, the fastest first")
    for runtime in table.RUNTIMES:
        print(f"  {runtime}: {target.obstacle(runtime) or 'works, in ' + ', '.join(target.offered(runtime))}")
    print(f"  Flawscope will use {chosen}: the first that works, in its first precision.")


def _cache() -> list[str]:
    from flawscope.io import cache, disks

    existing = disks.nearest_existing(cache.root())
    graphs, free_gb = len(list(cache.root().glob("graphs/[!.]*"))), disks.space(existing)[0] / 1e9
    print(f"\nCache: {cache.root()}, with {graphs} graphs and {free_gb:.0f} GB free")
    if not graphs:
        print("  The first enrolment needs the network, or a filled cache copied from another machine.")
    if not (existing.is_dir() and os.access(existing, os.W_OK)):
        return [f"{existing} cannot be written. Set FLAWSCOPE_CACHE to a folder that can."]
    return [f"The cache needs {_ROOM_GB} GB. Free some, or set FLAWSCOPE_CACHE."] * (free_gb < _ROOM_GB and not graphs)


def _serving() -> None:
    try:
        from flawscope.serving import installation

        print(f"\nServing: Triton is in {installation.find_triton()}")
    except (FlawscopeError, ImportError) as error:
        print(f"\nServing will not work. {error}")
