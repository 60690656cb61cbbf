import shutil

import cv2
import numpy as np
import pytest
from helpers import SPOT_RADIUS, SPOT_XY, json_lines, plate, run, write
from PIL import Image

import flawscope


@pytest.fixture
def labelled(good_folder, tmp_path):
    """Three good parts and three stained ones, and one flawless part labelled as stained."""
    root = tmp_path / "plate"
    shutil.copytree(good_folder, root / "train/good")
    for i in range(3):
        write(root / f"test/good/{i}.png", plate(50 + i))
        write(root / f"test/stain/{i}.png", plate(60 + i, spot=True))
        mask = cv2.circle(np.zeros((360, 480), np.uint8), SPOT_XY, SPOT_RADIUS, 255, cv2.FILLED)
        write(root / f"ground_truth/stain/{i}_mask.png", mask)
    write(root / "test/stain/mislabelled.png", plate(53))
    return root


def test_the_command_gives_figures_rates_and_a_plot(labelled, tmp_path):
    done = run("evaluate", labelled, "--shots", 6, "--json", "--out", tmp_path / "out")
    (row,) = json_lines(done)
    assert (done.returncode, row["good"], row["defective"], row["false_rejects"], row["escapes"]) == (0, 3, 4, 0, 25)
    assert row["image_auroc"] >= 75 and row["pixel_auroc"] > 99 and row["pixel_ap"] > 70 and row["pixel_aupro"] > 95
    assert "1 of 4 defective images have no mask" in done.stderr
    assert Image.open(tmp_path / "out/scores.png").width > 500


def test_without_masks_there_are_no_pixel_figures_and_a_bad_file_is_named(labelled, recipe):
    shutil.rmtree(labelled / "ground_truth")
    (labelled / "test/stain/empty.png").touch()
    (evaluation,) = flawscope.evaluate(labelled, recipe=recipe)
    assert set(evaluation.figures) == {"image_auroc", "image_ap", "image_f1_max", "false_rejects", "escapes"}
    assert len(evaluation.errors) == 1 and "empty.png" in evaluation.errors[0]
