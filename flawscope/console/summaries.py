"""What a job found, as plain data and picture files, so that a page needs neither the recipe nor an engine."""

import hashlib
from dataclasses import asdict
from pathlib import Path
from typing import Any

from flawscope.arrays import Array
from flawscope.console.pictures import shown
from flawscope.console.products import Product
from flawscope.errors import ImageError
from flawscope.inspector import Inspector
from flawscope.io.atomic import replacing
from flawscope.io.images import read_pages
from flawscope.progress import track
from flawscope.qualification.detection import CONTRASTS
from flawscope.qualification.study import Qualification
from flawscope.recipes import conclusions, revising
from flawscope.recipes.effects import Change, Errors, Proposal
from flawscope.recipes.recipe import Recipe, Reference
from flawscope.reports import overlay, pictures

_THUMBNAIL, _LARGE, _MOST_OUTLINED = 240, 1200, 24

Row = dict[str, Any]


def _saved(product: Product, rgb: Array | None) -> str | None:
    if rgb is None:
        return None
    jpeg = overlay.encode_jpeg(rgb, 85)
    if not (path := product.folder / "pictures" / f"{hashlib.sha256(jpeg).hexdigest()[:24]}.jpg").exists():
        with replacing(path) as partial:
            partial.write_bytes(jpeg)
    return path.name


def _thumbnail(image: Reference | Path) -> Array | None:
    try:
        return overlay.shrunk(shown(read_pages(image if isinstance(image, Path) else image.png, "")[0]), _THUMBNAIL)
    except ImageError:
        return None


def of_candidate(product: Product, live: Recipe | None, proposal: Proposal) -> Row:
    new, examiner = proposal.recipe, proposal.examiner
    # A labelled part that it was tuned on is among the recipe's own already.
    changes = [each for each in proposal.changes if not (each.apart and each.after.own)]
    changes.sort(key=lambda each: (each.was_right == each.is_right, each.is_right, -(each.after.score or 0)))

    def part(number: int, change: Change) -> Row:
        assert change.image
        moved = change.was_right != change.is_right
        outline = moved and number < _MOST_OUTLINED and not change.after.own
        picture = pictures.judged(change.image, examiner, trimmed=False) if outline else _thumbnail(change.image)
        return {
            "name": Path(change.name).name if change.apart else change.name,
            "defective": change.role == "defective",
            "moved": moved,
            "right": change.is_right,
            "picture": _saved(product, picture),
            **{side: asdict(getattr(change, side)) for side in ("before", "after")},
        }

    def errors(side: str) -> Row:
        found = Errors.of((x.role == "defective", getattr(x, side).verdict == "pass") for x in changes)
        return {name: rate.with_bounds() for name, rate in vars(found).items()}

    drawn_on = new.zone_image or next((each.png for each in new.good_images), None)
    frame = shown(read_pages(drawn_on, "")[0]) if drawn_on else None
    return {
        "revision": new.revision,
        "against": live and live.revision,
        "settings": new.settings.model_dump(mode="json"),
        "threshold": proposal.threshold,
        "good_images": len(new.good_images) - len(new.suspects),
        "lessons": len(new.lessons),
        "conclusions": conclusions.summary(examiner.inspector.calibration, options=False),
        "notes": [note for note in new.notes if conclusions.SET_ASIDE not in note],
        "differences": revising.differences(live, new) if live else [],
        "errors": {side: errors(side) for side in ("before", "after")},
        "parts": [part(*each) for each in track(list(enumerate(changes)), "Drawing pictures")],
        "suspects": [
            {"name": x.name, "sha256": x.sha256, "score": x.score, "reasons": x.reasons}
            | {"picture": _saved(product, pictures.judged(x, examiner))}
            for x in track(new.suspects, "Outlining suspects")
        ],
        "drawn_on": None if frame is None else _saved(product, overlay.shrunk(frame, _LARGE)),
        "size_hw": None if frame is None else frame.shape[:2],
        "mask": new.ignored and _saved(product, overlay.shrunk(read_pages(new.ignored, "")[0], _LARGE)),
    }


def of_study(study: Qualification) -> Row:
    figures = (study.escapes, study.false_rejects)
    return {
        "outcome": study.outcome,
        "met": study.met,
        "measured": all(each.rate.parts for each in figures),
        "figures": [f"{each.name.capitalize()}: {each}" for each in figures if study.parts],
        "own": sum(judged.own for _, judged in study.parts),
        "least_px": [(contrast, study.drawn.everywhere(contrast)) for contrast in CONTRASTS] if study.drawn else [],
    }


def of_part(product: Product, inspector: Inspector, path: Path) -> Row:
    result = inspector.inspect_pages(pages := read_pages(path, path.name), path.name)
    frame = inspector.calibration.metadata.shown(pages[result.page - 1], path.name)
    drawn = [_saved(product, draw(frame, result, _LARGE)) for draw in (overlay.draw, overlay.heat_map)]
    return result.summary() | {"part_id": path.name, "pictures": drawn}
