"""What the Python backends in model_repository/ share. It can be imported only inside Triton."""

import json
import traceback
from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import triton_python_backend_utils as triton

from flawscope.arrays import Array
from flawscope.calibration import Calibration
from flawscope.errors import FlawscopeError, ImageError, RecipeError
from flawscope.finding import Finding
from flawscope.images import read_pages
from flawscope.networks import Network, max_batch
from flawscope.runtimes.engine import Engines
from flawscope.runtimes.target import Target
from flawscope.runtimes.triton import TritonEngine
from flawscope.serving.catalogue import Catalogue, Home

Tensors = Mapping[str, Array]
_IMAGE = "The image"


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
    def answer(self, inputs: Tensors, wanted: list[str]) -> Tensors:
        raise NotImplementedError

    def execute(self, requests: list[Any]) -> list[Any]:
        return [self._respond(request) for request in requests]

    def _respond(self, request: Any) -> Any:
        """An exception that left here would fail every request of the batch."""
        try:
            inputs = {tensor.name(): tensor.as_numpy() for tensor in request.inputs()}
            outputs = self.answer(inputs, request.requested_output_names())
            return triton.InferenceResponse([triton.Tensor(name, array) for name, array in outputs.items()])
        except Exception as error:
            codes = {ImageError: triton.TritonError.INVALID_ARG, RecipeError: triton.TritonError.NOT_FOUND}
            if not isinstance(error, FlawscopeError):
                traceback.print_exc()
            code = codes.get(type(error), triton.TritonError.INTERNAL)  # type: ignore[arg-type]
            return triton.InferenceResponse(error=triton.TritonError(str(error) or repr(error), code))


class EngineBackend(Backend):
    """A network, on the same runtime as the embedded runner's."""

    def initialize(self, args: dict[str, str]) -> None:
        given = {name: value["string_value"] for name, value in json.loads(args["model_config"])["parameters"].items()}
        self._engine = Target(**json.loads(given["target"])).engine(Network.model_validate_json(given["network"]))

    def answer(self, inputs: Tensors, wanted: list[str]) -> Tensors:
        return dict(zip(wanted, self._engine.run(inputs, wanted), strict=True))


class StepBackend(Backend):
    """A step of the pipeline, for any of the served recipes."""

    def initialize(self, args: dict[str, str]) -> None:
        self._home = Home(Path(args["model_repository"]).absolute().parents[1])
        self._served = lru_cache(maxsize=4)(self._load)
        self._served(self._home.current())

    def step(self, inputs: Tensors, calibration: Calibration, engines: Engines) -> Tensors:
        raise NotImplementedError

    def answer(self, inputs: Tensors, wanted: list[str]) -> Tensors:
        pinned = inputs["CATALOGUE"].item().decode() if "CATALOGUE" in inputs else self._home.current()
        catalogue, calibrations, engines = self._served(pinned)
        name = inputs["RECIPE"].item().decode(errors="replace")
        if name in catalogue.broken:
            raise RecipeError(f'Recipe "{name}" is not served: {catalogue.broken[name]}')
        if name not in calibrations:
            raise RecipeError(f"There is no recipe {name[:200]!r}. This server has: {', '.join(calibrations)}.")
        outputs = {"CATALOGUE": strings(pinned.encode()), **self.step(inputs, calibrations[name], engines)}
        return {name: outputs[name] for name in wanted}

    def _load(self, name: str) -> tuple[Catalogue, dict[str, Calibration], Engines]:
        catalogue = self._home.read(name)
        calibrations = {name: Calibration.load(self._home.folder / at) for name, at in catalogue.calibrations.items()}
        networks = {Network.model_validate_json(described): model for described, model in catalogue.engines.items()}
        engines = {network: TritonEngine(model, max_batch(network.kind)) for network, model in networks.items()}
        return catalogue, calibrations, engines.__getitem__
