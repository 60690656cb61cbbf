"""The shipped head, on real weights."""

from pathlib import Path

import cv2
import numpy as np
import pytest
from helpers import SPOT_XY, json_lines, plate, run, write

import flawscope
from flawscope.generated import specimen
from flawscope.inference import pipeline
from flawscope.inference.graphs import GRAPHS
from flawscope.models import heads
from flawscope.models.presets import PRESETS
from flawscope.stages import snapping


@pytest.fixture(scope="module")
def zero_shot():
    return flawscope.Inspector(flawscope.enroll([], name="plate"))


def test_with_no_images_a_stain_is_outlined_and_holes_and_slots_are_not(zero_shot):
    smear = cv2.polylines(
        np.zeros((360, 480), np.uint8), [np.int32([(290, 120), (320, 165), (345, 135), (375, 180)])], False, 1, 14
    )
    cover = cv2.GaussianBlur(smear.astype(np.float32), (0, 0), 3)
    good, bad = zero_shot.inspect(plate(50)), zero_shot.inspect((plate(50) * (1 - 0.6 * cover)).astype(np.uint8))
    assert (good.verdict, good.thresholds_from, bad.reasons) == ("pass", "generated parts", ("surface",))
    assert bad.mask[smear > 0].mean() > 0.7 and not bad.mask[:, :250].any() and not bad.mask[240:].any()


def test_products_that_training_never_saw_are_mostly_judged_rightly(zero_shot):
    good = [zero_shot.inspect(specimen(product, 0).image) for product in range(500, 512)]
    flawed = [specimen(product, 0, flaws=2) for product in range(500, 512)]
    results = [zero_shot.inspect(part.image) for part in flawed]
    assert sum(result.verdict == "pass" for result in good) >= 10
    assert sum((result.mask & part.mask).any() for result, part in zip(results, flawed, strict=True)) >= 8


def test_the_command_line_enrolls_from_a_name_and_a_file_of_descriptions(zero_shot, tmp_path):
    (tmp_path / "own.toml").write_text('plate = ["a casting pit", "Scratches"]\nbottle = ["a bubble"]')
    assert run("enroll", "--name", "plate", "--descriptions", "own.toml", cwd=tmp_path).returncode == 0
    said = flawscope.Inspector(tmp_path / "plate.recipe").calibration.metadata.descriptions
    assert said[:3] == ("a casting pit", "Scratches", "a crack") and "a bubble" not in said
    (line,) = json_lines(run("inspect", "plate.recipe", write(tmp_path / "a.png", plate(50)), "--json", cwd=tmp_path))
    # Other text gives another map.
    assert line["score"] != zero_shot.inspect(plate(50)).score
    with pytest.raises(flawscope.RecipeError, match="no descriptions for 'gear'"):
        flawscope.enroll([], "gear", descriptions=tmp_path / "own.toml")


@pytest.mark.parametrize("level", [0, 90, 255])
def test_a_blank_frame_is_an_error_since_it_would_show_no_defect(zero_shot, level):
    noise = np.random.default_rng(0).normal(0, 2, (600, 800))
    with pytest.raises(flawscope.ImageError, match="blank"):
        zero_shot.inspect(np.clip(level + noise, 0, 255).astype(np.uint8))


def test_a_frame_of_sensor_noise_in_a_narrow_band_is_blank_too(zero_shot):
    with pytest.raises(flawscope.ImageError, match="blank"):
        zero_shot.inspect(np.random.default_rng(0).normal(30000, 20, (600, 800)).astype(np.uint16))


def test_any_bit_depth_gives_the_same_score(zero_shot):
    scores = [zero_shot.inspect(np.rint(plate(50) * (white / 255)).astype(np.uint16)).score for white in (4095, 65535)]
    assert scores == pytest.approx([zero_shot.inspect(plate(50)).score] * 2, abs=1e-3)


@pytest.mark.parametrize(("spot", "expected"), [(False, set()), (True, {"adci_head", "sam_encoder", "sam_decoder"})])
def test_a_clean_part_meets_neither_the_head_nor_sam(inspector, spot, expected):
    used, metadata = set(), inspector.calibration.metadata

    def engines(network):
        used.add(network.kind)
        return inspector.target.engine(network)

    findings = pipeline.detect([plate(50, spot=spot)], "it", inspector.calibration, engines)
    findings = pipeline.zoom(findings, inspector.calibration, engines)
    pipeline.outline(pipeline.prompt(findings, metadata, engines), inspector.calibration, engines)
    assert used - GRAPHS.keys() == {"dinov2_encoder"} | expected


def test_sam_brings_the_outline_closer_to_drawn_stains(inspector, good_folder, monkeypatch):
    monkeypatch.setattr(snapping, "snapped", lambda mask, *_: mask)
    without = flawscope.Inspector(flawscope.enroll(good_folder, "plate", networks={"sam": "none"}))
    gains = []
    for centre, radius in ((SPOT_XY, 14), ((300, 160), 14), ((300, 160), 22), ((300, 160), 30), ((300, 160), 45)):
        image, truth = plate(50), cv2.circle(np.zeros((360, 480), np.uint8), centre, radius, 1, cv2.FILLED) > 0
        image[truth] //= 2
        coarse, trimmed = without.inspect(image), inspector.inspect(image)
        before, after = ((result.mask & truth).sum() / (result.mask | truth).sum() for result in (coarse, trimmed))
        assert coarse.score == trimmed.score
        gains.append(after - before)
    assert np.mean(gains) > 0.15


@pytest.mark.heavy
def test_the_memory_works_with_no_head(good_folder):
    inspector = flawscope.Inspector(flawscope.enroll(good_folder, "plate", networks={"head": "none", "sam": "none"}))
    assert [inspector.inspect(plate(50, spot=spot)).verdict for spot in (False, True)] == ["pass", "reject"]


def test_the_shipped_head_is_small_and_trained_on_generated_parts_alone():
    path = Path(PRESETS["fast"].head.source)
    assert path.stat().st_size < 10e6 and heads.read_card(path).trained_on.endswith("generated parts")
