"""A graph's FP16 form. Its inputs and outputs stay FP32, and so does what sums many values or amplifies errors."""

from pathlib import Path

import onnx
from onnxruntime.transformers import float16
from onnxruntime.transformers.onnx_model import OnnxModel

from flawscope.models.networks import Network

SENSITIVE = (
    *("LayerNormalization", "InstanceNormalization", "Softmax", "ReduceL2", "ReduceMean", "ReduceSum"),
    *("Pow", "Sqrt", "Exp", "Log", "Sin", "Cos", "GridSample"),
)
_PRODUCTS = ("MatMul", "Gemm", "Conv")
_HALF_SCALES = 19  # the first opset in which Q/DQ nodes take FP16


def halve(network: Network, source: Path, graph: Path) -> None:
    model = onnx.load(source)
    operators = {node.op_type for node in model.graph.node}
    quantised = "QuantizeLinear" in operators
    if quantised:
        model = onnx.version_converter.convert_version(model, _HALF_SCALES)
    wide = {*float16.DEFAULT_OP_BLOCK_LIST, *SENSITIVE}
    if network.kind == "grounding_dino":  # It masks with infinities and refines boxes through inverse sigmoids.
        wide = operators - set(_PRODUCTS)
    own = {name for node in model.graph.node if node.op_type == "Cast" for name in node.input}
    # Export has recorded every type already, and inferring them again fails on a graph over 2 GB.
    model = float16.convert_float_to_float16(
        model, keep_io_types=True, op_block_list=sorted(wide), disable_shape_infer=not quantised
    )
    _join_wide_neighbours(model.graph, own)
    del model.graph.value_info[:]  # The converter leaves some stale.
    tidy = OnnxModel(model)
    tidy.prune_graph()
    tidy.topological_sort(is_deterministic=True)  # Casts are appended, and TensorRT's parser reads in order.
    onnx.save(tidy.model, graph)


def _join_wide_neighbours(graph: onnx.GraphProto, own: set[str]) -> None:
    """The converter casts to FP16 and back between two FP32 nodes, which would round what they were to keep."""

    def casts(to: int) -> list[onnx.NodeProto]:
        return [
            node for node in graph.node if node.op_type == "Cast" and onnx.helper.get_node_attr_value(node, "to") == to
        ]

    narrowed = {node.output[0]: node.input[0] for node in casts(onnx.TensorProto.FLOAT16) if node.input[0] not in own}
    for node in casts(onnx.TensorProto.FLOAT):
        node.input[0] = narrowed.get(node.input[0], node.input[0])
