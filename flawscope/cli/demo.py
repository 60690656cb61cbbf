from pathlib import Path
from typing import Annotated

import typer

from flawscope.cli.console import say
from flawscope.cli.enroll import enroll
from flawscope.cli.inspect import inspect_and_show

_PRODUCT, _SIZE = 103, 600
FLAWS = ("scratch", "crack", "hole", "stain", "chip", "contamination")


def demo(folder: Annotated[Path, typer.Argument(help="Where to put it all.")] = Path("demo")) -> None:
    """Generate sample parts, enroll the good ones, inspect the others and write a report."""
    recipe, parts = sample_product(folder, {f"good-{i}": None for i in range(6)} | {kind: kind for kind in FLAWS})
    inspect_and_show(recipe, parts, folder / "report")


def sample_product(folder: Path, parts: dict[str, str | None], *, anew: bool = True) -> tuple[Path, list[Path]]:
    """Its recipe, and a part of each name with that kind of flaw. Unless `anew`, a recipe that is there stays."""
    from flawscope.generated import specimen
    from flawscope.io.images import encode_png

    say("Drawing sample parts. They are generated, not photographs.")
    wanted: list[tuple[str, str | None]] = [(f"good/generated-{i:02d}.png", None) for i in range(16)]
    wanted += [(f"parts/generated-{name}.png", kind) for name, kind in parts.items()]
    paths = [folder / name for name, _ in wanted]
    for serial, (path, (_, kind)) in enumerate(zip(paths, wanted, strict=True)):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(encode_png(specimen(_PRODUCT, serial, flaws=bool(kind), kind=kind, size=_SIZE).image))
    recipe = folder / "recipes" / "generated-plate.recipe"
    if anew or not recipe.exists():
        enroll(paths[:16], name="generated plate", out=recipe, mm_per_px=0.1)
    return recipe, paths[16:]
