"""An INT8 graph in the form that ONNX Runtime runs fastest on a CPU. The arithmetic stays the same."""

from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper
from onnxruntime.transformers.onnx_model import OnnxModel

_CONTRIB = "com.microsoft"
_REARRANGING = ("Reshape", "Transpose")


def fuse(source: Path, graph: Path) -> None:
    model = OnnxModel(onnx.load(source))
    _make_unsigned(model.model.graph)
    _fuse_attention(model)
    del model.model.graph.value_info[:]
    model.prune_graph()
    model.topological_sort(is_deterministic=True)
    onnx.save(model.model, graph)


def _make_unsigned(graph: onnx.GraphProto) -> None:
    """Signed activations that several layers share, as queries, keys and values do, would be multiplied as floats."""
    constants = {tensor.name: tensor for tensor in graph.initializer}
    for name in {node.input[2] for node in graph.node if node.op_type == "QuantizeLinear"}:
        if (zero := numpy_helper.to_array(constants[name])).dtype == np.int8:
            constants[name].CopyFrom(numpy_helper.from_array((zero.astype(int) + 128).astype(np.uint8), name))


def _fuse_attention(model: OnnxModel) -> None:
    """The fused kernel works block by block, in the CPU's cache. Attention with a bias, as in SAM, is left alone."""
    makers, takers = model.output_name_to_node(), model.input_name_to_nodes()
    shapes = {each.name: each.type.tensor_type.shape.dim for each in model.model.graph.value_info}

    def projection(name: str) -> str:
        """As it was before it was split into heads and scaled."""
        return projection(makers[name].input[0]) if makers[name].op_type in (*_REARRANGING, "Mul") else name

    for softmax in model.get_nodes_by_op_type("Softmax"):
        scores, (last,) = makers[softmax.input[0]], takers[softmax.output[0]]
        if scores.op_type == last.op_type == "MatMul":
            inputs = [projection(name) for name in (*scores.input, last.input[1])]
            heads = shapes[last.input[1]][1].dim_value
            while (after := takers[last.output[0]][0]).op_type in _REARRANGING:
                last = after
            model.remove_node(last)
            model.add_node(
                onnx.helper.make_node("MultiHeadAttention", inputs, last.output, domain=_CONTRIB, num_heads=heads)
            )
    model.model.opset_import.append(onnx.helper.make_opsetid(_CONTRIB, 1))
