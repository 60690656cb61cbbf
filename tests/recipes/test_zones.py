"""Zones on a part that turns, and trays."""

import codecs
from dataclasses import replace

import cv2
import numpy as np
import pytest
from helpers import SPOT_XY, moved, passing, plate, run, write

import flawscope
from flawscope.inference import pipeline
from flawscope.recipes import settings

_MOVE = moved(plate(0))[1]


def box(left, top, right, bottom):
    """On the first good image, from the plate's own coordinates."""
    return (np.array([(left, top, 1), (right, top, 1), (right, bottom, 1), (left, bottom, 1)]) @ _MOVE.T).tolist()


ZONES = f"""
[zones.face]
points = {box(260, 60, 420, 230)}
sensitivity = 1.5

[zones.rough]
points = {box(190, 50, 255, 130)}
min_defect_size = 90

[zones."serial № 1"]
points = {box(45, 160, 250, 325)}
ignored = true
"""


def part(serial, angle, spot_xy=None, radius=14):
    """Each has its own serial number."""
    image = cv2.putText(plate(serial), str(37 * serial % 90 + 10), (105, 265), cv2.FONT_HERSHEY_SIMPLEX, 1.6, 60, 4)
    if spot_xy:
        image[cv2.circle(np.zeros_like(image), spot_xy, radius, 1, cv2.FILLED) > 0] //= 2
    return moved(image, angle)


@pytest.fixture(scope="module")
def zoned(tmp_path_factory):
    folder = tmp_path_factory.mktemp("zones")
    for serial in range(6):
        write(folder / f"good/{serial}.png", part(serial, 65 * serial)[0])
    (folder / "zones.toml").write_bytes(codecs.BOM_UTF8 + ZONES.replace("\n", "\r\n").encode())
    done = run("enroll", "good", "--name", "plate", "--zones", "zones.toml", cwd=folder)
    assert done.returncode == 0 and "They move with the part" in done.stderr, done.stderr
    return flawscope.Inspector(folder / "plate.recipe")


@pytest.mark.parametrize("angle", [20, 160, 275])
def test_each_zone_has_its_own_verdict_wherever_the_part_lies(zoned, angle):
    image, move = part(50, angle, SPOT_XY)
    result = zoned.inspect(image)
    assert [(zone.name, zone.verdict) for zone in result.zones] == [("face", "reject"), ("rough", "pass")]
    assert (result.defects[0].zone, result.zones[0].score) == ("face", result.score)
    assert result.zones[0].outline[0] == pytest.approx(move @ (260, 60, 1), abs=4)
    others = [
        part(51, angle, *spot)[0] for spot in ((None,), ((170, 200),), ((222, 90), 6), ((230, 25),), ((160, 60),))
    ]
    assert passing(zoned, others[:3] + others[4:]) == [True, True, True, False]


def test_sensitivity_multiplies_a_zones_scores_and_no_other(zoned):
    metadata = zoned.calibration.metadata
    even = metadata.settings.model_copy(
        update={"zones": [x.model_copy(update={"sensitivity": 1}) for x in metadata.settings.zones]}
    )
    plain = replace(zoned.calibration, metadata=metadata.model_copy(update={"settings": even}))
    image = part(50, 40, SPOT_XY)[0]
    ours, theirs = (pipeline.scored([image], "", each, zoned.engines)[0].zones for each in (zoned.calibration, plain))
    assert ours["face"]["surface"] == pytest.approx(1.5 * theirs["face"]["surface"], rel=0.01)
    assert ours["rough"]["surface"] == pytest.approx(theirs["rough"]["surface"], rel=0.01)


def test_where_the_part_is_not_found_no_zone_passes(zoned):
    other = cv2.circle(np.full((400, 400), 35, np.uint8), (90, 300), 60, 175, cv2.FILLED)
    result = zoned.inspect(cv2.add(other, np.random.default_rng(0).integers(9, size=other.shape, dtype=np.uint8)))
    assert [(zone.verdict, zone.outline) for zone in result.zones] == [("reject", ())] * 2


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[zones.a]\npoints = [[0, 0], [9, 9]]", r"zones\.a\.points .*at least 3"),
        ("[zones.a]\npoints = [[0.1, 0.1], [0.9, 0.1], [0.9, 0.9]]", "Give them in px".lower()),
        ("[zones.a]\npoints = [[0, 0], [9, 0], [9, 9]]\nsensitivty = 2", r"zones\.a\.sensitivty .*no such setting"),
        ("[zones.a]\npoints = [[0, 0], [9, 0], [9, 9]]\nsensitivity = 0", "greater than"),
        ("[zones.a]\nignored = true", r"zones\.a\.points is missing"),
        ("[zones.a]\npoints = [[900, 900], [990, 900], [990, 990]]", "lies outside"),
        ("[zone.a]", "unknown key 'zone'"),
        ("", "names no zones"),
        ("[zones", "not valid TOML"),
        ('image = "gone.png"\n[zones.a]\npoints = [[0, 0], [9, 0], [9, 9]]', "gone.png cannot be read"),
    ],
)
def test_a_bad_file_of_zones_names_its_fault(recipe, tmp_path, text, cause):
    (path := tmp_path / "zones.toml").write_text(text)
    with pytest.raises(flawscope.FlawscopeError, match=cause):
        settings.with_settings(recipe, {"zones": path})


def tray(*parts):
    return np.pad(np.vstack([np.hstack(parts[:2]), np.hstack(parts[2:])]), ((10, 0), (30, 0)))


@pytest.fixture(scope="module")
def trays():
    images = [tray(*map(plate, range(start, start + 4))) for start in (0, 4)]
    return flawscope.enroll(images, "plate", tray="2 × 2 @ 30, 10, 990, 730", mm_per_px=0.1)


def test_a_tray_names_the_pocket_and_measures_in_its_own_pixels(trays):
    inspector = flawscope.Inspector(trays)
    assert trays.references[5].name == "Image 2 (pocket A2)"
    result = inspector.inspect(tray(plate(50), plate(51), plate(52, spot=True), plate(53)))
    assert {x.name: x.verdict for x in result.zones} == {"A1": "pass", "A2": "pass", "B1": "reject", "B2": "pass"}
    x, y = np.add(SPOT_XY, (30, 370))
    assert (result.defects[0].zone, result.mask.shape, result.mask[y, x]) == ("B1", (730, 990), True)
    assert result.defects[0].centre_mm == pytest.approx((x / 10, y / 10), abs=0.4)
    peak = np.unravel_index(result.anomaly_map.argmax(), result.anomaly_map.shape)
    assert np.divide(peak, result.anomaly_map.shape) * (730, 990) == pytest.approx((y, x), abs=20)


def test_an_empty_pocket_is_a_reject_and_a_black_or_small_frame_an_error(trays):
    inspector, empty = flawscope.Inspector(trays), np.full((360, 480), 35, np.uint8)
    result = inspector.inspect(tray(plate(50), empty, plate(52), plate(53)))
    assert [(x.name, "presence" in x.reasons) for x in result.zones if x.verdict != "pass"] == [("A2", True)]
    for frame, cause in ((tray(*[empty // 9] * 4), "black"), (plate(50), "cannot hold 2×2 pockets")):
        with pytest.raises(flawscope.ImageError, match=cause):
            inspector.inspect(frame)


@pytest.mark.heavy
def test_a_lesson_on_a_tray_is_its_worst_pocket(trays):
    taught = flawscope.teach(trays, defective=tray(plate(50), plate(51), plate(52), plate(53, spot=True)))
    assert [each.name for each in taught.recipe.lessons] == ["Lesson 1 (pocket B2)"]


@pytest.mark.parametrize("text", ["2", "0x2", "2x2@1,2,3", "2x2@9,9,1,1", "99x99"])
def test_a_bad_tray_is_an_error(recipe, text):
    with pytest.raises(flawscope.RecipeError, match="tray"):
        settings.with_settings(recipe, {"tray": text})
