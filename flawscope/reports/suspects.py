"""The page of the images that enrolment set aside."""

from pathlib import Path

from flawscope.recipes.effects import Examiner
from flawscope.reports import page, pictures


def write_page(examiner: Examiner, path: Path) -> None:
    shown = [pictures.outlined(each, examiner) for each in examiner.recipe.suspects]
    page.write("suspects.html", path, examiner.review, recipe=examiner.recipe, pictures=shown)
