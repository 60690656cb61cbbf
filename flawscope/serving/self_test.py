"""Known frames through a running Triton's own steps and engines, before any part goes that way."""

import time
from collections.abc import Callable, Collection
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from typing import Any

import grpc
import numpy as np
import tritonclient.grpc
from tritonclient.utils import InferenceServerException

from flawscope.arrays import Array
from flawscope.calibration.artifact import Calibration
from flawscope.errors import ServerError, UnavailableError
from flawscope.inference.states import Finding
from flawscope.io.images import encode_lossless
from flawscope.serving import contract, known_frames
from flawscope.serving.context import RequestContext
from flawscope.serving.manifest import Manifest

# An engine that keeps anything of one request shows it when the frame changes, or when two share a batch.
_IN_TURN, _AT_ONCE = (0, 1, 1, 0), (1, 0, 0, 1)
_BUSY_SECONDS = 120
_SAME_MASK, _SAME_MAP = 0.8, 0.1  # between two answers to one frame: the overlap, and the relative error

Tensors = dict[str, Array]


def representatives(manifest: Manifest) -> dict[str, str]:
    """One recipe for each set of engines and shape of frame, by a text that stands for those."""
    chosen: dict[str, str] = {}
    for recipe, folder in manifest.calibrations.items():
        metadata = Calibration.load(folder).metadata
        chosen.setdefault(repr((manifest.target, metadata.preset, metadata.camera.typical_hw)), recipe)
    return chosen


def run(triton: Any, manifest: Manifest, proven: Collection[str] = ()) -> None:
    """Raises ServerError if an answer is not the calibrated one. `proven` are keys of `representatives`."""
    for key, recipe in representatives(manifest).items():
        known = [] if key in proven else known_frames.expected(manifest.calibrations[recipe])
        if known and (fault := _fault(partial(_patiently, _sender(triton, manifest, recipe)), known)):
            raise ServerError(
                f'Recipe "{recipe}" fails its self-test on {manifest.target}: {fault}. '
                "Try another --runtime or --precision, and send us the file from `flawscope doctor --gpu`."
            )


def warm_up(triton: Any, manifest: Manifest, recipe: str) -> None:
    """So that its engines have compiled, and its bank is in memory, before a real frame comes."""
    with suppress(UnavailableError):  # A full queue says nothing against it.
        _sender(triton, manifest, recipe)(0)


def _fault(send: Callable[[int], Tensors], known: list[Finding]) -> str | None:
    answers = list(map(send, _IN_TURN))
    with ThreadPoolExecutor(len(_AT_ONCE)) as pool:
        answers += pool.map(send, _AT_ONCE)
    for number, answer in zip(_IN_TURN + _AT_ONCE, answers, strict=True):
        if fault := known_frames.fault(Finding.from_bytes(answer["FINDINGS"].item()), number, known):
            return fault
        if not _alike(answer, answers[_IN_TURN.index(number)]):
            return "a frame got two different answers"
    return None


def _alike(ours: Tensors, theirs: Tensors) -> bool:
    mask, other = ours["MASK"], theirs["MASK"]
    if mask.shape != other.shape or np.sum(mask & other) < _SAME_MASK * np.sum(mask | other):
        return False
    heat, first = ours["ANOMALY_MAP"], theirs["ANOMALY_MAP"]
    return bool(np.linalg.norm(heat - first) <= _SAME_MAP * np.linalg.norm(first))


def _patiently(send: Callable[[int], Tensors], number: int) -> Tensors:
    deadline = time.monotonic() + _BUSY_SECONDS
    while time.monotonic() < deadline:
        with suppress(UnavailableError):
            return send(number)
        time.sleep(0.05)
    raise ServerError("The server's queues stay too full to test the new engines. Try again under less load.")


def _sender(triton: Any, manifest: Manifest, recipe: str) -> Callable[[int], Tensors]:
    """It takes the ensemble's steps itself, since the ensemble admits only to the manifest that is live."""
    context = RequestContext(recipe=recipe, manifest=manifest.name, warm_up=True).model_dump_json().encode()
    metadata = Calibration.load(manifest.calibrations[recipe]).metadata
    images = [encode_lossless(frame) for frame in known_frames.frames(metadata)]

    def send(number: int) -> Tensors:
        tensors = {"CONTEXT": np.array([context], object), "IMAGE": np.array([images[number]], object)}
        for step in contract.ENSEMBLES["inspect"][1:]:
            given = {each.name: tensors[each.name] for each in contract.STEPS[step].inputs if each.name in tensors}
            inputs = [
                tritonclient.grpc.InferInput(name, x.shape, "BYTES").set_data_from_numpy(x) for name, x in given.items()
            ]
            try:
                answer = triton.infer(step, inputs)
            except InferenceServerException as error:
                kind = UnavailableError if error.status() == str(grpc.StatusCode.UNAVAILABLE) else ServerError
                raise kind(f'Recipe "{recipe}" fails on {manifest.target}: {error.message()}') from None
            tensors |= {each.name: answer.as_numpy(each.name) for each in contract.STEPS[step].outputs}
        return tensors

    return send
