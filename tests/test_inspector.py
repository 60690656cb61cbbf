import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import pytest
from helpers import SPOT_RADIUS, SPOT_XY, plate, write

import flawscope
from flawscope.inference import pipeline
from flawscope.io.images import encode_png
from flawscope.stages import exposure
from flawscope.stages.exposure import Exposure


def test_good_parts_pass_with_an_empty_mask(inspector):
    for serial in range(50, 56):
        result = inspector.inspect(plate(serial))
        assert (result.verdict, result.defects, result.thresholds_from) == ("pass", (), "good images")
        assert (result.mask.shape, result.mask.dtype, result.mask.any()) == ((360, 480), bool, False)
        assert result.anomaly_map.dtype == np.float32


@pytest.mark.parametrize("scale", [1, 3])
def test_a_drawn_stain_is_outlined_and_measured_in_the_images_own_pixels(inspector, scale):
    result = inspector.inspect(cv2.resize(plate(50, spot=True), None, fx=scale, fy=scale))
    defect = result.defects[0]
    assert result.verdict == "reject" and result.score > 1
    assert result.mask.shape == (360 * scale, 480 * scale)
    assert defect.centre == pytest.approx(np.multiply(SPOT_XY, scale), abs=2 * scale)
    assert defect.length == pytest.approx(2 * SPOT_RADIUS * scale, rel=0.15)
    assert 0.95 * result.mask.sum() < defect.area <= sum(each.area for each in result.defects) == result.mask.sum()
    assert defect.centre_mm == pytest.approx(np.multiply(SPOT_XY, 0.1), abs=0.6)  # the same part at any resolution


def test_a_path_bytes_and_arrays_give_the_same_score(inspector, tmp_path):
    grey = plate(50, spot=True)
    path = write(tmp_path / "part.png", grey)
    forms = [path, str(path), encode_png(grey), grey, np.dstack([grey] * 3), np.asfortranarray(grey)]
    assert len({inspector.inspect(form).score for form in forms}) == 1


def test_threads_may_share_an_inspector(inspector):
    images = [plate(50 + i, spot=i % 2 == 0) for i in range(6)]
    with ThreadPoolExecutor(3) as pool:
        assert [r.score for r in pool.map(inspector.inspect, images)] == [inspector.inspect(i).score for i in images]


def test_a_frame_of_another_shape_is_an_error(inspector):
    with pytest.raises(flawscope.ImageError, match='is 400×360, but recipe "plate" was enrolled on 480×360'):
        inspector.inspect(plate(50)[:, :400])


@pytest.mark.parametrize(
    ("frame", "cause"),
    [
        (plate(50) // 8, "nearly black"),
        (np.full((360, 480), 255, np.uint8), "saturated"),
        (cv2.convertScaleAbs(plate(50), alpha=2.5), "saturated"),
        (np.full((360, 480), 128, np.uint8), "blank"),
        (cv2.GaussianBlur(plate(50), (0, 0), 6), "badly blurred"),
    ],
    ids=["dark", "white", "overexposed", "grey", "blurred"],
)
def test_a_failing_camera_is_an_error_that_names_it(inspector, frame, cause):
    with pytest.raises(flawscope.ImageError, match=f"{cause}.*camera"):
        inspector.inspect(frame)


def test_a_scan_with_more_white_than_the_enrolled_ones_is_not_saturated():
    def scan(tracks):
        board = np.full((400, 400), 255, np.uint8)
        for x in range(10, 10 + 20 * tracks, 20):
            board[:, x : x + 12] = 0
        return Exposure.of(board[::2, ::2].copy())

    limits = exposure.limits_of([scan(19), scan(18)])
    assert exposure.fault(scan(5), limits) is None and "saturated" in exposure.fault(scan(0), limits)


def test_a_brighter_softer_or_smaller_frame_is_no_fault_of_the_camera(inspector):
    frame = plate(50, spot=True)
    for each in (cv2.convertScaleAbs(frame, alpha=1.4), cv2.GaussianBlur(frame, (0, 0), 1), frame[::4, ::4]):
        assert inspector.inspect(each).verdict != "pass"


@pytest.mark.heavy
def test_a_faint_speck_on_a_smooth_face_is_not_skipped_with_the_plain_ground():
    def smooth(serial):
        face = np.random.default_rng(serial).normal(200, 0.7, (448, 448)).round().astype(np.uint8)
        return cv2.rectangle(face, (0, 0), (30 + serial % 4, 448), 10, cv2.FILLED)

    inspector = flawscope.Inspector(flawscope.enroll(map(smooth, range(4)), networks={"sam": "none"}))
    unseen = smooth(6)
    assert inspector.inspect(unseen).verdict == "pass"
    # In the one patch of its square that would not be seen.
    found = inspector.inspect(cv2.circle(unseen, (245, 245), 4, 188, cv2.FILLED))
    assert found.defects[0].centre == pytest.approx((245, 245), abs=10)


@pytest.mark.parametrize("kind", ["tile", "dinov2_encoder", "describe", "match", "surface", "colour"])
def test_a_score_that_is_not_a_number_is_an_error(inspector, kind):
    class Broken:
        def __init__(self, network):
            self.engine, self.breaks = inspector.target.engine(network), network.kind == kind

        def run(self, inputs, outputs):
            answers = map(np.asarray, self.engine.run(inputs, outputs))
            return [np.full_like(x, np.nan) if self.breaks and x.dtype == np.float32 else x for x in answers]

    with pytest.raises(flawscope.EngineError, match="not numbers"):
        pipeline.detect([plate(50)], "it", inspector.calibration, Broken)


def strip(serial, length):
    grain = cv2.GaussianBlur(np.random.default_rng(serial).normal(150, 50, (96, length)), (0, 0), 1.5)
    return grain.astype(np.uint8)


@pytest.mark.heavy
def test_long_images_of_varying_length_are_inspected_to_their_very_ends():
    inspector = flawscope.Inspector(flawscope.enroll([strip(i, 2000 + 40 * i) for i in range(4)], "strip"))
    image = strip(9, 2600)
    assert inspector.inspect(image).verdict == "pass"
    for x in (14, 1300, 2586):
        cv2.circle(image, (x, 48), 10, 20, cv2.FILLED)
    found = sorted(defect.centre[0] for defect in inspector.inspect(image).defects)
    assert found == pytest.approx([14, 1300, 2586], abs=10)


@pytest.mark.heavy
def test_many_frame_shapes_stay_under_1_gb():
    program = """
import flawscope
from flawscope.generated import specimen
inspector, image = flawscope.Inspector(flawscope.enroll([], "plate")), specimen(103, 0, flaws=3).image
for side in (448, 350, 280, 225, 180):
    inspector.inspect(image[:side])
    inspector.inspect(image[:, :side])
print(next(line.split()[1] for line in open("/proc/self/status") if line.startswith("VmHWM")))
"""
    flawscope.enroll([], "plate")  # fills the cache
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True)
    assert int(done.stdout) * 1024 < 1e9


def test_inspecting_needs_no_torch_no_network_and_under_1_gb(inspector, recipe_file, tmp_path):
    program = """
import sys
def refuse(event, args):
    if event in ("socket.connect", "socket.getaddrinfo", "subprocess.Popen", "os.fork"):
        print("tried", event, args)
sys.addaudithook(refuse)
import flawscope
print(flawscope.Inspector(sys.argv[1]).inspect(sys.argv[2]).verdict)
print([name for name in ("torch", "transformers", "huggingface_hub", "openvino_telemetry") if sys.modules.get(name)])
print(next(line.split()[1] for line in open("/proc/self/status") if line.startswith("VmHWM")))
"""
    command = [sys.executable, "-c", program, recipe_file, write(tmp_path / "part.png", plate(50, spot=True))]
    *told, peak_kb = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()
    assert told == ["reject", "[]"]
    assert int(peak_kb) * 1024 < 1e9


def test_many_images_get_what_each_gets_alone_in_order_and_a_bad_one_stops_none(inspector, tmp_path):
    paths = [write(tmp_path / f"{i}.png", plate(50 + i, spot=i == 0)) for i in range(3)]
    paths[1].write_bytes(b"no image")
    images, outcomes = zip(*inspector.inspect_many(tmp_path), strict=True)
    assert list(images) == paths and isinstance(outcomes[1], flawscope.ImageError)
    assert [outcomes[i].summary() for i in (0, 2)] == [inspector.inspect(paths[i]).summary() for i in (0, 2)]
    (tmp_path / "empty").mkdir()
    with pytest.raises(flawscope.ImageError, match="holds no image"):
        inspector.inspect_many(tmp_path / "empty")
