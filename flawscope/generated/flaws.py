"""Ways to damage a part. Each gives the damaged layers, and where they were touched (0 to 1)."""

from collections.abc import Callable
from dataclasses import replace

import cv2
import numpy as np
from numpy.random import Generator

from flawscope.arrays import Array
from flawscope.generated.fields import (
    blob,
    blur,
    depth_inside,
    fractal,
    log_uniform,
    noise,
    pick,
    step,
    strokes,
    wander,
)
from flawscope.generated.materials import SHEETS, SOLIDS, Layers, any_colour, mix

Damage = tuple[Layers, Array]


def _somewhere(rng: Generator, where: Array) -> Array:
    rows, columns = np.nonzero(where if where.any() else np.ones_like(where))
    index = rng.integers(len(rows))
    return np.array([columns[index], rows[index]], np.float64)


def _on_face(rng: Generator, part: Layers) -> Array:
    # The frame's corners may turn out of view.
    inside = np.pad(part.alpha, 1)
    return _somewhere(rng, depth_inside(inside)[1:-1, 1:-1] > len(inside) * (0.1 if part.alpha.min() == 1 else 0.008))


def _on_edge(rng: Generator, part: Layers) -> Array:
    depth = depth_inside(part.alpha)
    edge = (depth > 0) & (depth < 3)
    return _somewhere(rng, edge) if edge.any() else _on_face(rng, part)


def _patch(rng: Generator, part: Layers, centre_xy: Array, low: float, high: float, *, angular: bool = False) -> Array:
    size = len(part.alpha)
    return blob(rng, size, centre_xy, size * log_uniform(rng, low, high), angular=angular)


def _bared(rng: Generator, part: Layers, where: Array, depth: float) -> Layers:
    """The surface broken open: rough, sunken, and lighter or darker than the finish."""
    size = len(where)
    rough = fractal(rng, size, rng.uniform(25, 120), 0.7)
    lighter = part.colour + (1 - part.colour) * rng.uniform(0.1, 0.7)
    inner = pick(rng, [lighter, lighter, part.colour * rng.uniform(0.15, 0.7), part.colour])
    return replace(
        part,
        colour=mix(part.colour, inner * np.exp(rough * rng.uniform(0.03, 0.3))[..., None], where),
        relief=part.relief + blur(where, 0.8) * (rough * rng.uniform(0.1, 1.5) - depth),
        gloss=part.gloss * (1 - where * rng.uniform(0, 0.9)),
        ink=part.ink * (1 - where),
    )


def scratch(rng: Generator, part: Layers) -> Damage:
    size, centre, angle = len(part.alpha), _on_face(rng, part), rng.uniform(0, np.pi)
    length = size * log_uniform(rng, 0.04, 0.4)
    paths = [wander(rng, centre, length, bend=0.04, jitter=0.03, angle=angle)]
    for _ in range(pick(rng, [0, 0, 1, 3, 9])):
        near, turned = centre + rng.normal(0, size * 0.012, 2), angle + rng.normal(0, 0.2)
        paths.append(wander(rng, near, length * rng.uniform(0.3, 1), bend=0.05, jitter=0.05, angle=turned))
    groove = strokes(size, paths, size * log_uniform(rng, 0.0015, 0.009))
    groove *= step(noise(rng, size, 70) + rng.uniform(0.5, 2.5), 2)
    return _bared(rng, part, groove, rng.uniform(0.3, 2.5)), groove


def crack(rng: Generator, part: Layers) -> Damage:
    size, centre = len(part.alpha), pick(rng, [_on_face, _on_edge])(rng, part)
    length = size * log_uniform(rng, 0.06, 0.45)
    paths = [wander(rng, centre, length, bend=0.1, jitter=0.5, angle=rng.uniform(0, 7))]
    for _ in range(rng.integers(0, 3)):
        branch = wander(rng, centre, length * rng.uniform(0.2, 0.6), bend=0.1, jitter=0.5, angle=rng.uniform(0, 7))
        paths.append(branch - branch[0] + paths[0][rng.integers(16)])
    width = size * log_uniform(rng, 0.002, 0.012)
    gap = step(blur(strokes(size, paths, width), width / 2) * (1 + 0.35 * noise(rng, size, 30)) - 0.4, 0.4)
    lips = _bared(rng, part, np.roll(gap, 2, axis=int(rng.integers(2))) * rng.uniform(0, 1), -1)
    colour = lips.colour * (1 - gap * rng.uniform(0.4, 0.95))[..., None]
    return replace(lips, colour=colour, relief=lips.relief - 3 * gap, gloss=lips.gloss * (1 - gap)), gap


def dent(rng: Generator, part: Layers) -> Damage:
    size = len(part.alpha)
    radius = size * log_uniform(rng, 0.01, 0.09)
    hollow = blur(
        blob(rng, size, _on_face(rng, part), radius, angular=rng.random() < 0.4), radius * rng.uniform(0.15, 0.4)
    )
    creases = 1 + pick(rng, [0, 0.25]) * np.abs(noise(rng, size, size / radius))
    relief = part.relief + hollow * creases * radius * rng.uniform(0.2, 0.9) * pick(rng, [-1, -1, 1])
    return replace(part, relief=relief), step(hollow - 0.15, 0.1)


def hole(rng: Generator, part: Layers) -> Damage:
    size, centre = len(part.alpha), _on_face(rng, part)
    pit = _patch(rng, part, centre, 0.005, 0.035, angular=rng.random() < 0.3)
    for _ in range(pick(rng, [0, 0, 0, 2, 5])):
        pit = np.maximum(pit, _patch(rng, part, centre + rng.normal(0, size * 0.03, 2), 0.003, 0.012))
    rim = step(blur(pit, size * rng.uniform(0.002, 0.008)) - 0.12, 0.2)
    torn = _bared(rng, part, rim * rng.uniform(0, 1), -1)
    colour = torn.colour * (1 - pit * rng.uniform(0.5, 0.97))[..., None]
    return replace(torn, colour=colour, relief=torn.relief - 6 * blur(pit, 1.2), gloss=torn.gloss * (1 - pit)), rim


def stain(rng: Generator, part: Layers) -> Damage:
    size = len(part.alpha)
    soaked = blur(_patch(rng, part, _on_face(rng, part), 0.012, 0.24), size * log_uniform(rng, 0.001, 0.015))
    soaked *= step(fractal(rng, size, rng.uniform(15, 70)) + pick(rng, [0.5, 1.5, 4]), 2)
    rust = np.array([0.45, 0.22, 0.08], np.float32)
    tint = pick(rng, [any_colour(rng), part.colour * any_colour(rng), part.colour * 0.5, rust, part.colour + 0.3])
    colour = mix(part.colour, tint, soaked * rng.uniform(0.25, 0.95))
    return replace(part, colour=colour, gloss=part.gloss + soaked * (rng.uniform(0, 0.7) - part.gloss)), soaked


def contamination(rng: Generator, part: Layers) -> Damage:
    size = len(part.alpha)
    cover = _patch(rng, part, _on_face(rng, part), 0.008, 0.16, angular=rng.random() < 0.4)
    lump = blur(np.sqrt(depth_inside(cover)), 1) * rng.uniform(0.5, 4) * (1 + 0.2 * noise(rng, size, 40))
    matter = pick(rng, SOLIDS + SHEETS[:-1])(rng, rng, size)
    covered = part.coated(matter, cover * pick(rng, [1, 1, 0.7, 0.35]))
    return replace(covered, relief=covered.relief + lump, ink=part.ink * (1 - cover)), cover


def fibre(rng: Generator, part: Layers) -> Damage:
    size = len(part.alpha)
    length = size * log_uniform(rng, 0.08, 0.5)
    path = wander(rng, _on_face(rng, part), length, bend=0.2, jitter=0.03, angle=rng.uniform(0, 7))
    hair = strokes(size, [path], size * log_uniform(rng, 0.002, 0.01))
    colour = mix(part.colour, any_colour(rng), hair)
    return replace(
        part, colour=colour, relief=part.relief + 2 * blur(hair, 1), alpha=np.maximum(part.alpha, hair)
    ), hair


def chip(rng: Generator, part: Layers) -> Damage:
    """A flake broken off, mostly at an edge, leaving a shell-shaped fracture."""
    size, centre = len(part.alpha), pick(rng, [_on_edge, _on_edge, _on_face])(rng, part)
    radius = size * log_uniform(rng, 0.012, 0.19)
    fracture = blob(rng, size, centre, radius, angular=rng.random() < 0.6)
    broken = _bared(rng, part, fracture, rng.uniform(1, 6))
    facets = np.abs(noise(rng, size, 1.5 * size / radius)) * radius * rng.uniform(0.05, 0.4)
    gone = blob(rng, size, centre, radius * rng.uniform(0.4, 1), angular=True) * fracture
    at_edge = ((1 - part.alpha) * gone).sum() > 3 and rng.random() < 0.6
    alpha = part.alpha * (1 - gone * at_edge)
    return replace(broken, relief=broken.relief - facets * blur(fracture, 1), alpha=alpha), fracture


def burr(rng: Generator, part: Layers) -> Damage:
    extra = _patch(rng, part, _on_edge(rng, part), 0.008, 0.04, angular=True)
    return replace(_bared(rng, part, extra, -3), alpha=np.maximum(part.alpha, extra)), extra


def deformation(rng: Generator, part: Layers) -> Damage:
    """Material pushed aside: a bent edge, a crushed thread, a pulled weave."""
    size, centre = len(part.alpha), pick(rng, [_on_edge, _on_edge, _on_face])(rng, part)
    radius = size * log_uniform(rng, 0.02, 0.14)
    reach = blur(blob(rng, size, centre, radius), radius * 0.3)
    y, x = np.mgrid[:size, :size].astype(np.float32)
    for axis in (x, y):
        axis += reach * radius * (rng.normal(0, 0.35) + 0.2 * noise(rng, size, size / radius))
    warped = Layers(*(cv2.remap(f, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT) for f in vars(part).values()))
    return warped, step(reach - 0.25, 0.1)


def abrasion(rng: Generator, part: Layers) -> Damage:
    """The finish rubbed off, and with it any fine relief such as a thread's crest."""
    size = len(part.alpha)
    worn = _patch(rng, part, _on_face(rng, part), 0.012, 0.22)
    worn *= step(noise(rng, size, *rng.permutation([rng.uniform(15, 90), 130])) + rng.uniform(0.2, 2.5), 1)
    flattened = part.relief + (blur(part.relief, size * 0.012) - part.relief) * blur(worn, 1)
    return _bared(rng, replace(part, relief=flattened), worn, rng.uniform(0, 1)), worn


def misprint(rng: Generator, part: Layers) -> Damage:
    printed = part.ink * part.alpha > 0.5
    if not printed.any():
        return stain(rng, part)
    where = _patch(rng, part, _somewhere(rng, printed), 0.012, 0.05)
    smear = np.clip(blur(part.ink, len(where) * 0.008) * rng.uniform(1, 3), 0, 1)
    remains = part.ink * step(noise(rng, len(where), 120) - rng.uniform(0, 1.5), 1)
    return replace(part, ink=part.ink + (pick(rng, [smear, remains, remains]) - part.ink) * where), where


FLAWS: dict[str, Callable[[Generator, Layers], Damage]] = {
    flaw.__name__: flaw
    for flaw in (scratch, crack, dent, hole, stain, contamination, fibre, chip, burr, deformation, abrasion, misprint)
}
