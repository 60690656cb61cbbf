"""Writes the first look's graphs into the package, from their functions: python -m flawscope.export.first_look"""

import inspect
import logging
import sys
import warnings
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
from onnx_ir.passes.common import NameFixPass
from onnxscript import opset18

from flawscope.arrays import Array
from flawscope.checks import CHECKS
from flawscope.checks.interface import Example, Examples, Features
from flawscope.inference import graphs
from flawscope.inference.encoder import Encoded
from flawscope.inference.features import Described, matched
from flawscope.inference.preprocess import Tile
from flawscope.models.networks import Network
from flawscope.runtimes.engine import Engine
from flawscope.runtimes.graphs import built_in_file
from flawscope.stages import memory_bank
from flawscope.stages.tensors import Named

TRACED = ((431, 617, 3), (37, 43), 10, 112, 7)  # No two sizes are alike, or torch would take them for one.


class Module(torch.nn.Module):
    def __init__(self, function: Callable[..., Named]) -> None:
        super().__init__()
        self.function, self.inputs = function, list(inspect.signature(function).parameters)

    def forward(self, *inputs: torch.Tensor) -> tuple[torch.Tensor, ...]:
        return tuple(self.function(*inputs).values())  # type: ignore[arg-type]


def examples(
    size_hw: tuple[int, ...], grid_hw: tuple[int, int], patch_px: int, width: int, parts: int
) -> dict[str, Named]:
    """Each graph's inputs, as the pipeline gives them for random frames and random features of that `width`."""
    rng, given = np.random.default_rng(0), {}

    class Recording:
        def __init__(self, network: Network) -> None:
            self.kind = network.kind

        def run(self, inputs: Named, outputs: list[str]) -> list[Array]:
            given[self.kind] = {name: np.ascontiguousarray(x) for name, x in inputs.items()}
            answers = graphs.GRAPHS[self.kind](**inputs)
            return [answers[name] for name in outputs]

    engines: Callable[[Network], Engine] = Recording  # type: ignore[assignment]

    def described() -> Described:
        frame = rng.integers(256, size=size_hw, dtype=np.uint8)
        tile = Tile.of(frame, grid_hw, (0, 0, *grid_hw[::-1]), patch_px, engines)
        numbers = np.arange(grid_hw[0] * grid_hw[1]).reshape(grid_hw)
        numbers[:2, :2] = 0
        kept, sources = np.unique(numbers, return_inverse=True)
        tokens = rng.standard_normal((1, 3, len(kept), width), np.float32)
        descriptors = Encoded(tokens, kept, sources := sources.reshape(grid_hw)).descriptors(engines)
        barrier = 9 * rng.random(grid_hw, np.float32)
        return Described(descriptors, tile.colours, kept, sources, barrier, barrier > 1)

    def features() -> Features:
        return matched(described(), vars(bank), engines)

    tokens = np.concatenate([described().tokens() for _ in range(8)])
    bank = memory_bank.build(tokens, np.ones(len(tokens), int), memory_bank.principal_axes(tokens[:, :-3]))
    good, defective = ([Example.of(features(), 256) for _ in range(count)] for count in (parts, parts + 3))
    for name, check in CHECKS.items():
        fitted = check.fit(Examples(good, defective=defective, fixtured=True, parts=parts))
        assert fitted
        fitted.score(features(), partial(graphs.run, engines, name))
    return given


def _sorted(values: Any, *, stable: bool = False, dim: int = -1, descending: bool = False) -> Any:
    """The array API's sort, of one axis, which torch cannot translate itself."""
    return opset18.TopK(values, opset18.Shape(values), axis=dim, largest=descending)


def _indexed(values: Any, indices: Sequence[Any]) -> Any:
    """Indexing along one axis. Torch would make it a GatherND, which ONNX Runtime cannot run on a GPU for uint8."""
    ((axis, index),) = ((axis, index) for axis, index in enumerate(indices) if index is not None)
    return opset18.Gather(values, index, axis=axis)


def write(name: str, inputs: Named, graph: Path) -> None:
    """Every axis may vary, unless the function itself fixes it."""
    module = Module(graphs.GRAPHS[name]).eval()
    tensors = tuple(torch.tensor(inputs[each]) for each in module.inputs)
    program = torch.onnx.export(
        module,
        tensors,
        input_names=module.inputs,
        output_names=list(module.function(**inputs)),
        dynamic_shapes=(tuple((torch.export.Dim.AUTO,) * each.ndim for each in tensors),),
        opset_version=18,
        custom_translation_table={torch.ops.aten.sort.stable: _sorted, torch.ops.aten.index.Tensor: _indexed},
        verbose=False,
    )
    assert program
    NameFixPass()(program.model)  # Torch may have called one of its own values as an input is called.
    model: Any = program.model_proto
    for each in (
        model,
        model.graph,
        *model.graph.node,
        *model.graph.input,
        *model.graph.output,
        *model.graph.initializer,
    ):
        each.ClearField("metadata_props")  # stack traces
    del model.graph.value_info[:]
    onnx.save(model, graph)


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    warnings.simplefilter("ignore")
    for name, inputs in examples(*TRACED).items():
        if name in (sys.argv[1:] or graphs.GRAPHS):
            write(name, inputs, built_in_file(name))
