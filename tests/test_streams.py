import threading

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
