"""From images that the user has labelled to what a recipe keeps of them. `teach` and `tune` share this."""

from dataclasses import replace

from flawscope.checks import PRESENCE
from flawscope.errors import ImageError
from flawscope.io.images import Image, encode_lossless, encode_png, name_of, printable, read_mask, read_pages
from flawscope.recipes.effects import Examiner
from flawscope.recipes.recipe import Lesson
from flawscope.stages import frames, pockets, tiles, verdict

_ANOTHER_THING = 2 * verdict.REVIEW  # A frame that scores this on presence shows no part, or another product.


def lessons_of(
    image: Image, defective: bool, mask: Image | None, kind: str, otherwise: str, examiner: Examiner
) -> list[Lesson]:
    """One; or of a tray, every pocket if it is good, and else those under the mask or the worst one."""
    name, metadata = printable(name_of(image, otherwise)), examiner.inspector.calibration.metadata
    pixels, *more = read_pages(image, name)
    if more:
        raise ImageError(f"{name} has {1 + len(more)} pages. Save the one to teach as a file of its own.")
    painted = None if mask is None else read_mask(mask, name_of(mask, f"The mask of {name}"), pixels.shape[:2])
    parts = {name: (pixels, painted)}
    if boxes := metadata.pockets(pixels.shape, name):
        whole = None if painted is None else tiles.resize_map(painted, pixels.shape)
        parts = {
            f"{name} (pocket {pocket})": (pockets.cut(pixels, box), None if whole is None else pockets.cut(whole, box))
            for pocket, box in boxes.items()
            if whole is None or pockets.cut(whole, box).any()
        }
    lessons = []
    for called, (part, own) in parts.items():
        frames.to_8_bit(part, metadata.camera, called, metadata.settings.name)
        stored = None if own is None else encode_png(own)
        lessons.append(Lesson(called, encode_lossless(part), defective, stored, printable(kind) * defective))
    if defective and painted is None and len(lessons) > 1:
        return [max(lessons, key=lambda each: examiner.as_it_is(each).score or float("inf"))]
    return lessons


def harm(lesson: Lesson, examiner: Examiner) -> str | None:
    """Why an image must not be learned as good, whatever else is taught."""
    try:
        scores = examiner.scores(lesson)
    except ImageError as error:
        return f"{error} No such frame can be taught as good."
    if scores.get(PRESENCE, 0) >= _ANOTHER_THING:
        return (
            "it shows no part, only some of one, or another product, and such frames would pass from then on. "
            "If it is another variant, enroll it with its like."
        )
    return None


def is_among(lesson: Lesson, lessons: tuple[Lesson, ...]) -> bool:
    return any(replace(each, name=lesson.name) == lesson for each in lessons)
