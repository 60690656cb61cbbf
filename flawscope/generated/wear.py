"""What every real part has and no inspector rejects: dust, hairlines, smudges, waviness, a slightly ragged edge.

A head that has only seen spotless good parts calls each of these a defect.
"""

from dataclasses import replace

import numpy as np
from numpy.random import Generator

from flawscope.arrays import Array
from flawscope.generated.fields import blur, fractal, log_uniform, noise, pick, step, strokes, wander
from flawscope.generated.materials import Layers, mix


def dust(rng: Generator, size: int, wear: float) -> Array:
    """Coverage by specks, wisps of lint and hairlines."""
    marks = np.zeros((size, size), np.float32)
    for count, longest, bend in ((25, 0.006, 0), (5, 0.03, 0.3), (3, 0.1, 0.03)):
        places = rng.uniform(0, size, (rng.poisson(count * wear * rng.random()), 2))
        lengths = size * longest * rng.uniform(0.1, 1, len(places))
        paths = [
            wander(rng, place, length, bend=bend, jitter=bend, angle=rng.uniform(0, 7))
            for place, length in zip(places, lengths, strict=True)
        ]
        strength = min(1, wear * rng.uniform(0.2, 1) * (0.006 / longest) ** 0.45)
        marks = np.maximum(marks, blur(strokes(size, paths, size / 400), rng.uniform(0.4, 1.2)) * strength)
    return marks * step(noise(rng, size, 40) + 0.8, 2)


def worn(part: Layers, design: Generator, unit: Generator, wear: float) -> Layers:
    """`wear` is about 1 for a part fresh from the line."""
    size = len(part.alpha)
    wear *= design.uniform(0.2, 1.3)
    smudge = step(fractal(unit, size, design.uniform(4, 25)) - design.uniform(0.5, 2), design.uniform(0.5, 2.5))
    tint = 1 + smudge * wear * design.uniform(-0.14, 0.1)
    cells = log_uniform(design, 8, 60)
    waves = fractal(unit, size, cells, 0.35) * wear * design.uniform(0, 0.012) * size / cells
    # Tiny facets catch the light on steep, glossy places, and differently on every specimen.
    steep = np.minimum(np.hypot(*np.gradient(part.relief)), 1)
    patchy = step(noise(unit, size, design.uniform(5, 20)) - 0.5, 1.5)
    facets = noise(unit, size, design.uniform(80, 250)) * patchy * (0.15 + steep) * wear * design.uniform(0, 0.6)
    specks = dust(unit, size, wear)
    ragged = blur(part.alpha, 1) - 0.5 + np.clip(noise(unit, size, 90) * wear * design.uniform(0, 0.15), -0.3, 0.3)
    return replace(
        part,
        colour=mix(part.colour * tint[..., None], np.full(3, pick(unit, [0.05, 0.9, 0.9]), np.float32), specks),
        relief=(part.relief + waves + facets).astype(np.float32),
        gloss=part.gloss * (1 - smudge * min(1, wear * design.uniform(0, 0.4))),
        alpha=step(ragged, 0.4),
    )
