"""Outlining a part that does not pass: regions from the map, prompts by BPPC, and SAM to trim each to the flaw."""

from collections.abc import Iterator

import numpy as np

from flawscope.arrays import Array
from flawscope.calibration.artifact import Metadata
from flawscope.inference.states import Failed, Prompted
from flawscope.runtimes.engine import Engines
from flawscope.stages import bppc, fusion, regions, snapping, tiles, trimming, windows, zero_shot
from flawscope.stages.fusion import MAP_SCALE
from flawscope.stages.geometry import Box

_MAX_PROMPTS = 3  # Further regions keep the map's outline, so that the time for one part is bounded.
_LEAST_CROP = 3  # patches
_MASK_CELLS = 4  # SAM's masks have this many cells to one side of a cell of its embedding.


def with_prompts(finding: Failed, metadata: Metadata, engines: Engines) -> Failed:
    sam, size_hw = metadata.preset.sam, finding.size_hw
    if sam is None:
        return finding
    relief = _relief(finding, metadata)
    to_px = np.tile(np.divide(size_hw, relief.shape)[::-1], 2)
    boxes = [np.multiply(box, to_px) for box in _boxes(finding, relief > regions.OUTLINE)]
    patch_px = MAP_SCALE * to_px.max()
    least = _LEAST_CROP * patch_px
    squares = [
        windows.around(box, size_hw, least) if metadata.preset.sam_on_crops else windows.whole(size_hw) for box in boxes
    ]
    seen = list(dict.fromkeys(squares))
    crops = [tiles.window_pixels(finding.frame, square, sam.side) for square in seen]
    embeddings = np.concatenate([engines(sam).run({"pixels": crop[None]}, ["embedding"])[0] for crop in crops])
    cells, rows = _MASK_CELLS * embeddings.shape[-1], []
    for number, (box, square) in enumerate(zip(boxes, squares, strict=True)):
        heat, embedding = windows.sample(relief, square, cells, size_hw), embeddings[seen.index(square)]
        percentile = bppc.percentile_for(max(box[2:] - box[:2]) / patch_px)
        prompt = bppc.combine(windows.to_cells(box, square, cells), heat, heat > regions.OUTLINE, embedding, percentile)
        if prompt:
            rows += [(number, seen.index(square), *row) for row in np.column_stack([prompt.labels, prompt.points_xy])]
    prompts = np.array(rows, np.float32).reshape(-1, 5)
    return Prompted(**vars(finding), windows=np.array(seen), embeddings=embeddings, prompts=prompts)


def segment(finding: Failed, metadata: Metadata, engines: Engines) -> tuple[Array, Array]:
    """The mask at the image's own size, and the map as it is delivered."""
    relief = _relief(finding, metadata)
    coarse = regions.to_mask(relief, finding.size_hw)
    mask = trimming.trim(coarse, relief, _outlines(finding, metadata, engines))
    mask = snapping.snapped(mask, coarse, finding.frame, MAP_SCALE * finding.size_hw[1] / relief.shape[1])
    regions.drop_small_components(mask, coarse, finding.anomaly_map, _level(finding, metadata))
    regions.fill_small_holes(mask)
    return mask, fusion.sharpened(finding.anomaly_map, finding.logits) if finding.logits.size else finding.anomaly_map


def _level(finding: Failed, metadata: Metadata) -> float:
    """That a region's peak must reach."""
    return finding.review if metadata.conclusions else zero_shot.outlined_from(finding.anomaly_map, finding.review)


def _relief(finding: Failed, metadata: Metadata) -> Array:
    return regions.relief(finding.anomaly_map, _level(finding, metadata))


def _outlines(
    finding: Failed, metadata: Metadata, engines: Engines
) -> Iterator[tuple[windows.Window, bppc.Prompt, Array]]:
    if metadata.preset.sam is None or not isinstance(finding, Prompted):
        return
    decoder = engines(metadata.preset.sam.as_kind("sam_decoder"))
    for number in np.unique(finding.prompts[:, 0]):
        rows = finding.prompts[finding.prompts[:, 0] == number]
        window, prompt = int(rows[0, 1]), bppc.Prompt(rows[:, 3:], rows[:, 2].astype(np.int64))
        inputs = {"embedding": finding.embeddings[window], "points": prompt.points_xy, "labels": prompt.labels}
        (masks,), (ious,) = decoder.run({name: x[None] for name, x in inputs.items()}, ["masks", "ious"])
        yield tuple(finding.windows[window].tolist()), prompt, bppc.best_mask(masks, ious)


def _boxes(finding: Failed, hot: Array) -> list[Box]:
    """On the map's grid: the detector's hottest boxes, cut to their hot cells, or else the map's own."""
    heat = finding.anomaly_map
    detected = [tuple(box) for box in np.rint(finding.boxes * np.tile(heat.shape[::-1], 2)).astype(int).tolist()]
    held = [bppc.within(hot, box) for box in bppc.top_boxes(detected, heat, _MAX_PROMPTS)]
    return (
        list(dict.fromkeys(bppc.bounds(cells) for cells in held if cells.any()))
        or regions.boxes(hot, heat)[:_MAX_PROMPTS]
    )
