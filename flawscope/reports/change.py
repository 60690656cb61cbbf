"""The page of a change to a recipe: its errors before and after, the trade-off, its lessons and its zones."""

import io
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from flawscope.io.images import read_pages
from flawscope.recipes import revising
from flawscope.recipes.effects import Proposal
from flawscope.recipes.recipe import Lesson, Recipe
from flawscope.reports import page, pictures

_MOST_MOVED, _MOST_LESSONS, _ZONED = 24, 200, 6  # pictures


def write_page(old: Recipe, proposal: Proposal, path: Path) -> None:
    new, examiner = proposal.recipe, proposal.examiner
    moved = [each for each in proposal.changes if not each.new and each.was_right != each.is_right]
    moved.sort(key=lambda each: each.is_right)
    zoned = new.good_images[:_ZONED] if new.settings.zones else ()
    page.write(
        "change.html",
        path,
        proposal.threshold,
        old=old,
        proposal=proposal,
        differences=revising.differences(old, new),
        chart=_chart(proposal) if proposal.left_out() else None,
        moved=[
            (x, x.image and i < _MOST_MOVED and pictures.outlined(x.image, examiner, trimmed=False))
            for i, x in enumerate(moved)
        ],
        lessons=[_lesson(each, proposal) for each in new.lessons if each not in old.lessons][:_MOST_LESSONS],
        zoned=[(each.name, pictures.outlined(each, examiner)) for each in zoned],
    )


def _lesson(lesson: Lesson, proposal: Proposal) -> dict[str, Any]:
    own = proposal.examiner.left_out[lesson.sha256]
    frame = proposal.examiner.for_parts.metadata.shown(lesson.pixels(), lesson.name)
    mask = read_pages(lesson.mask, lesson.name)[0] if lesson.mask else None
    return {"lesson": lesson, "own": own, "picture": pictures.ringed(frame, own.learned_xy, mask=mask)}


def _chart(proposal: Proposal) -> str:
    figure = Figure(figsize=(8, 4.2), layout="constrained")
    rates, scores = figure.subplots(2, sharex=True, height_ratios=(3, 1))
    judged = [(each.role == "defective", each.after.score) for each in proposal.left_out() if each.after.score]
    top = min(max(proposal.threshold, *(score for _, score in judged)) * 1.1, 3 * proposal.threshold) if judged else 1
    levels = np.linspace(0, top, 300)
    errors, rng = [proposal.at(level) for level in levels], np.random.default_rng(0)
    for row, (name, colour) in enumerate((("false_rejects", "#237a3b"), ("escapes", "#c92a2a"))):
        if own := [min(score, top) for defective, score in judged if defective == row]:
            rates.plot(
                levels, [100 * getattr(x, name).share for x in errors], color=colour, label=name.replace("_", " ")
            )
            scores.scatter(own, row + rng.uniform(-0.3, 0.3, len(own)), s=14, color=colour, lw=0, clip_on=False)
    for axes in (rates, scores):
        axes.axvline(proposal.threshold, color="#a86400", linestyle="--", label="threshold")
    rates.set(ylabel="%", xlim=(0, top), ylim=(-1, 50))
    rates.legend(frameon=False)
    rates.grid(alpha=0.3)
    scores.set_yticks([0, 1], ["good", "defective"])
    scores.set(xlabel="score", ylim=(-0.5, 1.5))
    figure.savefig(png := io.BytesIO(), format="png", dpi=110)
    return page.inline_file(png.getvalue(), "png")
