"""What calibration concluded from a recipe's images, in words."""

import math
from dataclasses import replace

from flawscope.calibration.artifact import Calibration
from flawscope.calibration.fit import calibration_folder
from flawscope.calibration.references import MIN_PARTS
from flawscope.common.wording import counted
from flawscope.recipes.recipe import Recipe
from flawscope.runtimes.target import Target

SET_ASIDE = "so it is set aside"
_ON_FILES = ("Left out:", "Not ")  # how the notes start that only reading the files can give


def calibration_of(recipe: Recipe, target: Target) -> Calibration:
    return Calibration.load(calibration_folder(recipe, target))


def concluded(recipe: Recipe, target: Target) -> Recipe:
    """Calibrated, with its suspects and its notes brought up to date."""
    found = calibration_of(recipe, target).metadata.conclusions
    notes = [note for note in recipe.notes if note.startswith(_ON_FILES)]
    recipe = recipe.suspecting(found.suspects if found else ())
    if found:
        notes += [
            f"{each.name} looks unlike the other good images ({', '.join(each.reasons)}: it scores {each.score:.2f}), "
            f"{SET_ASIDE}. If it is good, keep it with `flawscope suspects`, and add more like it."
            for each in recipe.suspects
        ]
        if found.parts < (images := sum(each.ruling != "defective" for each in recipe.references)):
            notes.append(
                f"The {images} images show only {counted(found.parts, 'distinct part')}: photographs of one part "
                "count once. Photograph different parts."
            )
        held = sum(lesson.sample for lesson in recipe.lessons)
        if (rate := recipe.settings.escape_rate) and rate * (held + 1) < 1:
            notes.append(
                f"An escape rate of {rate:.1%} takes {math.ceil(1 / rate) - 1} labelled defective parts to place, and "
                f"there are {held}. So the threshold is a guess, a little under the lowest of their scores."
            )
        if found.parts < MIN_PARTS:
            notes.append(f"With fewer than {MIN_PARTS} distinct good parts, the thresholds are rough. Enroll 16.")
    return replace(recipe, notes=tuple(notes))


def summary(calibration: Calibration, *, options: bool = True) -> list[str]:
    """Each conclusion, what follows from it, and the command's option that overrides it."""
    metadata, template, told = calibration.metadata, calibration.fitted.template, []
    settings = metadata.settings
    if tray := settings.tray:
        told.append(f"Each frame is a tray of {tray.columns}×{tray.rows} pockets, and each good image is one pocket.")
    if template:
        follows = "move with the part" if len(template.poses) else "stay in the frame, since no part can be followed"
        told.append(f"Zones: {', '.join(zone.name for zone in settings.zones)}. They {follows}.")
    if (found := metadata.conclusions) is None:
        return ["With no good images, only the surface is checked.", *told]
    pose = found.variation

    def line(given: bool | None, text: str, option: str) -> str:
        return text + (" (as you said)." if given is not None else f" (override: {option})." if options else ".")

    fixtured = "The part is fixtured: one that lies over 5% of the frame from its place fails on position"
    return [
        line(settings.fixtured, fixtured, "--free")
        if found.fixtured
        else line(settings.fixtured, "The part lies free, so a component in the wrong place may pass", "--fixtured"),
        line(settings.rotates, "It may lie at any angle", "--no-rotates")
        if pose.rotates
        else line(settings.rotates, "It does not rotate", "--rotates"),
        line(settings.flips, "It may be mirrored", "--no-flips")
        if pose.flips
        else line(settings.flips, "It does not flip", "--flips"),
        line(None, f"Checks: {', '.join(metadata.thresholds.levels)}", "--no-check NAME"),
        *told,
    ]
