"""The images that INT8 is calibrated on, and others that it is then checked on."""

from flawscope.arrays import Array
from flawscope.generated import specimen

_CALIBRATION_PARTS, _CHECK_PARTS = range(1000, 1018), range(2000, 2004)


def generated(side: int) -> tuple[list[Array], list[Array]]:
    calibration = [specimen(part, 0, flaws=2, size=side).image[None] for part in _CALIBRATION_PARTS]
    return calibration, [specimen(part, 0, flaws=1, size=side).image[None] for part in _CHECK_PARTS]
