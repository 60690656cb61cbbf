"""What can be known of a TensorRT deployment without TensorRT."""

from unittest import mock

import onnx
from google.protobuf import text_format
from onnx import TensorProto, numpy_helper
from tritonclient.grpc import model_config_pb2 as schema

from flawscope.runtimes import gpu, profiles
from flawscope.runtimes.target import Target
from flawscope.serving import configs, native

# Marked as supported in docs/operators.md of onnx/onnx-tensorrt, for TensorRT 10.15, which takes opsets 9 to 24.
SUPPORTED = """Abs Add And ArgMax AveragePool Cast Clip Concat Constant ConstantOfShape Conv ConvTranspose Cos CumSum
DepthToSpace DequantizeLinear Div Einsum Equal Erf Exp Expand Flatten Gather GatherElements GatherND Gemm Greater
GreaterOrEqual GridSample Identity InstanceNormalization IsNaN LayerNormalization Less LessOrEqual Log MatMul Max Min
Mul Neg Not Or Pad Pow QuantizeLinear Range Reciprocal ReduceL2 ReduceMax ReduceMean ReduceMin ReduceSum Relu Reshape
Resize Shape Sigmoid Sin Slice Softmax Split Sqrt Squeeze Sub Tanh Tile TopK Transpose Unsqueeze Where"""
TYPES = {
    TensorProto.FLOAT: schema.TYPE_FP32,
    TensorProto.UINT8: schema.TYPE_UINT8,
    TensorProto.INT64: schema.TYPE_INT64,
}


def assert_deployable(network, precision):
    target = Target("tensorrt", precision)
    model = onnx.load(target.graph_file(network))
    onnx.checker.check_model(model, full_check=True)  # with types, since TensorRT will not mend a mismatch
    assert [9 <= each.version <= 24 for each in model.opset_import if not each.domain] == [True]
    assert {node.op_type for node in model.graph.node} <= set(SUPPORTED.split())
    assert_restrictions_hold(model.graph)
    weights = {tensor.data_type for tensor in model.graph.initializer}
    assert (TensorProto.FLOAT16 in weights) == (target.precision_of(network) != "fp32")
    assert (TensorProto.INT8 in weights) == (target.precision_of(network) == "int8")
    for backend in ("tensorrt", "onnxruntime"):
        config = configs.read(configs.models_folder() / network.kind)
        with (
            mock.patch.object(gpu, "first_gpu", lambda: gpu.Gpu("A GPU", "9.0", 13000)),
            mock.patch.object(Target, "plan_file"),
        ):
            files = native.adapt(config, network, target, backend)
        config = text_format.Parse(configs.render(config), schema.ModelConfig())
        assert_config_fits(config, model.graph, profiles.profile(network))
        assert list(files) == [config.cc_model_filenames.get("9.0", "model.onnx")]
        providers = config.optimization.execution_accelerators.gpu_execution_accelerator
        told = [(each.name, dict(each.parameters)) for each in providers]
        assert told == [("cuda", {"use_tf32": "0"})] * (backend == "onnxruntime")
        assert not config.optimization.cuda.graphs


def assert_restrictions_hold(graph):
    constants = {tensor.name: tensor for tensor in graph.initializer}
    raw = {each.name for each in graph.input if each.type.tensor_type.elem_type == TensorProto.UINT8}
    for node in graph.node:
        attributes = {each.name: onnx.helper.get_attribute_value(each) for each in node.attribute}
        if raw & set(node.input):  # uint8 is only for a network's inputs and outputs
            assert node.op_type in ("Cast", "Shape")
        if node.op_type in ("QuantizeLinear", "DequantizeLinear"):
            scale, zero = (numpy_helper.to_array(constants[name]) for name in node.input[1:])
            assert zero.dtype == "int8" and not zero.any() and (scale > 0).all()
            assert scale.size == 1 or node.input[0] in constants  # only weights have a scale for each channel
        if node.op_type.startswith("Reduce") or node.op_type in ("CumSum", "Squeeze", "Unsqueeze"):
            assert set(node.input[1:]) <= constants.keys()
        if node.op_type == "Resize":
            assert attributes.get("mode", b"nearest") in (b"nearest", b"linear") and not attributes.get("antialias")
        if node.op_type == "LayerNormalization":
            assert len(node.output) == 1


def assert_config_fits(config, graph, spans):
    batch = [-1] * bool(config.max_batch_size)
    assert config.HasField("dynamic_batching") == bool(batch)
    for described, tensors in ((config.input, graph.input), (config.output, graph.output)):
        assert [(each.name, each.data_type, batch + list(each.dims)) for each in described] == [
            (
                each.name,
                TYPES[each.type.tensor_type.elem_type],
                [n.dim_value or -1 for n in each.type.tensor_type.shape.dim],
            )
            for each in tensors
        ]
    for name, span in spans.items():
        warm = [1] * len(batch) + list(config.model_warmup[0].inputs[name].dims)
        assert all(low <= n <= high for low, n, high in zip(span.least, warm, span.most, strict=True))
        assert span.most[0] >= config.max_batch_size
