import threading

import av
import cv2
import numpy as np
import pytest

from flawscope_client import SourceError, streams


def test_a_slow_reader_of_a_live_source_gets_the_newest_frame_and_then_its_fault():
    first_taken, all_sent = threading.Event(), threading.Event()

    def camera():
        yield 0, None
        first_taken.wait(30)
        yield from ((number, None) for number in range(1, 50))
        all_sent.set()
        raise SourceError("unplugged")

    frames = streams.newest(camera())
    assert next(frames)[0] == 0
    first_taken.set()
    assert all_sent.wait(30) and next(frames)[0] == 49
    with pytest.raises(SourceError):
        next(frames)


def test_a_cameras_password_is_never_shown():
    assert streams.name_of("rtsp://admin:p@ss@camera/line?key=1") == "rtsp://camera/line"


COUNT = 40
VIDEOS = {
    "lossless.mkv": ("ffv1", {}),
    "b-frames.mkv": ("libx264", {}),
    "line.webm": ("libvpx", {}),
    "mpeg2.ts": ("mpeg2video", {}),
    "h264.ts": ("libx264", {}),
    "line.avi": ("mjpeg", {}),
    "line.mp4": ("libx264", {"movflags": "faststart"}),
    "fragments.mp4": ("libx264", {"movflags": "frag_keyframe+empty_moov"}),
    "line.flv": ("libx264", {}),
    "line.wmv": ("wmv2", {}),
}


def record(path, codec, options=None, *, pause=0, sound_seconds=0, rotation=0):
    """At 25 frames a second, with `pause` frames' time before the last. Gives where each frame's bytes begin."""
    rng = np.random.default_rng(0)
    blocks = rng.integers(200, size=(8, 16, 3), dtype=np.uint8).repeat(8, 0).repeat(8, 1)
    with av.open(path, "w", options=options) as container:
        colours = "yuvj420p" if codec == "mjpeg" else "yuv420p"
        video = container.add_stream(codec, 25, width=128, height=64, pix_fmt=colours)
        if rotation:
            video.set_display_rotation(rotation)
        sound = container.add_stream("aac", 44100, layout="mono") if sound_seconds else None
        for number in range(COUNT):
            frame = av.VideoFrame.from_ndarray(blocks + rng.integers(32, size=blocks.shape, dtype=np.uint8), "rgb24")
            frame.pts = number + pause * (number == COUNT - 1)
            container.mux(video.encode(frame))
        container.mux(video.encode())
        if sound:
            silence = av.AudioFrame.from_ndarray(np.zeros((1, 44100 * sound_seconds), np.float32), "fltp", "mono")
            silence.sample_rate, silence.pts = 44100, 0
            container.mux([*sound.encode(silence), *sound.encode()])
    with av.open(path) as container:
        return [packet.pos for packet in container.demux(video=0) if packet.size]


@pytest.mark.parametrize("name", VIDEOS)
def test_a_video_that_is_cut_short_gives_only_sound_frames_and_then_an_error(tmp_path, name):
    starts = record(path := tmp_path / name, *VIDEOS[name])
    whole, expected = path.read_bytes(), [frame for _, frame in streams.frames(str(path))]
    assert len(expected) == COUNT
    # A transport stream and a fragment say nothing of what was to follow them.
    between_frames = [] if name.endswith((".ts", "fragments.mp4")) else [starts[30] - 8 * name.endswith(".avi")]
    for length in (len(whole) // 2 | 1, int(0.94 * len(whole)) | 1, starts[-1] + 9, *between_frames):
        path.write_bytes(whole[:length])
        with pytest.raises(SourceError, match="cut short"):
            for _, frame in streams.frames(str(path)):
                assert any(np.array_equal(frame, each) for each in expected)


@pytest.mark.parametrize("suffix", ["mkv", "mp4", "ts", "avi", "flv"])
@pytest.mark.parametrize("how", [{"pause": 50}, {"sound_seconds": 3}], ids=str)
def test_a_pause_or_a_longer_sound_track_is_no_fault(tmp_path, suffix, how):
    record(path := tmp_path / f"line.{suffix}", "mjpeg" if suffix == "avi" else "libx264", **how)
    assert [number for number, _ in streams.frames(str(path))] == list(range(COUNT))


@pytest.mark.parametrize("rotation", [0, 90, 180, -90])
def test_a_phones_video_is_upright_and_rgb_as_in_opencv(tmp_path, rotation):
    record(path := tmp_path / "phone.mp4", "libx264", rotation=rotation)
    capture = cv2.VideoCapture(str(path))
    capture.set(cv2.CAP_PROP_ORIENTATION_AUTO, 1)
    _, frame = next(streams.frames(str(path)))
    assert len(frame) == (128 if rotation % 180 else 64)
    assert np.abs(frame.astype(int) - capture.read()[1][..., ::-1]).mean() < 4
