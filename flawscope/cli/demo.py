from pathlib import Path
from typing import Annotated

import typer

from flawscope.cli.console import say
from flawscope.cli.enroll import enroll
from flawscope.cli.inspect import inspect_and_show

_PRODUCT, _SIZE = 103, 600
_FLAWS = ("scratch", "crack", "hole", "stain", "chip", "contamination")


def demo(folder: Annotated[Path, typer.Argument(help="Where to put it all.")] = Path("demo")) -> None:
    """Generate sample parts, enroll the good ones, inspect the others and write a report."""
    from flawscope.generated import specimen
    from flawscope.io.images import encode_png

    say("Drawing sample parts. They are generated, not photographs.")
    wanted: list[tuple[str, str | None]] = [(f"good/generated-{i:02d}.png", None) for i in range(16)]
    wanted += [(f"parts/generated-{kind or f'good-{i}'}.png", kind) for i, kind in enumerate((*[None] * 6, *_FLAWS))]
    paths = [folder / name for name, _ in wanted]
    for serial, (path, (_, kind)) in enumerate(zip(paths, wanted, strict=True)):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(encode_png(specimen(_PRODUCT, serial, flaws=bool(kind), kind=kind, size=_SIZE).image))
    recipe = folder / "recipes" / "generated-plate.recipe"
    enroll(paths[:16], name="generated plate", out=recipe, mm_per_px=0.1)
    inspect_and_show(recipe, paths[16:], folder / "report")
