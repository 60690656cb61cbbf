"""The plot of good and defective parts' scores against the thresholds."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from flawscope.evaluation.protocol import Evaluation
from flawscope.stages.verdict import REVIEW


def plot_scores(evaluations: Sequence[Evaluation], path: Path) -> None:
    figure = Figure(figsize=(9, 0.6 + 1.3 * len(evaluations)), layout="constrained")
    rows = figure.subplots(len(evaluations), squeeze=False)[:, 0]
    rng = np.random.default_rng(0)
    for axes, evaluation in zip(rows, evaluations, strict=True):
        groups = ((evaluation.good_scores, "#237a3b"), (evaluation.defective_scores, "#c92a2a"))
        for level, (scores, colour) in enumerate(groups):
            axes.scatter(scores, level + rng.uniform(-0.3, 0.3, len(scores)), s=12, color=colour, alpha=0.65, lw=0)
        axes.axvline(evaluation.review_threshold, color="#e08e00", linestyle="--", label="review")
        axes.axvline(evaluation.review_threshold / REVIEW, color="#333", linestyle="--", label="reject")
        axes.set_yticks([0, 1], ["good", "defective"])
        axes.set_ylim(-0.5, 1.5)
        axes.set_title(evaluation.category, loc="left", fontsize=10, parse_math=False)
    rows[-1].set_xlabel("score")
    figure.legend(*rows[0].get_legend_handles_labels(), loc="outside upper right", ncols=2, frameon=False)
    figure.savefig(path, dpi=120)
