"""An engine's config, changed from the Python backend to Triton's own `tensorrt` or `onnxruntime` backend."""

from pathlib import Path
from typing import Any

from tritonclient.grpc import model_config_pb2 as schema

from flawscope.models.networks import Network
from flawscope.runtimes import gpu, profiles
from flawscope.runtimes.graphs import GRAPH_FILE
from flawscope.runtimes.target import Target

_QUEUE_MICROSECONDS = 200  # A GPU runs a batch of tiles in about the time of one.


def adapt(config: Any, network: Network, target: Target, backend: str) -> dict[str, Path]:
    """Change `config` in place, and give the files that it needs, by name."""
    graph = target.graph_file(network)
    inputs, outputs = profiles.graph_shapes(graph)
    usual = {name: span.usual for name, span in profiles.profile(network).items()}
    # These backends batch only a graph whose first axis varies. For another, that axis is part of the shape.
    batched = int(all(shape[0] < 0 for shape in inputs.values()))
    config.backend = backend
    for tensor in (*config.input, *config.output):
        tensor.dims[:] = (inputs | outputs)[tensor.name][batched:]
    if not batched:
        config.max_batch_size = 0
        config.ClearField("dynamic_batching")
    if target.on_gpu:
        config.instance_group[0].kind = schema.ModelInstanceGroup.KIND_GPU
        config.instance_group[0].gpus[:] = [0]
        if batched:
            config.dynamic_batching.max_queue_delay_microseconds = _QUEUE_MICROSECONDS
    warm_up = config.model_warmup.add(name="usual shape", batch_size=1)
    for tensor in config.input:
        given = schema.ModelWarmup.Input(data_type=tensor.data_type, dims=usual[tensor.name][batched:], zero_data=True)
        warm_up.inputs[tensor.name].CopyFrom(given)
    if backend == "onnxruntime":
        if target.on_gpu:  # as in calibration
            provider = config.optimization.execution_accelerators.gpu_execution_accelerator.add(name="cuda")
            provider.parameters["use_tf32"] = "0"
        return {path.name: path for path in graph.parent.glob(f"{GRAPH_FILE}*")}

    # CUDA graphs stay off. With them, Triton has been seen to answer a request with the results of the one before.
    # With no file of the default name, Triton refuses to load the model on a GPU of another kind.
    card = gpu.first_gpu()
    assert card
    config.cc_model_filenames[card.capability] = name = f"sm{card.capability}.plan"
    return {name: target.plan_file(network)}
