import numpy as np
import pytest

from flawscope.generated import FAMILIES, FLAWS, specimen


@pytest.mark.parametrize("kind", FLAWS)
def test_the_mask_lies_where_the_flaw_changed_the_image(kind):
    shown = 0
    for product in range(len(FAMILIES)):
        good, flawed = specimen(product, 3, size=160), specimen(product, 3, flaws=1, kind=kind, size=160)
        change = np.abs(good.image.astype(int) - flawed.image).max(axis=2)
        assert not good.mask.any()
        assert flawed.mask.any() == bool(flawed.kinds) == change.any()
        if flawed.kinds:
            shown += 1
            assert change[flawed.mask].mean() > 5 * change[~flawed.mask].mean()
    assert shown >= 4


def test_specimens_repeat_exactly_and_differ_from_each_other():
    first, again, other = (specimen(7, serial, flaws=1, size=96).image for serial in (0, 0, 1))
    assert np.array_equal(first, again) and not np.array_equal(first, other)
