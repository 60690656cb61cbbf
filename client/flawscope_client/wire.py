"""Requests, answers and errors as they travel, for both clients."""

import json
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from tritonclient.grpc import InferInput
from tritonclient.utils import InferenceServerException

from flawscope_client import errors
from flawscope_client.common.samples import sample_type
from flawscope_client.result import Result, from_report

Image = str | os.PathLike[str] | bytes | NDArray[Any]

_MAX_BYTES = 2**30  # the server's limit
_KINDS = {
    "INVALID_ARGUMENT": errors.ImageError,
    "NOT_FOUND": errors.UnknownRecipeError,
    "UNAUTHENTICATED": errors.AccessError,
}
CHANNEL_OPTIONS = [
    ("grpc.max_send_message_length", 2**31 - 1),
    ("grpc.max_receive_message_length", 2**31 - 1),
    ("grpc.enable_http_proxy", 0),  # Frames go to the server named, not to a proxy that the environment names.
    ("grpc.max_reconnect_backoff_ms", 1000),  # The default would stay away two minutes after a server's restart.
]


def request(image: Image, recipe: str, part_id: str | None, master: str | None = None) -> list[InferInput]:
    values = {"RECIPE": recipe.encode(errors="replace"), "IMAGE": encoded(image)}
    require_size(len(values["IMAGE"]))
    if part_id is not None:
        values["PART_ID"] = str(part_id).encode(errors="backslashreplace")
    if master is not None:
        values["MASTER"] = master.encode(errors="replace")
    return tensors(values)


def tensors(values: dict[str, bytes]) -> list[InferInput]:
    return [
        InferInput(name, [1], "BYTES").set_data_from_numpy(np.array([x], dtype=object)) for name, x in values.items()
    ]


def require_size(size: int) -> None:
    if size > _MAX_BYTES:
        raise errors.ImageError(f"The image has {size:,} bytes, and the limit is {_MAX_BYTES:,}. Send it in pieces.")


def result(answer: Any) -> Result:
    report = json.loads(answer.as_numpy("REPORT")[0])
    return from_report(report, answer.as_numpy("MASK").astype(bool), answer.as_numpy("ANOMALY_MAP").copy())


@contextmanager
def typed_errors(address: str, timeout: float) -> Iterator[None]:
    try:
        yield
    except InferenceServerException as error:
        status = str(error.status()).removeprefix("StatusCode.")
        message = re.sub(r"^in ensemble '[\w-]+', ", "", error.message())
        if status == "DEADLINE_EXCEEDED" or (status == "UNAVAILABLE" and "timeout expired" in message):
            raise errors.TimedOutError(f"{address} gave no answer in {timeout:.3g} s. Check its load.") from None
        if status == "RESOURCE_EXHAUSTED" or (status == "UNAVAILABLE" and "maximum queue size" in message):
            raise errors.BusyError(f"{address} has a full queue. Send fewer at a time, or add a server.") from None
        if status == "UNAVAILABLE" or message.startswith("Request for unknown model"):  # as during its self-test
            raise errors.UnavailableError(f"{address} is unavailable ({message}). Is `flawscope serve` up?") from None
        raise _KINDS.get(status, errors.ServerError)(message) from None


def encoded(image: Image) -> bytes:
    if isinstance(image, bytes | bytearray | memoryview):
        return bytes(image)
    if isinstance(image, np.ndarray):
        return _as_netpbm(image)
    if not isinstance(image, str | os.PathLike):
        raise errors.ImageError(f"The image is a {type(image).__name__}. Pass a path, encoded bytes or a NumPy array.")
    try:
        require_size(Path(image).stat().st_size)
        return Path(image).read_bytes()
    except OSError as error:
        raise errors.ImageError(f"{image} cannot be read: {error.strerror}. Check the path.") from None


def _as_netpbm(pixels: NDArray[Any]) -> bytes:
    """PGM, PPM or PFM is a line of text and then the raw pixels, so it needs no codec.

    The server gets the very pixels that the library would make of this array.
    """
    channels = pixels.shape[2] if pixels.ndim == 3 else int(pixels.ndim == 2)
    sent_as = sample_type(pixels.dtype.kind, pixels.dtype.itemsize)
    if sent_as is None or channels not in (1, 3, 4):
        raise errors.ImageError(
            f"The image is {pixels.dtype} of shape {pixels.shape}. "
            "Pass uint8, uint16 or floats, as [height, width] grey or [height, width, 3] RGB."
        )
    colour, size = pixels[..., :3] if channels == 4 else pixels, f"{pixels.shape[1]} {pixels.shape[0]}"
    if sent_as == "float32":  # PFM starts at the bottom row, and its -1 means little-endian.
        with np.errstate(over="ignore"):
            return f"P{'f' if channels == 1 else 'F'}\n{size}\n-1.0\n".encode() + colour[::-1].astype("<f4").tobytes()
    header = f"P{5 if channels == 1 else 6}\n{size}\n{np.iinfo(pixels.dtype).max}\n"
    return header.encode() + colour.astype(pixels.dtype.newbyteorder(">"), copy=False).tobytes()
