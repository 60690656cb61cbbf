import numpy as np
import pytest
from helpers import plate, write

from flawscope import DatasetError
from flawscope.evaluation.datasets import Sample, find_categories


def layout(root, *names):
    for name in names:
        write(root / name, np.zeros((16, 16), np.uint8))


def summary(root, shots):
    (category,) = find_categories(root)
    references, tests = category.split(shots)
    masks = {f"{each.kind}/{each.image.stem}": [str(m.relative_to(root)) for m in each.masks] for each in tests}
    return [path.stem for path in references], masks


def test_mvtec_kinds_that_number_alike_get_their_own_masks(tmp_path):
    layout(tmp_path / "nut", "train/good/0.png", "train/good/1.png", "test/good/0.png", "test/cut/0.png")
    layout(tmp_path / "nut", "test/hole/0.png", "test/bent/0.png", "ground_truth/cut/0_mask.png")
    layout(tmp_path / "nut", "ground_truth/hole/0/000.png", "ground_truth/hole/0/001.png")
    assert summary(tmp_path, 1) == (
        ["0"],
        {
            "None/0": [],
            "bent/0": [],
            "cut/0": ["nut/ground_truth/cut/0_mask.png"],
            "hole/0": ["nut/ground_truth/hole/0/000.png", "nut/ground_truth/hole/0/001.png"],
        },
    )


def test_visa_follows_its_split_table_when_there_is_one(tmp_path):
    layout(tmp_path / "gum/Data", *(f"Images/Normal/{i}.JPG" for i in range(3)), "Images/Anomaly/0.JPG")
    layout(tmp_path / "gum/Data", "Masks/Anomaly/0.png")
    defective = {"Anomaly/0": ["gum/Data/Masks/Anomaly/0.png"]}
    assert summary(tmp_path, 1) == (["0"], defective | {"None/1": [], "None/2": []})
    rows = [f"gum,{split},normal,gum/Data/Images/Normal/{i}.JPG," for i, split in enumerate(["test", "train", "train"])]
    (tmp_path / "split_csv").mkdir()
    (tmp_path / "split_csv/1cls.csv").write_text("\r\n".join(["object,split,label,image,mask", *rows]))
    assert summary(tmp_path, 1) == (["1"], defective | {"None/0": []})


def test_plain_folders_never_test_on_a_reference_or_a_mask(tmp_path):
    layout(tmp_path, "OK/a.png", "OK/b.png", "NG/c.jpg", "NG/d.png", "NG/d_mask.png", "NG/e.png", "masks/c.png")
    assert summary(tmp_path, 1) == (
        ["a"],
        {"None/b": [], "NG/c": ["masks/c.png"], "NG/d": ["NG/d_mask.png"], "NG/e": []},
    )


@pytest.mark.parametrize("value", [1, 4, 255])
def test_a_mask_may_hold_white_or_class_numbers(tmp_path, value):
    mask = np.eye(16, dtype=np.uint8) * value
    sample = Sample(tmp_path, "cut", (write(tmp_path / "mask.png", mask),))
    np.testing.assert_array_equal(sample.truth((16, 16)), np.eye(16, dtype=bool))
    with pytest.raises(DatasetError, match="its image is 20×16"):
        sample.truth((16, 20))


def test_a_part_is_not_taken_for_a_mask_by_its_name_alone(tmp_path):
    for name in ("good/0", "bad/missing_label", "bad/solder_mask", "bad/solder", "bad/mask/torn", "bad/torn"):
        write(tmp_path / f"{name}.png", plate(0))
    layout(tmp_path, "masks/missing_label.png", "bad/solder_mask_gt.png", "good/0_label.png", "bad/masks/torn.png")
    references, masks = summary(tmp_path, 9)
    assert references == ["0"] and masks == {
        "bad/missing_label": ["masks/missing_label.png"],
        "bad/solder": [],
        "bad/solder_mask": ["bad/solder_mask_gt.png"],
        "bad/torn": [],  # Two images have this name, and nothing says whose the mask is.
        "mask/torn": [],
    }


def test_a_mask_belongs_to_the_image_of_its_own_kind(tmp_path):
    layout(tmp_path, "bad/cut/0.png", "bad/cut/0_mask.png", "bad/hole/0.png", "bad/images/1.png", "bad/masks/1.png")
    assert summary(tmp_path, 0)[1] == {"cut/0": ["bad/cut/0_mask.png"], "hole/0": [], "images/1": ["bad/masks/1.png"]}


def test_whatever_is_left_out_or_doubtful_is_told(tmp_path, caplog):
    layout(tmp_path, "nut/good/a.png", "nut/scratch/b.png", "nut/bad/c_mask.png", "bolt/d.png")
    (tmp_path / "nut/bad/notes.txt").touch()
    assert summary(tmp_path, 0)[1] == {"None/a": [], "bad/c_mask": []}
    assert all(name in caplog.text for name in ("'b.png'", "'c_mask.png'", "'bolt'", "'notes.txt'"))


VISA_ROWS = "object,split,label,image,mask\ngum,test,normal,gum/Normal/0.JPG,\ngum,train,normal,gum/Normal/1.JPG,\n"


def visa(root, text, encoding="utf-8"):
    layout(root / "gum/Data", "Images/Normal/0.JPG", "Images/Normal/1.JPG")
    (root / "split_csv").mkdir()
    (root / "split_csv/1cls.csv").write_text(text, encoding)
    return summary(root, 9)


@pytest.mark.parametrize(
    "change",
    [
        *(("train", "Train"), ("train", " train "), ("gum,", "Gum ,"), ("/", "\\"), ("JPG", "jpg ")),
        *((",", ";"), (",", "\t"), (",", ", "), ("\n", "\n\n"), ("object,split", "VisA\nObject,SPLIT ")),
    ],
)
def test_visas_split_is_the_same_as_people_type_it_and_spreadsheets_save_it(tmp_path, change):
    assert visa(tmp_path, VISA_ROWS.replace(*change), "utf-8-sig") == (["1"], {"None/0": []})


@pytest.mark.parametrize(
    ("text", "encoding", "cause"),
    [
        (VISA_ROWS.replace("train", "trian"), "utf-8", "line 3, has the split 'trian'"),
        (VISA_ROWS.replace("1.JPG", "0.JPG"), "utf-8", "line 3, puts .* in both"),
        (VISA_ROWS, "utf-16", "1cls.csv is not UTF-8"),
    ],
)
def test_a_split_that_is_unclear_is_an_error_that_names_its_place(tmp_path, text, encoding, cause):
    with pytest.raises(DatasetError, match=cause):
        visa(tmp_path, text, encoding)


def test_an_unknown_layout_is_an_error_that_lists_the_known(tmp_path):
    layout(tmp_path, "pictures/a.png")
    with pytest.raises(DatasetError, match=r"MVTec.*VisA"):
        find_categories(tmp_path)
