"""What the Python backends in model_repository/ share. It can be imported only inside Triton."""

import json
import time
import traceback
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import triton_python_backend_utils as triton

from flawscope.arrays import Array
from flawscope.calibration.artifact import Calibration
from flawscope.errors import FlawscopeError, ImageError, RecipeError, RecordsError, UnavailableError
from flawscope.inference import graphs
from flawscope.inference.states import Finding
from flawscope.io.images import read_pages
from flawscope.models.networks import BUILT_IN, Network, max_batch
from flawscope.monitoring import metrics
from flawscope.result import failure
from flawscope.runtimes.engine import Engine, Engines, in_batches
from flawscope.runtimes.target import Target
from flawscope.runtimes.triton import TritonEngine
from flawscope.serving import known_frames
from flawscope.serving.context import RequestContext
from flawscope.serving.contract import DETECT
from flawscope.serving.local_engines import LocalEngines
from flawscope.serving.manifest import Home, Manifest

Tensors = Mapping[str, Array]
_IMAGE = "The image"
_CODES: dict[type, str] = {ImageError: "INVALID_ARG", RecipeError: "NOT_FOUND", UnavailableError: "UNAVAILABLE"}


def strings(*values: bytes) -> Array:
    """A BYTES tensor. NumPy's own string type would drop trailing zeros."""
    return np.array(values, dtype=object)


def pack(findings: list[Finding]) -> Tensors:
    return {"FINDINGS": strings(*(finding.to_bytes() for finding in findings))}


def unpack(inputs: Tensors) -> list[Finding]:
    return [Finding.from_bytes(packed) for packed in inputs["FINDINGS"]]


def pages(inputs: Tensors) -> tuple[list[Array], str]:
    """The request's image, and what to call it."""
    return read_pages(inputs["IMAGE"].item(), _IMAGE), _IMAGE


class Backend:
    def answer(self, inputs: Tensors, request: Any) -> Tensors:
        raise NotImplementedError

    def execute(self, requests: list[Any]) -> list[Any]:
        return [self._respond(request) for request in requests]

    def _respond(self, request: Any) -> Any:
        """An exception that left here would fail every request of the batch."""
        try:
            inputs = {tensor.name(): tensor.as_numpy() for tensor in request.inputs()}
            outputs = self.answer(inputs, request)
            return triton.InferenceResponse([triton.Tensor(name, array) for name, array in outputs.items()])
        except Exception as error:
            if not isinstance(error, FlawscopeError):
                traceback.print_exc()
            code = getattr(triton.TritonError, _CODES.get(type(error), "INTERNAL"))
            return triton.InferenceResponse(error=triton.TritonError(str(error) or repr(error), code))


class EngineBackend(Backend):
    """A network, on the same runtime as the embedded runner's."""

    def initialize(self, args: dict[str, str]) -> None:
        given = {name: value["string_value"] for name, value in json.loads(args["model_config"])["parameters"].items()}
        self._engine = Target(**json.loads(given["target"])).engine(Network.model_validate_json(given["network"]))

    def answer(self, inputs: Tensors, request: Any) -> Tensors:
        wanted = request.requested_output_names()
        return dict(zip(wanted, map(np.asarray, self._engine.run(inputs, wanted)), strict=True))


class ServingBackend(Backend):
    """One that knows what is served."""

    def initialize(self, args: dict[str, str]) -> None:
        self.name, self.home = args["model_name"], Home(Path(args["model_repository"]).absolute().parents[1])
        self.manifest = lru_cache(maxsize=4)(self.home.read)


class StepBackend(ServingBackend):
    """A step of the pipeline, for any of the served recipes. The one that ends a request logs it."""

    _last_seconds = 0.0

    def initialize(self, args: dict[str, str]) -> None:
        super().initialize(args)
        self._local = LocalEngines()
        if self.name == DETECT:  # so that no instance's first part waits
            manifest = self.manifest(self.home.current())
            for network in (*map(Network.model_validate_json, manifest.hosted), *graphs.NETWORKS.values()):
                self._local.get(manifest.target, network)

    def _engine(self, manifest: Manifest, context: RequestContext, network: Network) -> Engine:
        if network.source == BUILT_IN:
            return self._local.get(manifest.target, network)
        # A CPU is no faster on a batch, and other requests would wait for the whole of it.
        size, described = max_batch(network.kind) if manifest.target.on_gpu else 1, network.model_dump_json()
        if self.name == DETECT and described in manifest.hosted:
            return _WithDeadline(self._local.get(manifest.target, network), size, context)
        return _WithDeadline(TritonEngine(manifest.engines[described], size), size, context)

    def step(self, inputs: Tensors, calibration: Calibration, engines: Engines) -> Tensors:
        raise NotImplementedError

    def answer(self, inputs: Tensors, request: Any) -> Tensors:
        context, start = RequestContext.model_validate_json(inputs["CONTEXT"].item()), time.perf_counter()
        # The later steps carry on with work that is mostly done.
        context.require_time_left(2 * self._last_seconds if "IMAGE" in inputs else 0)
        manifest = self.manifest(context.manifest)
        calibration = _calibration(self.home.folder / manifest.calibrations[context.recipe])
        calibration = known_frames.accepting(calibration) if context.warm_up else calibration
        image = next((inputs[name].item() for name in ("IMAGE", "ORIGINAL") if name in inputs), b"")
        try:
            outputs = self.step(inputs, calibration, partial(self._engine, manifest, context))
        except UnavailableError:  # It says nothing of the part.
            raise
        except Exception as error:
            with suppress(RecordsError):  # The first fault is the one to tell.
                metrics.note(context, calibration.metadata, failure(error, calibration.metadata.made_by()), image)
            raise
        context.seconds[self.name] = self._last_seconds = time.perf_counter() - start
        if "REPORT" in outputs:
            context.require_time_left()  # A caller who has left may send the part again, and it would count twice.
            report, maps = json.loads(outputs["REPORT"].item()), (outputs["MASK"], outputs["ANOMALY_MAP"])
            metrics.note(context, calibration.metadata, report, image, maps)
        outputs = {"CONTEXT": strings(context.model_dump_json().encode()), **outputs}
        return {name: outputs[name] for name in request.requested_output_names()}

    def finalize(self) -> None:
        metrics.close()


_calibration = lru_cache(maxsize=64)(Calibration.load)


@dataclass(frozen=True)
class _WithDeadline:
    """An engine for one request, which ends at its deadline between any two calls, and so between tiles and pages.

    The deadline is all that a step learns of a caller who has left: an ensemble does not cancel a step that has begun.
    """

    engine: Engine
    max_batch: int
    context: RequestContext

    def run(self, inputs: Tensors, outputs: Sequence[str]) -> list[Array]:
        return in_batches(self._call, inputs, outputs, self.max_batch)

    def _call(self, inputs: Tensors, outputs: Sequence[str]) -> list[Array]:
        self.context.require_time_left()
        return self.engine.run(inputs, outputs)
