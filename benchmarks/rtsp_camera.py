"""A camera on loopback that films whatever picture it is given: H.264, through the real RTSP server MediaMTX."""

import subprocess
import threading
import time
from contextlib import suppress
from fractions import Fraction
from pathlib import Path
from typing import Any

import av

_FPS = 40
_OFF = ("rtmp", "hls", "webrtc", "srt")


class RtspCamera:
    def __init__(self, mediamtx: str, port: int, folder: Path, picture: Any) -> None:
        """`picture` is grey, and may be replaced by another of its size at any time."""
        self.url, self.picture = f"rtsp://127.0.0.1:{port}/camera", picture
        lines = [f"rtspAddress: 127.0.0.1:{port}", "rtspTransports: [tcp]", *(f"{each}: false" for each in _OFF)]
        (folder / "mediamtx.yml").write_text("\n".join([*lines, "logLevel: error", "paths: {camera: {}}"]))
        self._command = [mediamtx, str(folder / "mediamtx.yml")]
        self._server: subprocess.Popen[bytes] | None = None

    def start(self) -> None:
        self._server = subprocess.Popen(self._command)
        threading.Thread(target=self._film, args=(self._server,), daemon=True).start()

    def kill(self) -> None:
        if self._server:
            self._server.kill()
            self._server.wait()

    def _film(self, server: subprocess.Popen[bytes]) -> None:
        while server.poll() is None:
            time.sleep(0.1)
            with suppress(av.FFmpegError), av.open(self.url, "w", "rtsp", {"rtsp_transport": "tcp"}) as out:
                options = {"preset": "ultrafast", "tune": "zerolatency", "crf": "4", "g": "10", "threads": "1"}
                video: Any = out.add_stream("libx264", _FPS, options)
                video.codec_context.height, video.codec_context.width = self.picture.shape
                video.codec_context.time_base, start = Fraction(1, 90_000), time.monotonic()
                while server.poll() is None:
                    exposed = time.monotonic()
                    frame = av.VideoFrame.from_ndarray(self.picture, "gray")
                    frame.pts, frame.time_base = int(90_000 * (exposed - start)), video.codec_context.time_base
                    out.mux(video.encode(frame))
                    time.sleep(1 / _FPS)
