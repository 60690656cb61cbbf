"""What calibration concluded from a recipe's images, in words."""

from dataclasses import replace

from flawscope.calibration.artifact import Calibration, Metadata
from flawscope.calibration.fit import calibration_folder
from flawscope.calibration.references import MIN_PARTS
from flawscope.common.wording import counted
from flawscope.recipes.recipe import Recipe
from flawscope.runtimes.target import Target

_ON_FILES = ("Left out:", "Not ")  # how the notes start that only reading the files can give


def metadata_of(recipe: Recipe, target: Target) -> Metadata:
    return Calibration.load(calibration_folder(recipe, target)).metadata


def concluded(recipe: Recipe, target: Target) -> Recipe:
    """Calibrated, with its suspects and its notes brought up to date."""
    found = metadata_of(recipe, target).conclusions
    notes = [note for note in recipe.notes if note.startswith(_ON_FILES)]
    recipe = recipe.suspecting(found.suspects if found else ())
    if found:
        notes += [
            f"{each.name} looks unlike the other good images ({', '.join(each.reasons)}: it scores {each.score:.2f}), "
            "so it is set aside. If it is good, keep it with `flawscope suspects`, and add more like it."
            for each in recipe.suspects
        ]
        if found.parts < (images := sum(each.ruling != "defective" for each in recipe.references)):
            notes.append(
                f"The {images} images show only {counted(found.parts, 'distinct part')}: photographs of one part "
                "count once. Photograph different parts."
            )
        if found.parts < MIN_PARTS:
            notes.append(f"With fewer than {MIN_PARTS} distinct good parts, the thresholds are rough. Enroll 16.")
    return replace(recipe, notes=tuple(notes))


def summary(metadata: Metadata) -> list[str]:
    """Each conclusion, what follows from it, and the option that overrides it."""
    if (found := metadata.conclusions) is None:
        return ["With no good images, only the surface is checked."]
    settings, pose = metadata.settings, found.variation

    def line(given: bool | None, text: str, option: str) -> str:
        return f"{text} ({'as you said' if given is not None else f'override: {option}'})."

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
        f"Checks: {', '.join(metadata.thresholds.levels)} (override: --no-check NAME).",
    ]
