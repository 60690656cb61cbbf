"""A user's own ONNX model that gives an anomaly map, wrapped to take uint8 pixels of any size."""

from pathlib import Path

import numpy as np
import onnx
from onnx import compose, parser

from flawscope.errors import EngineError
from flawscope.models.networks import Network
from flawscope.runtimes.graphs import GraphCard
from flawscope.runtimes.onnxruntime import OnnxRuntimeEngine

_CONTRACT = (
    "An expert takes one float32 [1, 3, height, width] RGB tensor from 0 to 1, and gives a float32 map of shape "
    "[1, rows, columns] or [1, 1, rows, columns]."
)
_LEAST_OPSET = 13


def _is_float(value: onnx.ValueInfoProto, *ranks: int) -> bool:
    tensor = value.type.tensor_type
    return tensor.elem_type == onnx.TensorProto.FLOAT and len(tensor.shape.dim) in ranks


def write(network: Network, weights: Path, graph: Path) -> GraphCard:
    model = onnx.load(weights)
    if next(each.version for each in model.opset_import if not each.domain) < _LEAST_OPSET:
        model = onnx.version_converter.convert_version(model, _LEAST_OPSET)
    model = compose.add_prefix(model, "expert/")
    constants = {each.name for each in model.graph.initializer}
    inputs = [each for each in model.graph.input if each.name not in constants]
    maps = [each for each in model.graph.output if _is_float(each, 3, 4)]
    if len(inputs) != 1 or not _is_float(inputs[0], 4) or not maps:
        raise EngineError(f"{weights} does not fit. {_CONTRACT}")
    height, width = (each.dim_value for each in inputs[0].type.tensor_type.shape.dim[2:])
    fixed = f"sizes = Constant<value = int64[4] {{1, 3, {height}, {width}}}>() "
    fixed += 'image = Resize<mode = "linear">(unit, , , sizes)'
    before = parser.parse_graph(f"""before (uint8[1, height, width, 3] pixels) => (float[1, 3, ?, ?] image) {{
        floats = Cast<to = 1>(pixels)
        planes = Transpose<perm = [0, 3, 1, 2]>(floats)
        white = Constant<value = float {{255}}>()
        unit = Div(planes, white)
        {fixed if height and width else "image = Identity(unit)"}
    }}""")
    squeezed = "channel = Constant<value = int64[1] {1}>() map = Squeeze(found, channel)"
    four = _is_float(maps[0], 4)
    after = parser.parse_graph(f"""after (float[{"?, " * four}?, ?, ?] found) => (float[1, rows, columns] map) {{
        {squeezed if four else "map = Identity(found)"}
    }}""")
    joined = compose.merge_graphs(before, model.graph, [("image", inputs[0].name)])
    model.graph.CopyFrom(compose.merge_graphs(joined, after, [(maps[0].name, "found")], outputs=["map"]))
    onnx.save(model, graph)
    try:
        OnnxRuntimeEngine(graph).run({"pixels": np.zeros((1, 448, 448, 3), np.uint8)}, ["map"])
    except Exception as error:  # ONNX Runtime's errors have no common base.
        raise EngineError(f"{weights} does not run ({error}). {_CONTRACT}") from None
    return GraphCard()
