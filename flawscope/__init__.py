"""Flawscope finds and outlines defects on manufactured parts, from no example images or a few good ones."""

import importlib
from typing import TYPE_CHECKING, Any

from flawscope.errors import (
    DatasetError,
    EngineError,
    EnrolmentWarning,
    FlawscopeError,
    ImageError,
    RecipeError,
    RecordsError,
    ServerError,
)

if TYPE_CHECKING:
    from flawscope.evaluation.protocol import evaluate
    from flawscope.inspector import Inspector
    from flawscope.qualification.study import qualify
    from flawscope.recipes.enrolment import enroll
    from flawscope.recipes.recipe import Recipe
    from flawscope.recipes.revising import change, compare
    from flawscope.recipes.rulings import overrule
    from flawscope.recipes.store import restore, revisions
    from flawscope.recipes.teaching import teach
    from flawscope.recipes.tuning import tune
    from flawscope.recipes.zones import Tray, Zone
    from flawscope.result import Defect, Result

__all__ = [
    "DatasetError",
    "Defect",
    "EngineError",
    "EnrolmentWarning",
    "FlawscopeError",
    "ImageError",
    "Inspector",
    "Recipe",
    "RecipeError",
    "RecordsError",
    "Result",
    "ServerError",
    "Tray",
    "Zone",
    "change",
    "compare",
    "enroll",
    "evaluate",
    "overrule",
    "qualify",
    "restore",
    "revisions",
    "teach",
    "tune",
]

# Imported on first use, so that `flawscope --help` need not wait for NumPy and OpenCV.
_HOMES = {
    "Defect": "result",
    "Inspector": "inspector",
    "Recipe": "recipes.recipe",
    "Result": "result",
    "Tray": "recipes.zones",
    "Zone": "recipes.zones",
    "change": "recipes.revising",
    "compare": "recipes.revising",
    "enroll": "recipes.enrolment",
    "evaluate": "evaluation.protocol",
    "overrule": "recipes.rulings",
    "qualify": "qualification.study",
    "restore": "recipes.store",
    "revisions": "recipes.store",
    "teach": "recipes.teaching",
    "tune": "recipes.tuning",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'flawscope' has no attribute {name!r}")
    return getattr(importlib.import_module(f"flawscope.{_HOMES[name]}"), name)
