"""A video file's frames. OpenCV would paint over a damaged one, and take a file that is cut short for a whole one."""

import logging
import re
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import av
import numpy as np
from numpy.typing import NDArray

from flawscope_client.errors import SourceError

_log = logging.getLogger(__name__)
_STATE_SECONDS = ("avi", "mov", "mxf")  # Of most others FFmpeg only estimates the duration.
_TS_PACKET_BYTES = (188, 192, 204)
_MATROSKA_SEGMENT = re.compile(rb"\x18\x53\x80\x67(?=([^\0].{7}))", re.DOTALL)
_FLV_FILE_SIZE = re.compile(rb"\0\x08filesize\0(.{8})", re.DOTALL)
_ASF_FILE_SIZE = re.compile(re.escape(bytes.fromhex("a1dcab8c47a9cf118ee400c00c205365")) + rb".{24}(.{8})", re.DOTALL)


def frames(path: Path) -> Iterator[tuple[int, NDArray[Any]]]:
    """Numbered and upright, as RGB. After the last sound frame of a file that is not whole, it raises SourceError."""
    try:
        container = av.open(str(path.absolute()))
    except av.FFmpegError as error:
        raise SourceError(f"{path} cannot be opened as a video: {error.strerror}. Check that it is whole.") from None

    def numbered() -> Iterator[tuple[int, NDArray[Any]]]:
        count = 0
        try:
            with container:
                for frame in _decoded(container, path):
                    yield count, np.ascontiguousarray(np.rot90(frame.to_ndarray(format="rgb24"), frame.rotation // 90))
                    count += 1
            if not count:
                raise EOFError("it has no picture")
        except (av.FFmpegError, EOFError) as error:
            cause = error.strerror if isinstance(error, av.FFmpegError) else error
            raise SourceError(
                f"{path} broke off after {count} frames, as it is cut short or damaged: {cause}. Copy it again."
            ) from None

    return numbered()


def _decoded(container: Any, path: Path) -> Iterator[Any]:
    """It stops at the first damage, since later frames are predicted from that one."""
    if not container.streams.video:
        return
    video, kind = container.streams.video[0], container.format.name.partition(",")[0]
    video.codec_context.options = {"err_detect": "explode"}
    seconds, started, before_start = 0.0, False, 0
    for packet in container.demux():
        if (time := packet.dts if packet.pts is None else packet.pts) is not None:
            seconds = max(seconds, float((time + (packet.duration or 0)) * packet.time_base))
        if packet.stream is not video:
            continue
        if not (started := started or packet.is_keyframe):
            before_start += bool(packet.size)
            continue
        if packet.is_corrupt:
            raise EOFError("a frame is incomplete")
        for frame in packet.decode():
            if frame.is_corrupt:
                raise EOFError("a frame is incomplete")
            yield frame
    if before_start:
        _log.warning(f"{path} has {before_start} frames before its first key frame, which cannot be decoded.")
    # FFmpeg shortens an AVI's duration to fit the file, and leaves its count of frames.
    stated = float(video.frames * video.time_base) if kind == "avi" else (container.duration or 0) / av.time_base
    if kind in _STATE_SECONDS and seconds + max(0.1, 1 / (video.average_rate or 1)) < stated:
        raise EOFError(f"it holds {seconds:.2f} of {stated:.2f} s")
    _require_all_bytes(path, kind)


def _require_all_bytes(path: Path, kind: str) -> None:
    """FFmpeg takes the end of these files for the end of the video, wherever it falls."""
    with path.open("rb") as file:
        start, size, stated = file.read(2**16), path.stat().st_size, 0
    if kind == "mpegts" and all(size % each for each in _TS_PACKET_BYTES):
        raise EOFError("it ends inside a packet")
    if kind == "matroska" and (found := _MATROSKA_SEGMENT.search(start)):
        # Leading zero bits give the number's width. All ones mean that a live recorder did not know it.
        width = 9 - found[1][0].bit_length()
        unknown = 2 ** (7 * width) - 1
        length = int.from_bytes(found[1][:width]) & unknown
        stated = 0 if length == unknown else found.end() + width + length
    if kind == "asf" and (found := _ASF_FILE_SIZE.search(start)):
        stated = int.from_bytes(found[1], "little")
    if kind == "flv" and (found := _FLV_FILE_SIZE.search(start)):
        (stated,) = struct.unpack(">d", found[1])
    if size < stated:
        raise EOFError(f"it holds {size:,} of {stated:,.0f} bytes")
