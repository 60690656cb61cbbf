"""Light and camera: from a part's layers to pixels."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.random import Generator

from flawscope.arrays import Array
from flawscope.generated import materials
from flawscope.generated.fields import blur, coordinates, log_uniform, noise, pick
from flawscope.generated.materials import Layers, any_colour, mix
from flawscope.generated.wear import dust

_SPHERE = 96  # px across the look-up of light by surface normal


@dataclass(frozen=True)
class Studio:
    """All that one photograph holds besides the part, so that it can be taken with and without a flaw."""

    light: Array  # [_SPHERE, _SPHERE, 2]: diffuse and mirrored light for each direction that a surface may face
    backdrop: Array
    ink_colour: Array
    pose: Array  # 2×3, from the layers to the frame
    border: int  # how OpenCV continues the layers where the pose looks past them
    shadow: float
    exposure: Array
    focus_px: float
    sensor_noise: Array
    monochrome: bool

    def place(self, field: Array) -> Array:
        return cv2.warpAffine(field, self.pose, field.shape[1::-1], borderMode=self.border)

    def photograph(self, part: Layers) -> Array:
        """uint8 RGB."""
        alpha, relief = self.place(part.alpha), self.place(part.relief.astype(np.float32))
        colour = self.place(mix(part.colour, self.ink_colour, part.ink))
        gloss = self.place((part.gloss * (1 - 0.7 * part.ink)).astype(np.float32))
        slope_x, slope_y = (cv2.Sobel(relief, cv2.CV_32F, *axis, scale=1 / 8) for axis in ((1, 0), (0, 1)))
        to_sphere = (_SPHERE - 1) / 2 / np.sqrt(1 + slope_x**2 + slope_y**2)
        facing_x, facing_y = ((_SPHERE - 1) / 2 - slope * to_sphere for slope in (slope_x, slope_y))
        diffuse, mirrored = cv2.split(cv2.remap(self.light, facing_x, facing_y, cv2.INTER_LINEAR))
        crevice = np.clip(1 + 0.07 * (relief - blur(relief, 4)), 0.5, 1.05)
        lit = colour * (diffuse * crevice * (1 - 0.45 * gloss))[..., None]
        lit += (gloss * mirrored * crevice)[..., None] * (0.45 + 0.8 * colour)
        offset = len(alpha) // 70
        shade = 1 - self.shadow * blur(np.roll(alpha, (offset, offset // 2), (0, 1)), 1.2 * offset)
        image = blur(mix(self.backdrop * shade[..., None], lit, alpha) * self.exposure[..., None], self.focus_px)
        if self.monochrome:
            image = cv2.cvtColor(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY), cv2.COLOR_GRAY2RGB)
        return (np.clip(image + self.sensor_noise[..., None], 0, 1) * 255).astype(np.uint8)


def _light(design: Generator) -> Array:
    x, y = (2 * axis for axis in coordinates(_SPHERE))
    z = np.sqrt(np.maximum(1 - x**2 - y**2, 0))
    lamp_x, lamp_y = design.normal(0, 0.4, 2)
    ambient = design.uniform(0.15, 0.6)
    diffuse = ambient + (1 - ambient) * np.maximum(z + lamp_x * x + lamp_y * y, 0)
    mirrored = np.maximum(noise(design, _SPHERE, design.uniform(4, 10)) + 0.5, 0) * design.uniform(0.02, 0.25)
    for _ in range(design.integers(1, 4)):
        at_x, at_y = design.normal(0, 0.35, 2)
        ring, spot = np.hypot(x, y) - design.uniform(0.25, 0.75), np.hypot(x - at_x, y - at_y)
        distance = pick(design, [ring, ring, spot, spot, y - at_y])
        mirrored += np.exp(-((distance / log_uniform(design, 0.05, 0.3)) ** 2)) * design.uniform(0.25, 0.9)
    return np.dstack([diffuse, mirrored]).astype(np.float32)


def studio_for(part: Layers, design: Generator, unit: Generator, wear: float) -> Studio:
    size = len(part.alpha)
    brightness = float((part.colour.mean(axis=2) * part.alpha).sum() / part.alpha.sum())
    plain = pick(design, [0.02, 0.06, 0.12, 0.45, 0.7, 0.8, 0.9, 1.05]) * design.uniform(0.96, 1.04, 3)
    backdrop = np.broadcast_to(plain.astype(np.float32), (size, size, 3))
    if design.random() < 0.25:
        belt = pick(design, [materials.plastic, materials.fabric, materials.stone])(design, unit, size)
        backdrop = belt.colour * design.uniform(0.3, 1)
    backdrop = mix(
        backdrop, np.full(3, 0.2 if backdrop.mean() > 0.4 else 0.7, np.float32), dust(unit, size, 1.5 * wear)
    )
    ink = pick(design, [any_colour(design) * 0.25, any_colour(design)]) if brightness > 0.45 else np.full(3, 0.9)
    turn = pick(design, [0, 0, 0, 90, design.uniform(0, 360)]) + unit.normal(0, 0.7)
    if design.random() < 0.25 and part.alpha.min() < 1:
        turn += unit.uniform(0, 360)
    fills_frame = part.alpha.mean() > 0.7
    zoom = design.uniform(1.05, 1.3) if fills_frame else design.uniform(0.9, 1.08)
    pose: Array = cv2.getRotationMatrix2D((size / 2, size / 2), turn, zoom)
    pose[:, 2] += unit.normal(0, 0.005 * size, 2)
    x, y = coordinates(size)
    falloff = 1 - design.uniform(0, 0.5) * (x**2 + y**2) + design.normal(0, 0.1) * x + design.normal(0, 0.1) * y
    return Studio(
        light=_light(design),
        backdrop=backdrop,
        ink_colour=ink.astype(np.float32),
        pose=pose,
        border=cv2.BORDER_REFLECT if fills_frame else cv2.BORDER_REPLICATE,
        shadow=design.uniform(0, 0.5),
        exposure=(falloff * design.uniform(0.85, 1.2) * unit.normal(1, 0.02)).astype(np.float32),
        focus_px=design.uniform(0.3, 0.8),
        sensor_noise=unit.standard_normal((size, size), np.float32) * log_uniform(design, 0.002, 0.015),
        monochrome=design.random() < 0.25,
    )
