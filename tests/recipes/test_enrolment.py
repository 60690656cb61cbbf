import shutil

import cv2
import numpy as np
import pytest
from helpers import passing, plate, run, write

import flawscope
from flawscope import EnrolmentWarning, Inspector, RecipeError


def test_clean_good_images_raise_no_remark(recipe):
    assert recipe.notes == ()


@pytest.mark.heavy
def test_bad_files_are_left_out_and_named(good_folder, recipe, tmp_path):
    folder = shutil.copytree(good_folder, tmp_path / "good")
    (folder / "empty.png").touch()
    (folder / "cut.png").write_bytes((folder / "0.png").read_bytes()[:5000])
    (folder / "Thumbs.db").write_bytes(b"litter")
    write(folder / "dark.png", plate(7).astype(np.uint16) * 16)
    write(folder / "0.png", plate(0).astype(np.uint16) * 257)
    write(folder / "1.png", plate(1).astype(np.uint16) * 257)
    with pytest.warns(EnrolmentWarning):
        enrolled = flawscope.enroll(folder, "plate")
    assert [reference.name for reference in enrolled.references] == [each.name for each in recipe.references]
    assert [note.split()[2] for note in enrolled.notes] == ["cut.png", "empty.png", "dark.png"]


@pytest.mark.heavy
def test_one_part_photographed_16_times_does_not_fail_every_later_part():
    rng = np.random.default_rng(0)
    moved = [np.roll(plate(0), rng.integers(-3, 4, 2), (0, 1)) * rng.uniform(0.97, 1.03) for _ in range(16)]
    copies = [np.clip(image + rng.normal(0, 2, image.shape), 0, 255).astype(np.uint8) for image in moved]
    with pytest.warns(EnrolmentWarning) as remarks:
        inspector = Inspector(flawscope.enroll(copies, "plate"))
    assert "only 1 distinct part" in str(remarks[0].message)
    results = [inspector.inspect(plate(serial)) for serial in range(50, 56)]
    assert {(result.verdict, result.thresholds_from) for result in results} == {("pass", "generated parts")}
    scratched = cv2.line(plate(50), (250, 120), (350, 170), 70, 3)
    assert inspector.inspect(scratched).verdict != "pass"


def test_a_lower_false_reject_rate_raises_the_thresholds(good_folder, inspector):
    lenient = Inspector(flawscope.enroll(good_folder, "plate", false_reject_rate=0.001))
    assert lenient.inspect(plate(50)).score < 0.9 * inspector.inspect(plate(50)).score


@pytest.mark.heavy
def test_whether_the_part_rotates_is_found_from_the_good_images(inspector):
    square = [np.pad(plate(serial), ((60, 60), (0, 0)), mode="edge") for serial in range(5)]
    turning = Inspector(flawscope.enroll([np.rot90(square[turns], turns) for turns in range(4)], "plate"))
    assert (
        turning.calibration.metadata.conclusions.variation.rotates
        and not inspector.calibration.metadata.conclusions.variation.rotates
    )
    assert turning.inspect(np.rot90(square[4])).verdict == "pass"


@pytest.mark.heavy
def test_whether_the_part_flips_and_how_much_the_light_varies_are_found_too(inspector):
    lit = [cv2.convertScaleAbs(plate(serial), alpha=gain) for serial, gain in enumerate((0.7, 1.3, 0.8, 1.2))]
    varied = Inspector(flawscope.enroll([lit[0], lit[1][:, ::-1], lit[2][:, ::-1], lit[3]], "plate"))
    found, steady = (
        varied.calibration.metadata.conclusions.variation,
        inspector.calibration.metadata.conclusions.variation,
    )
    assert found.flips and found.light > 1.6
    assert not steady.flips and steady.light < 1.4
    assert varied.inspect(cv2.convertScaleAbs(plate(9), alpha=0.62)[:, ::-1]).verdict == "pass"


@pytest.mark.heavy
def test_the_order_of_the_files_changes_nothing():
    def posed(serial, angle, **look):
        frame = np.pad(plate(serial, **look), ((120, 120), (60, 60)), constant_values=35)
        return cv2.warpAffine(frame, cv2.getRotationMatrix2D((300, 300), angle, 1), (600, 600), borderValue=35)

    good, probe = [posed(i, 0 if i < 4 else 83 * i) for i in range(9)], posed(100, 50, spot=True)
    first, second = (Inspector(flawscope.enroll(each, "plate")).inspect(probe) for each in (good, good[::-1]))
    assert first.check_scores == second.check_scores and first.verdict == "reject"


@pytest.mark.heavy
def test_parts_that_differ_only_by_noise_make_the_check_tighter():
    alike = flawscope.enroll([plate(serial, grain=0) for serial in range(6)], "plate")
    faint = cv2.circle(plate(50, grain=0), (240, 180), 8, 160, cv2.FILLED)
    bad = [faint, plate(50, grain=0, spot=True), plate(50, grain=0)[::-1, ::-1]]
    assert alike.notes == () and passing(Inspector(alike), [plate(50, grain=0), *bad]) == [True, False, False, False]


@pytest.mark.heavy
def test_enrolment_says_what_it_concluded_and_the_user_can_override_it(good_folder, inspector, tmp_path):
    told = run("enroll", good_folder, "--name", "plate", "--mm-per-px", 0.1, cwd=tmp_path).stderr
    assert "is fixtured" in told and "--free" in told and "does not rotate" in told and "colour, position" in told
    options = ("--free", "--rotates", "--no-check", "colour")
    told = run("enroll", good_folder, "--name", "free", *options, cwd=tmp_path).stderr
    assert "lies free" in told and "any angle (as you said)" in told and "Checks: surface, presence (" in told
    moved = [np.roll(plate(50), 45, axis=1), plate(50)[::-1, ::-1]]
    assert all("position" in inspector.inspect(image).reasons for image in moved)
    assert passing(Inspector(tmp_path / "free.recipe"), moved) == [True, True]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"false_reject_rate": 5}, "false_reject_rate is 5"),
        ({"false_reject_rate": float("nan")}, "false_reject_rate is nan"),
        ({"mm_per_px": 0}, "mm_per_px is 0"),
        ({"min_defect_size": 0}, "min_defect_size is 0"),
        ({"checks_off": ["surface"]}, "checks_off.0 is 'surface'"),
        ({"zoom": "far"}, "zoom"),
        ({"expert": "heda"}, "Name map, memory, head or an ONNX file"),
        ({"diffusion_steps": 5}, "no upscaler"),
        ({"ignore": np.zeros((360, 480), np.uint8)}, "one even shade"),
        ({"ignore": np.eye(100, dtype=bool)}, "is 100×100, but the images are 480×360"),
        ({"name": ""}, "name is ''"),
        ({"preset": "quick"}, "Choose one of: fast"),
        ({"networks": {"backbone": "x"}}, "Choose from: encoder"),
    ],
)
def test_a_bad_setting_is_named(options, cause):
    with pytest.raises(RecipeError, match=cause):
        flawscope.enroll([plate(0)], **options)


def test_images_that_were_meant_but_are_unusable_are_an_error(tmp_path):
    with pytest.raises(RecipeError, match="holds no image files"):
        flawscope.enroll([tmp_path], "plate")
    with pytest.raises(RecipeError, match=r"No good image could be used.*No such file"):
        flawscope.enroll([tmp_path / "typo"], "plate")
