"""Finding how a rigid part has moved from one picture to another: a search over angles, refined by ECC."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import cv2
import numpy as np

from flawscope.arrays import Array

_SIDE = 128  # of a square with as many pixels as are compared. The search has half.
_STEP, _LEVEL = 5, 15  # degrees: of the search, and the most that a part turns which does not rotate
_TRIED, _APART = 3, 20  # the best angles that are refined, and how many degrees lie between them
_STATIC = 0.2  # the weight of what looks the same in every good image, as the background does
_UNTURNED = 1.03  # A symmetric part fits as well when turned, and then is taken to be level.
_FOUND, _SURE = 0.4, 0.7  # the usual correlation from which a part can be followed; and past which more is not asked

LOST = np.zeros((0, 3), np.float32)


@dataclass(frozen=True)
class Template:
    size_wh: Array  # of the picture
    shades: Array  # see _shades
    weights: Array
    poses: Array  # [n, 2]: an angle, and whether it is mirrored. With none, the part is not looked for.
    least: Array  # the correlation below which it is not found

    @cached_property
    def _spectra(self) -> tuple[Array, Array]:
        """Of the weighted detail in each pose, and each one's [2, 3] move from the halved picture to its canvas."""
        from scipy import fft

        pattern = _halved(_detail(self.shades) * self.weights)
        energy = np.square(pattern) + 1e-9
        centre_xy = np.array([np.average(each, weights=energy) for each in np.indices(pattern.shape)[::-1]])
        canvas_wh = [cv2.getOptimalDFTSize(side * 3 // 2) for side in pattern.shape[::-1]]
        moves = np.stack([_turn(angle, mirrored, centre_xy) for angle, mirrored in self.poses.tolist()])
        moves[..., 2] += np.floor_divide(canvas_wh, 2)
        turned = np.stack([cv2.warpAffine(pattern, move, canvas_wh) for move in moves])
        norms = np.linalg.norm(turned, axis=(1, 2), keepdims=True) + 1e-9
        return np.conj(fft.rfft2(turned / norms)), moves

    def match(self, pixels: Array) -> tuple[Array, float, Array]:
        """The [3, 3] move from the template's shades to the frame's, its correlation, and its entry of `poses`."""
        from scipy import fft

        shades, (spectra, moves) = _shades(pixels, self.shades.shape), self._spectra
        small = _halved(_detail(shades))
        canvas_hw = [cv2.getOptimalDFTSize(side * 3 // 2) for side in small.shape]
        likeness = fft.irfft2(fft.rfft2(small, canvas_hw) * spectra, canvas_hw).reshape(len(moves), -1)
        peaks, found = likeness.max(axis=1), list[tuple[Array, float, Array]]()
        while len(found) < _TRIED and peaks.max() > 0:
            best = int(peaks.argmax())
            at_xy = np.unravel_index(likeness[best].argmax(), canvas_hw)[::-1]
            # The correlation wraps around. The canvas's middle lands in the frame, or just outside it.
            middle_xy, margin_xy = np.floor_divide(canvas_hw, 2)[::-1], np.subtract(canvas_hw, small.shape)[::-1] // 2
            shift_xy = (at_xy + middle_xy + margin_xy) % canvas_hw[::-1] - margin_xy - middle_xy
            start = np.vstack([moves[best], (0, 0, 1)])
            start[:2, 2] = 2 * (start[:2, 2] + shift_xy) + 0.5 - start[:2, :2] @ (0.5, 0.5)
            found.append((*self._refined(start, shades), self.poses[best]))
            turns = (self.poses[:, 0] - self.poses[best, 0] + 180) % 360 - 180
            peaks[(np.abs(turns) <= 2 * _APART) & (self.poses[:, 1] == self.poses[best, 1])] = 0
        nothing = (np.eye(3), 0.0, np.zeros(2))
        return max(found, key=lambda each: each[1] * (_UNTURNED if _is_level(each[2]) else 1), default=nothing)

    def _refined(self, start: Array, shades: Array) -> tuple[Array, float]:
        size_wh, own, seen = self.shades.shape[::-1], _detail(self.shades), _detail(shades)

        def back(move: Array) -> Array:
            return cv2.warpAffine(seen, move[:2], size_wh, flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP)

        def correlation(move: Array) -> float:
            a, b = own * self.weights, back(move) * self.weights
            return float((a * b).sum() / np.sqrt((a * a).sum() * (b * b).sum() + 1e-9))

        stop, level = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 10, 1e-3), np.eye(2, 3, dtype=np.float32)
        weighted: tuple[Array, Array] = (own * self.weights, back(start) * self.weights)
        try:
            nudge = cv2.findTransformECC(*weighted, level, cv2.MOTION_EUCLIDEAN, stop, np.empty(0, np.uint8), 1)[1]
        except cv2.error:  # how OpenCV says that they do not align
            nudge = level
        return max(((x, correlation(x)) for x in (start, start @ np.vstack([nudge, (0, 0, 1)]))), key=lambda x: x[1])

    def pose(self, pixels: Array) -> Array:
        """[2, 3], from px of the template's picture to fractions of the frame; or LOST."""
        move, correlation = self.match(pixels)[:2] if len(self.poses) else (np.eye(3), 1)
        if correlation < self.least:
            return LOST
        (height, width), (wide, high) = self.shades.shape, self.size_wh
        to_shades = np.array([[width / wide, 0, -0.5], [0, height / high, -0.5], [0, 0, 1]])
        to_fractions = np.array([[1 / width, 0, 0.5 / width], [0, 1 / height, 0.5 / height]])
        return (to_fractions @ move @ to_shades).astype(np.float32)


def fit(picture: Array, others: Sequence[Array], rotates: bool | None, flips: bool | None) -> Template:
    """`others` are good images. What the user left open is as they show it. In a texture no part is followed."""
    scale = _SIDE / np.sqrt(picture.shape[0] * picture.shape[1])
    size_hw = [2 * max(4, round(side * scale / 2)) for side in picture.shape[:2]]
    shades, smalls = _shades(picture, size_hw), [_shades(each, size_hw) for each in others]
    smalls, weights = [each for each in smalls if not np.allclose(each, shades, atol=1)], np.ones_like(shades)
    if len(smalls) >= 3:
        own = _detail(shades)
        gaps = own - np.median([_detail(each) for each in smalls], axis=0)
        moving = cv2.GaussianBlur(np.abs(gaps), (0, 0), 4) / (cv2.GaussianBlur(np.abs(own), (0, 0), 4) + 0.1)
        weights = np.clip(moving, _STATIC, 1)
    everyhow = _poses(rotates is not False, flips is not False)
    template = Template(np.array(picture.shape[1::-1]), shades, weights, everyhow, np.array(0.0))
    matches = [template.match(each) for each in smalls]
    usual = float(np.median([correlation for _, correlation, _ in matches] or [_SURE * bool(others)]))
    if usual < _FOUND:
        return replace(template, poses=everyhow[:0])
    if rotates is None:
        rotates = len(matches) < 3 or any(not _is_level(pose * (1, 0)) for _, _, pose in matches)
    # A part that is nearly its own mirror image fits either way by chance.
    unmirrored = replace(template, poses=_poses(rotates, False))
    if flips is None:
        pairs = zip(matches, smalls, strict=True)
        flips = any(pose[1] and correlation > unmirrored.match(x)[1] + 0.15 for (_, correlation, pose), x in pairs)
    return replace(template, poses=_poses(rotates, flips), least=np.array(min(usual, _SURE) / 2))


def _poses(rotates: bool, flips: bool) -> Array:
    angles = range(-180, 180, _STEP) if rotates else range(-_LEVEL, _LEVEL + 1, _STEP)
    level = [(angle, 0) for angle in angles]
    mirrored = {((angle + turn + 180) % 360 - 180, 1) for angle in angles for turn in (0, 180)}
    return np.array(level + sorted(mirrored) * flips, np.float32)


def _is_level(pose: Array) -> bool:
    return bool(abs(pose[0]) < _LEVEL and not pose[1])


def _turn(angle: float, mirrored: float, centre_xy: Array) -> Array:
    """[2, 3], which takes the centre to the origin."""
    linear = cv2.getRotationMatrix2D((0, 0), angle, 1)[:, :2] * (-1 if mirrored else 1, 1)
    return np.column_stack([linear, -linear @ centre_xy])


def _shades(pixels: Array, size_hw: Sequence[int]) -> Array:
    small = cv2.resize(pixels, (size_hw[1], size_hw[0]), interpolation=cv2.INTER_AREA).astype(np.float32)
    return small.mean(axis=2) if small.ndim == 3 else small


def _detail(shades: Array) -> Array:
    return cv2.GaussianBlur(shades, (0, 0), 1) - cv2.GaussianBlur(shades, (0, 0), 5)


def _halved(values: Array) -> Array:
    return cv2.GaussianBlur(cv2.resize(values, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA), (0, 0), 0.7)
