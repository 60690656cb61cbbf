"""Families of flawless products, with the features that must not be taken for defects: holes, edges, threads, print."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from numpy.random import Generator

from flawscope.arrays import Array
from flawscope.generated import materials
from flawscope.generated.fields import (
    blur,
    coordinates,
    depth_inside,
    log_uniform,
    noise,
    pick,
    polygon,
    step,
    strokes,
)
from flawscope.generated.materials import SHEETS, SOLIDS, Layers, lettering


def _box(x: Array, y: Array, half_w: float, half_h: float, corner: float) -> Array:
    """Signed distance to a rounded rectangle, positive inside."""
    corner = min(corner, half_w, half_h)
    dx, dy = np.abs(x) - half_w + corner, np.abs(y) - half_h + corner
    return corner - np.hypot(np.maximum(dx, 0), np.maximum(dy, 0)) - np.minimum(np.maximum(dx, dy), 0)


def _cut_out(layers: Layers, alpha: Array, bevel_px: float) -> Layers:
    rise = np.minimum(depth_inside(alpha) / bevel_px, 1)
    rounded = blur(bevel_px * np.sqrt(1 - (1 - rise) ** 2), 1 + bevel_px / 25)
    return replace(layers, alpha=alpha, relief=layers.relief + 0.7 * rounded)


def _marked(layers: Layers, design: Generator, unit: Generator, centre_xy: tuple[float, float], width: float) -> Layers:
    """Printed or embossed text, a little off its place as in real production."""
    x, y = np.add(centre_xy, unit.normal(0, 0.003, 2))
    text = lettering(design, len(layers.alpha), (x, y), width)
    if design.random() < 0.25:
        return replace(layers, relief=layers.relief + blur(text, 1.2) * design.uniform(-3, 3))
    wear = step(noise(unit, len(text), 150) + design.uniform(1.2, 4), 1.5)
    return replace(
        layers, ink=np.maximum(layers.ink, blur(text, design.uniform(0.1, 1)) * wear * design.uniform(0.5, 1))
    )


def sheet(design: Generator, unit: Generator, size: int) -> Layers:
    """Web material that fills the frame."""
    return pick(design, SHEETS)(design, unit, size)


def plate(design: Generator, unit: Generator, size: int) -> Layers:
    """Stamped or moulded flat parts, with holes, slots, pockets and a marking."""
    x, y = coordinates(size)
    layers = pick(design, (*SOLIDS, materials.wood))(design, unit, size)
    half_w, half_h = design.uniform(0.27, 0.42), design.uniform(0.16, 0.38)
    alpha = step(_box(x, y, half_w, half_h, log_uniform(design, 0.005, 0.2)), 1.5 / size)
    for _ in range(design.integers(0, 5)):
        at_x, at_y = design.uniform(0, 0.85 * half_w), design.uniform(0, 0.85 * half_h)
        radius, stretch = log_uniform(design, 0.012, 0.07), pick(design, [1, 1, 1, 2.5])
        u, v = (np.abs(axis) if design.random() < 0.7 else axis for axis in (x, y))
        distance = _box(u - at_x, v - at_y, radius * stretch, radius, radius * pick(design, [1, 1, 0.2]))
        feature = step(distance, 1.5 / size)
        if design.random() < 0.6:
            alpha = alpha * (1 - feature)
            continue
        layers = replace(layers, relief=layers.relief + blur(feature, 1.5) * design.uniform(-9, 9))
        if design.random() < 0.5:
            layers = layers.coated(pick(design, SOLIDS)(design, unit, size), feature)
    if design.random() < 0.35:  # a notch or a chamfer that is meant to be there
        across = np.hypot(x - half_w * pick(design, [0, 1, 1]), y - half_h)
        alpha *= step(pick(design, [across, half_w + half_h - x - y]) - design.uniform(0.03, 0.1), 1.5 / size)
    if design.random() < 0.55:
        layers = _marked(layers, design, unit, (0, design.uniform(-0.5, 0.5) * half_h), design.uniform(0.15, 0.4))
    return _cut_out(layers, alpha, size * log_uniform(design, 0.005, 0.05))


def disc(design: Generator, unit: Generator, size: int) -> Layers:
    """Turned parts seen along their axis: caps, rims, washers, nuts, gears, bearings."""
    x, y = coordinates(size)
    radius, angle = np.hypot(x, y), np.arctan2(y, x)
    outer, count = design.uniform(0.3, 0.47), int(design.integers(8, 60))
    sides = pick(design, [4, 6, 6, 8])
    gear = 1 - np.clip(np.sin(count * angle) * 2 + 1, 0, 2) * 0.5 / count
    nut = np.cos(np.pi / sides) / np.cos(angle % (2 * np.pi / sides) - np.pi / sides)
    alpha = step(outer * pick(design, [1, 1, 1, 1, gear, nut]) - radius, 1.5 / size)
    if design.random() < 0.35:
        alpha *= step(radius - outer * design.uniform(0.1, 0.6), 1.5 / size)
    layers = pick(design, (*SOLIDS, materials.glass))(design, unit, size)
    for _ in range(design.integers(1, 8)):
        middle, width = outer * design.uniform(0.2, 0.95), log_uniform(design, 0.005, 0.08)
        across = (np.hypot(*(np.stack([x, y]) - unit.normal(0, 0.001, (2, 1, 1)))) - middle).astype(np.float32) / width
        band = step(1 - np.abs(across), 1.5 / size / width)
        profile = pick(design, [np.sqrt(np.maximum(1 - across**2, 0)), step(across, 2), blur(band, 1.2) * 0.3])
        if design.random() < 0.25:  # knurls, balls or bolts around the ring
            profile = profile + 0.4 * band * np.sin(int(design.uniform(0.7, 4) * middle / width + 3) * angle)
        layers = replace(layers, relief=layers.relief + profile * width * size * design.uniform(-0.9, 0.9))
        if design.random() < 0.3:
            layers = layers.coated(pick(design, SOLIDS)(design, unit, size), band)
    if design.random() < 0.3:
        layers = _marked(layers, design, unit, (0, pick(design, [0, 0.7]) * outer), design.uniform(0.12, 0.3))
    return _cut_out(layers, alpha, size * log_uniform(design, 0.006, 0.06))


def rod(design: Generator, unit: Generator, size: int) -> Layers:
    """Turned parts seen from the side: shafts, bolts, pins, tubes, cartridges, fuses."""
    x, y = coordinates(size)
    half_length, base = design.uniform(0.33, 0.46), log_uniform(design, 0.045, 0.2)
    joints = np.sort(design.uniform(-0.8, 0.8, design.integers(1, 4))) * half_length
    layers = pick(design, SOLIDS)(design, unit, size)
    radius, stepped, threaded = np.zeros_like(x), design.random() < 0.55, False
    for start, end in zip([-1, *joints], [*joints, 1], strict=True):
        section = (x >= start) & (x < end)
        own: Array | float = base * (log_uniform(design, 0.7, 1.7) if stepped else design.uniform(0.96, 1.04))
        if stepped and design.random() < 0.45:
            pitch = base * design.uniform(0.25, 0.9)
            turns = (x + y * pitch / base * pick(design, [0, 0.25, 0.25])) / pitch + unit.random()
            own = own * (0.8 + np.maximum(np.abs(turns % 1 - 0.5) - design.uniform(0, 0.25), 0) * 0.7)
            threaded = True
        radius = np.where(section, own, radius)
        if design.random() < (0.2 if stepped else 0.6):
            layers = layers.coated(pick(design, SOLIDS)(design, unit, size), section.astype(np.float32))
    for side in (-1, 1):
        left = np.clip((half_length - side * x) / (base * pick(design, [0.15, 1, 1, 2])), 0, 1)
        radius = radius * (left if stepped and design.random() < 0.3 else np.sqrt(1 - (1 - left) ** 2))
    if stepped and design.random() < 0.5:  # a slot or a socket in the thickest section
        at = x[0, int(radius[0].argmax())] + design.uniform(0, 0.04)
        recess = step(_box(x - at, y, design.uniform(0.005, 0.02), base * design.uniform(0.2, 0.8), 1), 1.5 / size)
        layers = replace(layers, relief=layers.relief - blur(recess, 1.2) * design.uniform(4, 12))
    if not threaded and design.random() < 0.7:
        layers = _marked(layers, design, unit, (design.uniform(-0.2, 0.2), 0), design.uniform(0.1, 0.28))
    relief = blur(np.sqrt(np.maximum(radius**2 - y**2, 0)).astype(np.float32) * size, 0.8)
    return replace(layers, alpha=step(radius - np.abs(y) - 1 / size, 1.5 / size), relief=layers.relief + relief)


def board(design: Generator, unit: Generator, size: int) -> Layers:
    """Assemblies: a base with tracks, rows of contacts and components."""
    x, y = coordinates(size)
    layers = materials.plastic(design, unit, size)
    contacts = materials.metal(design, unit, size)
    tracks = []
    for _ in range(design.integers(0, 30)):
        heading = (design.integers(8) + np.cumsum(design.integers(-1, 2, 4))) * np.pi / 4
        legs = np.stack([np.cos(heading), np.sin(heading)], axis=1) * design.uniform(0.03, 0.2, (4, 1))
        tracks.append((design.uniform(0.15, 0.85, 2) + np.cumsum(legs, axis=0)) * size)
    copper = blur(strokes(size, tracks, size * design.uniform(0.003, 0.009)), 0.7)
    layers = replace(layers, colour=layers.colour * (1 + 0.5 * copper[..., None]), relief=layers.relief + copper)
    body = materials.plastic(design, unit, size)
    for _ in range(design.integers(2, 8)):
        at = design.uniform(-0.3, 0.3, 2) + unit.normal(0, 0.001, 2)
        u, v = (x - at[0], y - at[1]) if design.random() < 0.5 else (y - at[1], x - at[0])
        half_w, half_h, pitch = design.uniform((0.03, 0.015, 0.015), (0.16, 0.08, 0.05))
        pins = (np.abs(u) < half_w) & (np.abs(v) < half_h + pitch) & (np.abs(u / pitch % 1 - 0.5) < 0.25)
        pins = blur(pins.astype(np.float32), 0.7)
        package = step(_box(u, v, half_w, half_h, pick(design, [0.003, 0.003, 1])), 1.5 / size)
        layers = layers.coated(contacts, pins).coated(body, package)
        layers = replace(layers, relief=layers.relief + blur(np.maximum(3 * pins, 8 * package), 1.2))
        if design.random() < 0.5:
            layers = _marked(layers, design, unit, (at[0], at[1]), 1.3 * half_h + 0.03)
    alpha = step(_box(x, y, design.uniform(0.38, 0.6), design.uniform(0.3, 0.6), 0.02), 1.5 / size)
    return _cut_out(layers, alpha, size * 0.005)


def lumps(design: Generator, unit: Generator, size: int) -> Layers:
    """One or several rounded things: tablets, sweets, nuts, pebbles."""
    layers = pick(design, [materials.crust, materials.crust, *SOLIDS[2:], materials.wood])(design, unit, size)
    per_side = pick(design, [1, 1, 1, 2, 2, 3])
    radius, squeeze = design.uniform(0.28, 0.4) / per_side, design.uniform(0.5, 1)
    irregular = pick(design, [0, 0, 0.05, 0.12])
    angles = np.linspace(0, 2 * np.pi, 96, endpoint=False)
    alpha = np.zeros((size, size), np.float32)
    for row, column in np.ndindex(per_side, per_side):
        waves = sum(unit.normal(0, irregular / k) * np.cos(k * angles + unit.uniform(0, 7)) for k in (2, 3, 4, 5))
        outline = radius * np.exp(waves) * (np.cos(angles) + 1j * squeeze * np.sin(angles))
        outline = outline * np.exp(1j * unit.uniform(0, np.pi) * (per_side > 1))
        centre = (np.array([column, row]) + 0.5) / per_side + unit.normal(0, 0.005, 2)
        alpha = np.maximum(alpha, polygon(size, (np.stack([outline.real, outline.imag], axis=1) + centre) * size))
    if per_side == 1 and design.random() < 0.5:
        layers = _marked(layers, design, unit, (0, 0), radius * design.uniform(0.5, 1))
    return _cut_out(layers, alpha, size * radius * squeeze * pick(design, [0.15, 0.4, 0.9]))


FAMILIES: dict[str, Callable[[Generator, Generator, int], Layers]] = {
    "sheet": sheet,
    "plate": plate,
    "disc": disc,
    "rod": rod,
    "board": board,
    "lumps": lumps,
}
