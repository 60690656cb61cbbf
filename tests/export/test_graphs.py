import numpy as np
import onnx
import pytest
import torch
from graph_checks import assert_deployable
from helpers import plate, write
from onnx import numpy_helper

from flawscope import EngineError, ImageError
from flawscope.arrays import relative_error
from flawscope.export.graph import Exportable, write_checked
from flawscope.export.samples import as_inputs
from flawscope.generated import specimen
from flawscope.models.networks import Signature, Tensor
from flawscope.models.presets import PRESETS
from flawscope.runtimes.graphs import FUSED, cpu_int8_form, graph_card, graph_file
from flawscope.runtimes.onnxruntime import OnnxRuntimeEngine
from flawscope.runtimes.target import Target, choose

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


@pytest.mark.parametrize("precision", ["fp16", "int8"])
def test_every_graph_of_the_default_preset_is_in_a_form_that_tensorrt_documents(precision):
    for network in PRESETS["fast"].inspecting():
        assert_deployable(network, precision)


def test_tensorrts_weights_have_all_8_bits_on_any_host():
    graph = onnx.load(Target("tensorrt", "int8").graph_file(ENCODER)).graph
    weights = [numpy_helper.to_array(x) for x in graph.initializer if x.data_type == onnx.TensorProto.INT8]
    assert min(abs(x.astype(int)).max() for x in weights if x.ndim == 2) >= 127


def test_most_of_the_encoders_multiplications_are_in_int8():
    # 8 of 9 blocks have 12 × 384² for each token; each also has 2 × 1025 × 384 in attention.
    linear, attention, embedding = 12 * 384**2, 2 * 1025 * 384, 588 * 384
    expected = 8 * linear / (9 * (linear + attention) + embedding)
    assert graph_card(ENCODER, "int8").int8_share == pytest.approx(expected, abs=0.005)


def test_with_activations_that_really_round_to_fp16_the_encoder_neither_overflows_nor_strays():
    from onnx.reference import ReferenceEvaluator  # It computes in NumPy's float16, which no CPU runtime is bound to.

    pixels = as_inputs(specimen(1, 0, flaws=2, size=448).image[None, 200:256, 200:256], 14)
    model = onnx.load(graph_file(ENCODER, "fp16"))
    values = ReferenceEvaluator(model).run(None, pixels, intermediate=True)
    types = {
        kind: {values[node.output[0]].dtype.name for node in model.graph.node if node.op_type == kind}
        for kind in ("MatMul", "LayerNormalization", "Softmax")
    }
    assert types == {"MatMul": {"float16"}, "LayerNormalization": {"float32"}, "Softmax": {"float32"}}
    (expected,) = OnnxRuntimeEngine(graph_file(ENCODER)).run(pixels, ["stages"])
    assert 1e-4 < relative_error(values["stages"], expected) < 0.02


@pytest.mark.heavy
def test_int8_is_calibrated_on_the_users_own_images(tmp_path):
    for serial in range(12):
        write(tmp_path / f"{serial}.png", plate(serial))
    own, usual = choose("onnxruntime", "int8", tmp_path), choose("onnxruntime", "int8")
    pixels = as_inputs(np.dstack([plate(50)[:336, :448]] * 3)[None], 14)
    ours, theirs, wide = (
        each.engine(ENCODER).run(pixels, ["stages"])[0] for each in (own, usual, choose("onnxruntime"))
    )
    assert relative_error(ours, theirs) > 0.01 and relative_error(ours, wide) < 0.15
    (tmp_path / "0.png").unlink()
    with pytest.raises(ImageError, match="at least 12"):
        choose("onnxruntime", "int8", tmp_path)


def test_the_fused_graph_has_one_node_for_each_attention_and_gives_what_its_source_does():
    form, pixels = cpu_int8_form(), as_inputs(specimen(1, 0, flaws=2, size=224).image[None], 14)
    files = [graph_file(ENCODER, each) for each in (form + FUSED, form, "fp32")]
    operators = [node.op_type for node in onnx.load(files[0]).graph.node]
    assert (operators.count("MultiHeadAttention"), operators.count("Softmax")) == (9, 0)
    fused, source, wide = (OnnxRuntimeEngine(each).run(pixels, ["stages"])[0] for each in files)
    assert relative_error(fused, wide) == pytest.approx(relative_error(source, wide), rel=0.1)
