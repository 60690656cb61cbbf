"""Pixel formats, triggers and lost frames, on pylon's emulator; and a stream's backlog."""

import time

import numpy as np
import pytest

from flawscope_station import cameras
from flawscope_station.cameras import stream
from flawscope_station.cameras.genicam import decoded
from flawscope_station.errors import CameraError, NoFrameError
from flawscope_station.settings import Settings


@pytest.mark.parametrize("bits", [8, 10, 12, 16])
@pytest.mark.parametrize("pattern", ["RGGB", "GRBG", "GBRG", "BGGR"])
def test_a_bayer_pattern_gives_its_colour_at_its_depth(pattern, bits):
    colour = {"R": 2**bits - 1, "G": 100, "B": 7}
    mosaic = np.tile(np.array([colour[x] for x in pattern], "<u2" if bits > 8 else "u1").reshape(2, 2), (4, 6))
    frame = decoded(mosaic.tobytes(), 8, 12, f"Bayer{pattern[:2]}{bits}")
    assert frame.shape == (8, 12, 3) and (frame == list(colour.values())).all()


def test_padding_is_cut_and_bgr_is_turned():
    assert decoded(bytes([1, 2, 3, 0, 4, 5, 6, 0]), 2, 1, "BGR8Packed").tolist() == [[[3, 2, 1]], [[6, 5, 4]]]


@pytest.fixture
def emulated(monkeypatch):
    pytest.importorskip("pypylon")
    monkeypatch.setenv("PYLON_CAMEMU", "1")
    made = []

    def make(**chosen):
        table = {"kind": "pylon", "serial": "0815-0000", "features": {"Width": 64, "Height": 48}} | chosen
        made.append(cameras.make(Settings.model_validate({"recipes": {1: "a"}, "camera": table, "modbus": {}})))
        made[-1].open()
        return made[-1]

    yield make
    for each in made:
        each.close()


def grab(camera, seconds=5, armed=lambda: None):
    return camera.grab(now := time.monotonic(), now + seconds, armed)


@pytest.mark.parametrize(
    ("pixel_format", "shape", "bits"),
    [("Mono8", (48, 64), 8), ("Mono12", (48, 64), 12), ("BayerRG10", (48, 64, 3), 10), ("RGB8Packed", (48, 64, 3), 8)],
)
def test_the_format_exposure_and_gain_reach_the_camera(emulated, pixel_format, shape, bits):
    camera = emulated(pixel_format=pixel_format, exposure_us=5000, gain=3)
    frame = grab(camera)
    assert (frame.shape, frame.itemsize) == (shape, 1 + (bits > 8)) and 0 < frame.max() < 2**bits
    assert [float(camera._driver.get(x)) for x in ("ExposureTime", "Gain")] == pytest.approx([5000, 3], rel=0.02)


@pytest.mark.parametrize(
    ("chosen", "told"),
    [({"features": {"Widht": 1}}, "no feature 'Widht'"), ({"trigger": "Line9"}, "refuses TriggerSource = Line9")],
)
def test_a_setting_that_the_camera_lacks_is_named(emulated, chosen, told):
    with pytest.raises(CameraError, match=told):
        emulated(**chosen)


def test_a_failed_grab_is_an_error_and_a_late_frame_is_not_the_next_parts(emulated):
    camera = emulated(exposure_us=300_000)
    with pytest.raises(NoFrameError):
        grab(camera, 0)
    time.sleep(0.5)
    assert camera._driver.fetch(0) is None
    camera._driver.set("ForceFailedBufferCount", "1")
    camera._driver._camera.ForceFailedBuffer.Execute()
    with pytest.raises(CameraError, match="incomplete"):
        grab(camera)
    assert grab(camera).shape == (48, 64)


def test_under_a_plc_a_camera_on_its_own_line_is_armed_only_within_a_cycle(emulated):
    camera, seen = emulated(trigger="Line1"), []
    with pytest.raises(NoFrameError):
        grab(camera, 0.1, lambda: seen.append(camera._driver._camera.IsGrabbing()))
    assert (seen, camera._driver._camera.IsGrabbing(), camera._driver.get("TriggerSource")) == ([True], False, "Line1")


def test_old_frames_that_come_in_a_burst_after_the_trigger_are_not_used(monkeypatch):
    def frames(_):
        """A frame each 20 ms, which shows its time. From 0.3 s to 0.9 s the network stalls."""
        for number in range(200):
            exposed = start + 0.02 * number
            time.sleep(max(0, (start + 0.9 if 15 <= number < 45 else exposed) - time.monotonic()) + 0.001)
            yield 0.02 * number, lambda exposed=exposed: exposed

    monkeypatch.setattr(stream, "_from_network", frames)
    table = {"kind": "stream", "source": "rtsp://ann:secret@camera/", "latency": 0}
    camera, start = cameras.make(Settings.model_validate({"recipes": {1: "a"}, "camera": table})), time.monotonic()
    camera.open()
    time.sleep(max(0, start + 0.8 - time.monotonic()))
    assert grab(camera) > start + 0.7
    camera.close()
    camera._reader.ended = "gone"
    with pytest.raises(CameraError, match=r"rtsp://camera/ cannot be read"):
        camera.probe()
