"""What parts are made of. `design` fixes a product's look; `unit` varies it from one specimen to the next."""

import colorsys
from collections.abc import Callable
from dataclasses import dataclass, replace

import cv2
import numpy as np
from numpy.random import Generator

from flawscope.arrays import Array
from flawscope.generated.fields import blur, coordinates, depth_inside, fractal, log_uniform, noise, pick, step


@dataclass(frozen=True)
class Layers:
    """A part seen from above, before light falls on it. All are float32, [size, size] unless stated."""

    colour: Array  # [size, size, 3], 0 to 1
    relief: Array  # height, in px
    gloss: Array  # 0 is matt, 1 a mirror
    alpha: Array  # 1 on the part, 0 beside it
    ink: Array  # coverage of the print

    def coated(self, other: "Layers", where: Array) -> "Layers":
        """These layers with another material's surface laid over them."""
        return replace(
            self,
            colour=mix(self.colour, other.colour, where),
            gloss=self.gloss + (other.gloss - self.gloss) * where,
            relief=self.relief + other.relief * where,
        )


def mix(colour: Array, other: Array, where: Array) -> Array:
    return (colour + (other - colour) * where[..., None]).astype(np.float32)


def any_colour(rng: Generator) -> Array:
    saturation = rng.uniform(0, 0.15) if rng.random() < 0.45 else rng.uniform(0.3, 0.95)
    value = rng.uniform(0.03, 0.15) if rng.random() < 0.22 else rng.uniform(0.25, 0.95)
    return np.array(colorsys.hsv_to_rgb(rng.random(), saturation, value), np.float32)


def _earthy(rng: Generator) -> Array:
    hsv = rng.uniform((0.03, 0.25, 0.3), (0.13, 0.75, 0.9))
    return np.array(colorsys.hsv_to_rgb(*hsv), np.float32)


def _surface(colour: Array, shade: Array, relief: Array, gloss: Array | float) -> Layers:
    ones = np.ones(shade.shape, np.float32)
    shaded = np.clip(np.exp(shade)[..., None] * colour, 0, 1).astype(np.float32)
    return Layers(shaded, relief.astype(np.float32), np.clip(ones * gloss, 0, 1), ones, 0 * ones)


def plastic(design: Generator, unit: Generator, size: int) -> Layers:
    grain = noise(unit, size, design.uniform(100, 400)) * log_uniform(design, 0.003, 0.1)
    return _surface(any_colour(design), 0.015 * noise(unit, size, 5) + grain / 3, grain, design.uniform(0.05, 0.7))


def metal(design: Generator, unit: Generator, size: int) -> Layers:
    along, across = pick(design, [(8, 400), (400, 8), (30, 300), (300, 300), (120, 120)])
    grain = noise(unit, size, along, across) * log_uniform(design, 0.01, 0.2)
    tint = np.array(pick(design, [(1, 1, 1)] * 4 + [(0.9, 0.95, 1), (1, 0.85, 0.5), (1, 0.65, 0.45)]), np.float32)
    tarnish = fractal(unit, size, design.uniform(4, 25)) * log_uniform(design, 0.01, 0.12)
    return _surface(tint * design.uniform(0.1, 0.7), tarnish + grain / 2, grain, design.uniform(0.4, 1) + tarnish)


def glass(design: Generator, unit: Generator, size: int) -> Layers:
    waves = noise(unit, size, design.uniform(6, 30))
    return _surface(any_colour(design) * design.uniform(0.08, 0.5), 0.05 * waves, waves * design.uniform(0, 0.3), 0.85)


def stone(design: Generator, unit: Generator, size: int) -> Layers:
    clouds = fractal(unit, size, log_uniform(design, 5, 90), design.uniform(0.5, 1))
    grit = noise(unit, size, design.uniform(50, 300))
    specks = step(grit - design.uniform(0.3, 1.6), 0.5) * design.uniform(-0.9, 0.5) * (design.random() < 0.6)
    shade = clouds * log_uniform(design, 0.02, 0.2) + specks
    colour = 0.5 * any_colour(design) + design.uniform(0.05, 0.45)
    return _surface(colour, shade, grit * log_uniform(design, 0.02, 0.4), design.uniform(0, 0.3))


def wood(design: Generator, unit: Generator, size: int) -> Layers:
    x, _ = coordinates(size)
    phase = x * design.uniform(6, 45) + noise(unit, size, 7, 3) * design.uniform(0.1, 1) + unit.random()
    fibres = noise(unit, size, design.uniform(120, 400), design.uniform(8, 40))
    shade = -((phase % 1) ** 2) * design.uniform(0.05, 0.4) + 0.06 * fibres + 0.07 * noise(unit, size, 20, 3)
    return _surface(_earthy(design), shade, 0.1 * fibres, design.uniform(0, 0.25))


def leather(design: Generator, unit: Generator, size: int) -> Layers:
    seeds = unit.random((size, size), np.float32) > log_uniform(design, 35, 130) ** 2 / size**2
    cells = depth_inside(seeds)
    cells = -blur(cells / (cells.mean() + 1e-6), 0.7)
    colour = _earthy(design) * 0.7 if design.random() < 0.5 else any_colour(design)
    shade = 0.1 * cells + 0.03 * noise(unit, size, 8)
    return _surface(colour, shade, cells * design.uniform(0.3, 1.5), design.uniform(0.05, 0.35))


def _threads(design: Generator, unit: Generator, size: int, count: float) -> tuple[Array, Array]:
    x, y = coordinates(size)
    slack = design.uniform(0.01, 0.12)
    u = x * count + slack * noise(unit, size, 12) + unit.random()
    v = y * count * design.uniform(0.6, 1.4) + slack * noise(unit, size, 12) + unit.random()
    return u, v


def fabric(design: Generator, unit: Generator, size: int) -> Layers:
    u, v = _threads(design, unit, size, min(log_uniform(design, 25, 130), size / 3))
    repeat = int(design.integers(2, 5))
    warp_on_top = ((np.floor(u) + np.floor(v)) % repeat < repeat / 2).astype(np.float32)
    yarn = np.abs(np.sin(np.pi * np.where(warp_on_top, u, v)))
    fuzz = noise(unit, size, 220) * design.uniform(0.03, 0.25) + 0.03 * noise(unit, size, 5, 100)
    weft = any_colour(design)
    colour = mix(weft, any_colour(design), warp_on_top * pick(design, [0, 0, 0.3, 0.8])) + 0.08
    return _surface(colour, design.uniform(0.2, 0.9) * (yarn - 0.8) + fuzz, yarn * 0.8, 0.02)


def mesh(design: Generator, unit: Generator, size: int) -> Layers:
    u, v = _threads(design, unit, size, log_uniform(design, 8, 40))
    u = u + np.floor(v) * pick(design, [0, 0.5])
    power = pick(design, [1, 2, 2, 8])
    distance = (np.abs(u % 1 - 0.5) ** power + np.abs(v % 1 - 0.5) ** power) ** (1 / power)
    wire = step(distance - design.uniform(0.2, 0.42), 0.07)
    sheet = pick(design, [metal, plastic])(design, unit, size)
    behind = np.full(3, pick(design, [0.03, 0.1, 0.6, 0.9]), np.float32)
    relief = sheet.relief * wire + 3 * blur(wire, 1.2)
    return replace(sheet, colour=mix(behind, sheet.colour, wire), gloss=sheet.gloss * wire, relief=relief)


def crust(design: Generator, unit: Generator, size: int) -> Layers:
    """Baked goods, nuts and pressed powder."""
    lumps = fractal(unit, size, log_uniform(design, 10, 60), 0.6)
    streaks = noise(unit, size, 6, design.uniform(20, 120)) * design.uniform(0, 0.12)
    colour = _earthy(design) if design.random() < 0.6 else 0.6 + 0.35 * any_colour(design)
    shade = lumps * design.uniform(0.01, 0.1) + streaks
    return _surface(colour, shade, lumps * log_uniform(design, 0.05, 0.8), design.uniform(0, 0.25))


Material = Callable[[Generator, Generator, int], Layers]
SOLIDS: tuple[Material, ...] = (metal, metal, metal, plastic, plastic, plastic, glass, stone, crust)
SHEETS: tuple[Material, ...] = (metal, metal, plastic, stone, stone, wood, leather, fabric, fabric, mesh)


def lettering(design: Generator, size: int, centre_xy: tuple[float, float], width: float) -> Array:
    """Print coverage: one to three lines of text. `centre_xy` and `width` are fractions of the frame."""
    canvas = np.zeros((size, size), np.uint8)
    font = pick(design, [cv2.FONT_HERSHEY_SIMPLEX, cv2.FONT_HERSHEY_DUPLEX, cv2.FONT_HERSHEY_TRIPLEX])
    alphabet = pick(design, ["0123456789", "ABCDEFGHKLMNPRSTUVXZ0123456789-", "abcdefghiklmnoprstuvz"])
    lines, letters = pick(design, [1, 1, 1, 2, 3]), int(design.integers(2, 10))
    scale = width * size / (20 * letters)
    font |= pick(design, [0, 0, cv2.FONT_ITALIC])
    weight = max(1, round(scale * design.uniform(1.5, 4)))
    for line in range(lines):
        text = "".join(pick(design, alphabet) for _ in range(letters))
        x, y = (centre_xy[0] + 0.5 - width / 2) * size, (centre_xy[1] + 0.5) * size
        origin = (round(x), round(y + scale * (10 + 32 * (line - (lines - 1) / 2))))
        cv2.putText(canvas, text, origin, font, scale, (255,), weight, cv2.LINE_AA)
    for _ in range(pick(design, [0, 0, 1, 2, 3])):  # a logo, of arcs beside the text
        axes, turn = np.rint(design.uniform(6, 24, 2) * scale).astype(int).tolist(), design.uniform(0, 360)
        beside = (round(x - 16 * scale), round(y))
        cv2.ellipse(canvas, beside, axes, turn, 0, design.uniform(100, 360), (255,), weight, cv2.LINE_AA)
    return canvas.astype(np.float32) / 255
