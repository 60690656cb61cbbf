"""Zoom in the default preset, and who guides it."""

import numpy as np
import onnx
import pytest
from helpers import SPOT_XY, assert_same, plate, serving

import flawscope
from flawscope.inference import pipeline
from flawscope.inference.coarse import Scorer, coarse_maps, encode_frame
from flawscope.inference.experts import CALLABLE, CallableEngine
from flawscope.inference.states import Suspicious
from flawscope.models.presets import Zoom
from flawscope_client import Client

# A part that has failed another check is not zoomed on.
SURFACE_ALONE = {"checks_off": ["colour", "position", "presence"]}


def zoomed_on(inspector, image):
    """The regions, as boxes in the image's px."""
    (finding,) = pipeline.detect([image], "it", inspector.calibration, inspector.engines)
    to_px = 4 * np.tile(np.divide(finding.size_hw, finding.anomaly_map.shape)[::-1], 2)
    return [] if not isinstance(finding, Suspicious) else (finding.regions * to_px).tolist()


def holds(box, x, y):
    return box[0] < x < box[2] and box[1] < y < box[3]


@pytest.mark.heavy
def test_a_clean_part_is_encoded_once_and_a_suspicious_one_again_up_close(good_folder, monkeypatch):
    inspector = flawscope.Inspector(flawscope.enroll(good_folder, "plate", zoom="real", **SURFACE_ALONE))
    encoder = inspector.engines(inspector.calibration.metadata.preset.encoder)
    seen, run = [], encoder.run
    monkeypatch.setattr(
        encoder, "run", lambda inputs, outputs: seen.append(inputs["pixels"].shape) or run(inputs, outputs)
    )
    verdicts = [inspector.inspect(plate(serial)).verdict for serial in range(50, 56)]
    assert verdicts == ["pass"] * 6 and len(seen) <= 12 and seen.count(seen[0]) == 6
    seen.clear()
    assert inspector.inspect(plate(50, spot=True)).verdict == "reject"
    assert seen[1:] and set(seen[1:]) == {(1, 224, 224, 3)}


@pytest.mark.parametrize("expert", ["memory", "head"])
@pytest.mark.heavy
def test_either_of_our_maps_can_be_the_expert(good_folder, expert):
    inspector = flawscope.Inspector(flawscope.enroll(good_folder, "plate", expert=expert, **SURFACE_ALONE))
    assert any(holds(box, *SPOT_XY) for box in zoomed_on(inspector, plate(50, spot=True)))
    assert inspector.inspect(plate(50, spot=True)).verdict == "reject"


@pytest.mark.heavy
def test_a_callable_guides_the_zoom_and_cannot_make_a_defect_pass(recipe):
    def corner(image):
        assert (image.dtype, image.shape[2]) == (np.uint8, 3)
        image[:] = 0
        found = np.zeros((10, 10))
        found[8, 1] = 0.9
        return found

    inspector = flawscope.Inspector(recipe, expert=corner)
    (box,) = zoomed_on(inspector, plate(50))
    assert holds(box, 72, 306)
    assert [inspector.inspect(plate(50, spot=spot)).verdict for spot in (False, True)] == ["pass", "reject"]


@pytest.mark.parametrize(("found", "cause"), [(np.full((4, 4), np.nan), "not numbers"), (np.zeros(4), r"shape \(4,\)")])
def test_a_broken_expert_is_an_error(inspector, found, cause):
    preset = inspector.calibration.metadata.preset.model_copy(update={"expert": CALLABLE, "zoom": Zoom()})
    scorer = Scorer(
        inspector.calibration.fitted,
        preset,
        lambda network: CallableEngine(lambda _: found) if network == CALLABLE else inspector.engines(network),
        few_shot=True,
    )
    image = inspector.calibration.metadata.preprocessed(plate(50))
    with pytest.raises(flawscope.EngineError, match=cause):
        coarse_maps(image, encode_frame(image, scorer), scorer)


def save_model(path, graph):
    onnx.save(onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["" : 17]> {graph}'), path)
    return path


@pytest.mark.heavy
def test_an_onnx_model_guides_the_zoom_embedded_and_on_triton(good_folder, tmp_path):
    # It marks what is half as bright as the plate. Like anomalib's exports, it gives a score before its map.
    model = save_model(
        tmp_path / "shade.onnx",
        """shade (float[1, 3, 90, 90] x) => (float[1] score, float[1, 1, 90, 90] y) {
            grey = ReduceMean<axes = [1]>(x)
            level = Constant<value = float {0.34}>()
            tolerance = Constant<value = float {0.05}>()
            offset = Sub(grey, level)
            gap = Abs(offset)
            near = Less(gap, tolerance)
            marked = Cast<to = 1>(near)
            y = AveragePool<kernel_shape = [5, 5], pads = [2, 2, 2, 2], count_include_pad = 1>(marked)
            score = ReduceMax<axes = [1, 2, 3], keepdims = 0>(y)
        }""",
    )
    (tmp_path / "recipes").mkdir()
    flawscope.enroll(good_folder, "plate", expert=model, **SURFACE_ALONE).save(tmp_path / "recipes" / "plate.recipe")
    inspector, image = flawscope.Inspector(tmp_path / "recipes" / "plate.recipe"), plate(50, spot=True)
    assert holds(zoomed_on(inspector, image)[0], *SPOT_XY)
    with serving(tmp_path / "recipes") as server, Client(server.address) as client:
        assert_same(client.inspect(image, "plate"), inspector.inspect(image))


def test_a_model_that_gives_no_map_is_refused(tmp_path):
    model = save_model(tmp_path / "odd.onnx", "odd (float[1, 8] x) => (float[1, 8] y) { y = Relu(x) }")
    with pytest.raises(flawscope.EngineError, match="An expert takes one float32"):
        flawscope.enroll([plate(0)], expert=model)
