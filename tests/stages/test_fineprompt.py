import numpy as np
import pytest

from flawscope.stages import fineprompt


def test_the_template_holds_state_product_description_and_position():
    assert fineprompt.prompts("Metal_nut", ["a dent"], 2) == [
        "an industrial photo of a flawless metal nut",
        "an industrial photo of a damaged metal nut with a dent at the top right",
    ]


@pytest.mark.parametrize(
    ("box", "place"),
    [
        ((0, 0, 0.2, 0.2), "top left"),
        ((0, 0, 1, 1), "centre"),
        ((0.8, 0.4, 1, 0.6), "right"),
        ((0.5, 1, 0.5, 1), "bottom centre"),
    ],
)
def test_a_box_is_placed_by_its_centre(box, place):
    assert fineprompt.POSITIONS[fineprompt.position_of(np.array(box))] == place


def test_only_the_first_of_near_duplicates_is_kept():
    angles = np.radians([0, 5, 60, 62, 120])
    assert fineprompt.distinct(np.stack([np.cos(angles), np.sin(angles)], axis=1)) == [0, 2, 4]
