"""What the Python backends in model_repository/ share. It can be imported only inside Triton."""

import json
import traceback
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import triton_python_backend_utils as triton

from flawscope.arrays import Array
from flawscope.calibration import Calibration
from flawscope.errors import FlawscopeError, ImageError, RecipeError
from flawscope.finding import Finding
from flawscope.images import read_pages
from flawscope.networks import Network
from flawscope.runtimes.engine import Engine
from flawscope.runtimes.triton import TritonEngine
from flawscope.serving.catalogue import Catalogue
from flawscope.serving.contract import max_batch

Tensors = Mapping[str, Array]
_IMAGE = "The image"


def strings(*values: bytes) -> Array:
    """A BYTES tensor. NumPy's own string type would drop trailing zeros."""
    return np.array(values, dtype=object)


def pack(findings: list[Finding]) -> Tensors:
    return {"FINDINGS": strings(*(finding.to_bytes() for finding in findings))}


def unpack(inputs: Tensors) -> list[Finding]:
    return [Finding.from_bytes(packed) for packed in inputs["FINDINGS"]]


class Backend:
    def initialize(self, args: dict[str, str]) -> None:
        given = json.loads(args["model_config"])["parameters"]
        self.parameters = {name: value["string_value"] for name, value in given.items()}
        self.catalogue = Catalogue.model_validate_json(Path(self.parameters["catalogue"]).read_bytes())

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
        super().initialize(args)
        self._engine = self.catalogue.target.engine(Network.model_validate_json(self.parameters["network"]))

    def answer(self, inputs: Tensors, wanted: list[str]) -> Tensors:
        return dict(zip(wanted, self._engine.run(inputs, wanted), strict=True))


class StepBackend(Backend):
    """A step of the pipeline, for any of the served recipes."""

    def initialize(self, args: dict[str, str]) -> None:
        super().initialize(args)
        self._calibrations = {name: Calibration.load(at) for name, at in self.catalogue.calibrations.items()}

    def calibration(self, inputs: Tensors) -> Calibration:
        name = inputs["RECIPE"].item().decode(errors="replace")
        if name in self.catalogue.broken:
            raise RecipeError(f'Recipe "{name}" is not served: {self.catalogue.broken[name]}')
        if name not in self._calibrations:
            raise RecipeError(f"There is no recipe {name[:200]!r}. This server has: {', '.join(self._calibrations)}.")
        return self._calibrations[name]

    def pages(self, inputs: Tensors) -> tuple[list[Array], str]:
        """The request's image, and what to call it."""
        return read_pages(inputs["IMAGE"].item(), _IMAGE), _IMAGE

    def engine(self, network: Network) -> Engine:
        return TritonEngine(self.catalogue.engines[network.model_dump_json()], max_batch(network.kind))
