"""What real lines need: tiny flaws in large frames, missing components, changing light, places that do not count."""

import subprocess
import sys

import cv2
import numpy as np
import pytest
from helpers import SPOT_XY, json_lines, passing, plate, run, write

import flawscope
from flawscope.generated import specimen


@pytest.mark.heavy
def test_a_12_px_flaw_on_a_large_part_is_found_in_under_2_gb(tmp_path):
    for serial in range(5):
        frame = cv2.resize(specimen(7, serial, size=1024, wear=0.3).image, (4096, 3000), interpolation=cv2.INTER_CUBIC)
        frame = frame[1000:2000, 1500:3000].copy()  # benchmarks/large_frames.py has the whole
        cv2.imwrite(str(tmp_path / f"{serial}.bmp"), frame)
    shade = 20 if frame[400:420, 800:820].mean() > 110 else 235
    cv2.imwrite(str(tmp_path / "flawed.bmp"), cv2.circle(frame, (810, 410), 6, (shade,) * 3, cv2.FILLED))
    program = """
import flawscope
inspector = flawscope.Inspector(flawscope.enroll([f"{i}.bmp" for i in range(4)], "plate", min_defect_size=10))
good, flawed = inspector.inspect("4.bmp"), inspector.inspect("flawed.bmp")
print(good.verdict, flawed.verdict, *flawed.defects[0].centre)
print(next(line.split()[1] for line in open("/proc/self/status") if line.startswith("VmHWM")))
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    good, flawed, x, y, peak_kb = done.stdout.split()
    assert good == "pass" != flawed and (float(x), float(y)) == pytest.approx((810, 410), abs=12)
    assert int(peak_kb) * 1024 < 2e9


@pytest.mark.heavy
def test_a_plain_speck_of_the_least_size_is_found_among_faint_motes():
    def dusty(serial):
        rng, face = np.random.default_rng(serial), np.full((448, 448), 30, np.uint8)
        for _ in range(rng.integers(1, 4)):
            cv2.circle(face, rng.integers(20, 428, 2).tolist(), int(rng.integers(3, 6)), int(rng.integers(40, 52)), -1)
        return cv2.add(cv2.rectangle(face, (0, 0), (20, 448), 200, -1), rng.integers(0, 4, face.shape, np.uint8))

    inspector = flawscope.Inspector(flawscope.enroll(map(dusty, range(6)), "lens", min_defect_size=10))
    assert sum(passing(inspector, map(dusty, range(50, 56)))) >= 5
    found = inspector.inspect(cv2.circle(dusty(50), (301, 207), 5, 150, cv2.FILLED))
    assert found.defects[0].centre == pytest.approx((301, 207), abs=5)


def test_a_part_that_always_lay_one_way_does_not_pass_upside_down(inspector):
    assert inspector.inspect(plate(50)[::-1, ::-1]).verdict != "pass"


@pytest.mark.parametrize(("gain", "shift"), [(1.15, 0), (0.85, 0), (1, 1)])
def test_good_parts_pass_in_other_light_or_a_little_to_one_side(inspector, gain, shift):
    moved = [np.roll(plate(50 + i), (7 * shift * (-1) ** i, 10 * shift * (-1) ** (i // 2)), (0, 1)) for i in range(16)]
    assert np.mean([inspector.inspect(cv2.convertScaleAbs(x, alpha=gain)).verdict != "pass" for x in moved]) <= 0.15


@pytest.mark.heavy
def test_nothing_under_the_ignore_mask_counts_and_all_else_does(good_folder, tmp_path):
    mask = cv2.circle(np.zeros((720, 960), np.uint8), np.multiply(SPOT_XY, 2).tolist(), 110, 1, cv2.FILLED)
    recipe = tmp_path / "plate.recipe"
    assert run("enroll", good_folder, "--out", recipe, "--ignore", write(tmp_path / "mask.png", mask)).returncode == 0
    (tmp_path / "mask.png").unlink()
    images = [plate(50, spot=True), cv2.circle(plate(50, spot=True), (150, 230), 14, 80, cv2.FILLED)]
    paths = [write(tmp_path / f"{i}.png", image) for i, image in enumerate(images)]
    hidden, seen = json_lines(run("inspect", recipe, *paths, "--json"))
    assert (hidden["verdict"], seen["verdict"]) == ("pass", "reject")
    assert all(defect["centre"] == pytest.approx((150, 230), abs=25) for defect in seen["defects"])


@pytest.mark.heavy
def test_a_speck_below_the_least_size_passes_and_a_thin_scratch_above_it_does_not(good_folder, inspector):
    tolerant = flawscope.Inspector(flawscope.enroll(good_folder, "plate", min_defect_size=100))
    speck, scratch = (
        cv2.circle(plate(50), (250, 180), 6, 30, cv2.FILLED),
        cv2.line(plate(50), (200, 120), (300, 170), 70, 3),
    )
    assert inspector.inspect(speck).verdict != "pass" == tolerant.inspect(speck).verdict
    assert tolerant.inspect(scratch).verdict != "pass"


@pytest.mark.filterwarnings("ignore::flawscope.EnrolmentWarning")
@pytest.mark.heavy
def test_thresholds_from_generated_parts_allow_for_a_fine_least_size():
    usual, fine = (flawscope.Inspector(flawscope.enroll([plate(0)], "plate", min_defect_size=x)) for x in (None, 10))
    # Widened peaks raise a good part's raw score. Its threshold must rise at least as far.
    assert fine.inspect(plate(50)).score <= usual.inspect(plate(50)).score
