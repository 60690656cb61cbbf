"""Generated parts and defects: the demo's samples, INT8 calibration images and training data.

A product is a seed. Each of its specimens is built as layers (colour, relief, gloss), damaged, then lit and
photographed, so a dent or a scratch catches the light as the part around it does.
"""

from flawscope.generated.flaws import FLAWS
from flawscope.generated.products import FAMILIES
from flawscope.generated.specimens import Specimen, specimen

__all__ = ["FAMILIES", "FLAWS", "Specimen", "specimen"]
