import onnx
import pytest
import torch
from onnx import numpy_helper

from flawscope import EngineError
from flawscope.export.graph import Exportable, write_checked
from flawscope.networks import Signature, Tensor
from flawscope.presets import PRESETS
from flawscope.runtimes.graphs import graph_card, graph_file

ENCODER = PRESETS["fast"].encoder


def test_the_encoder_takes_uint8_stops_at_its_last_layer_and_agrees_with_torch():
    path = graph_file(ENCODER, "fp32")
    graph = onnx.load(path).graph
    assert graph.input[0].type.tensor_type.elem_type == onnx.TensorProto.UINT8
    assert sum(node.op_type == "Softmax" for node in graph.node) == 9
    assert 0 < graph_card(ENCODER).relative_error["stages"] < 1e-4


def test_the_int8_graph_has_symmetric_qdq_on_the_linear_layers_of_all_blocks_but_the_first():
    graph = onnx.load(graph_file(ENCODER, "int8")).graph
    constants = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
    dequantised = {node.output[0]: node for node in graph.node if node.op_type == "DequantizeLinear"}
    assert sum(node.op_type == "MatMul" and set(node.input) <= dequantised.keys() for node in graph.node) == 8 * 6
    for node in dequantised.values():
        assert constants[node.input[2]].dtype == "int8" and not constants[node.input[2]].any()


def test_a_graph_that_disagrees_with_torch_is_refused(tmp_path):
    signature = Signature((Tensor("x", "float32", (3,)),), (Tensor("y", "float32", (3,)),))
    exportable = Exportable(torch.nn.ReLU(), [(torch.ones(2, 3),)], ((0,),), original=lambda x: (1.01 * x,))
    with pytest.raises(EngineError, match="ONNX and torch differ"):
        write_checked(exportable, signature, tmp_path / "model.onnx")


def test_weights_of_another_architecture_are_an_error_that_names_them(tmp_path):
    from transformers import BertConfig, BertModel

    BertModel(BertConfig(hidden_size=12, num_hidden_layers=1, intermediate_size=4)).save_pretrained(tmp_path)
    with pytest.raises(EngineError, match="does not hold a Dinov2Model"):
        graph_file(ENCODER.model_copy(update={"source": str(tmp_path)}), "fp32")
