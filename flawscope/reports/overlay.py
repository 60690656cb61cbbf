"""A part's picture with what was found drawn on it."""

import cv2
import numpy as np

from flawscope.arrays import Array
from flawscope.result import Result
from flawscope.stages.tiles import resize_map, resize_rgb

COLOURS_RGB = {"review": (255, 176, 0), "reject": (235, 40, 40), "pass": (40, 170, 80)}


def shrunk(pixels: Array, side: int) -> Array:
    """RGB of at most `side` squared pixels."""
    return resize_rgb(pixels, _within(pixels, side))


def _within(pixels: Array, side: int) -> tuple[int, int]:
    """Going by area keeps a line-scan strip readable."""
    height, width = pixels.shape[:2]
    scale = min(1, side / np.sqrt(height * width), 65000 / max(height, width))  # the last is JPEG's limit
    return max(1, round(height * scale)), max(1, round(width * scale))


def draw(frame: Array, result: Result, side: int) -> Array:
    """The uint8 frame with its defects outlined and numbered. The flaw itself stays clear, to be judged."""
    picture = shrunk(frame, side).copy()
    height, width = picture.shape[:2]
    scale_xy, line = (
        np.array([width / result.width, height / result.height]),
        max(1, round(np.sqrt(height * width) / 350)),
    )
    for zone in sorted((each for each in result.zones if each.outline), key=lambda each: each.score):
        points = np.rint(np.array(zone.outline) * scale_xy).astype(np.int32)
        cv2.polylines(picture, [points], True, COLOURS_RGB[zone.verdict], max(1, line // 2), cv2.LINE_AA)
    if result.verdict == "pass":
        return picture
    colour, radius = COLOURS_RGB[result.verdict], 6 * line + 3
    mask = cv2.resize(result.mask.view(np.uint8) * np.uint8(255), (width, height), interpolation=cv2.INTER_AREA)
    around = cv2.dilate(mask, np.ones((2 * line + 1,) * 2, np.uint8))
    outlines, _ = cv2.findContours(around, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
    cv2.drawContours(picture, outlines, -1, (255, 255, 255), line + 2, cv2.LINE_AA)
    cv2.drawContours(picture, outlines, -1, colour, line, cv2.LINE_AA)
    for number, defect in enumerate(result.defects, 1):
        # A defect touches its box's top, where a slanted or bent one may lie far from either corner.
        left, top, right, bottom = defect.box
        x = left + np.median(np.flatnonzero(result.mask[top, left:right]))
        if (y := top * scale_xy[1] - radius - line) < radius and bottom * scale_xy[1] + 2 * radius < height:
            x, y = (
                left + np.median(np.flatnonzero(result.mask[bottom - 1, left:right])),
                bottom * scale_xy[1] + radius + line,
            )
        badge(picture, str(number), np.array([x * scale_xy[0], y]), radius, colour)
    return picture


def badge(picture: Array, text: str, at_xy: Array, radius: int, colour: tuple[int, int, int]) -> None:
    """A disc with a short text, kept inside the picture."""
    x, y = np.clip(at_xy, radius, np.subtract(picture.shape[1::-1], radius))
    cv2.circle(picture, (int(x), int(y)), radius, colour, cv2.FILLED, cv2.LINE_AA)
    font, scale = cv2.FONT_HERSHEY_SIMPLEX, radius / (22 + 6 * (len(text) - 1))
    (text_w, text_h), _ = cv2.getTextSize(text, font, scale, 1)
    origin = (int(x - text_w / 2), int(y + text_h / 2))
    cv2.putText(picture, text, origin, font, scale, (255, 255, 255), max(1, radius // 14), cv2.LINE_AA)


def heat_levels(anomaly_map: Array, reject_threshold: float, side: int) -> Array:
    """uint8, of at most `side` squared pixels. A level means the same in every image of a recipe."""
    levels = cv2.convertScaleAbs(anomaly_map, alpha=255 / 1.25 / reject_threshold)
    return resize_map(levels, _within(levels, side))


def heat_map(frame: Array, result: Result, side: int) -> Array:
    return with_heat(shrunk(frame, side), heat_levels(result.anomaly_map, result.reject_threshold, side))


def with_heat(picture: Array, levels: Array) -> Array:
    """The levels in colour, over the dimmed RGB picture."""
    heat = cv2.applyColorMap(cv2.resize(levels, picture.shape[1::-1]), cv2.COLORMAP_INFERNO)
    return cv2.addWeighted(picture, 0.3, cv2.cvtColor(heat, cv2.COLOR_BGR2RGB), 0.7, 0)


def encode_jpeg(rgb: Array, quality: int) -> bytes:
    bgr = cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR)
    return cv2.imencode(".jpg", bgr, [cv2.IMWRITE_JPEG_QUALITY, quality])[1].tobytes()
