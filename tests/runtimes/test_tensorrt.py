"""Our calls against Polygraphy's real signatures, with ONNX Runtime behind them. test_target.py has the real thing."""

import ctypes
from importlib import metadata
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from polygraphy import util
from polygraphy.cuda import cuda
from polygraphy.datatype import DataType
from polygraphy.logger import G_LOGGER

from flawscope import EngineError
from flawscope.models.presets import PRESETS
from flawscope.runtimes import profiles, tensorrt
from flawscope.runtimes.graphs import graph_file
from flawscope.runtimes.onnxruntime import OnnxRuntimeEngine
from flawscope.runtimes.resident import Resident

HEAD = PRESETS["fast"].head


@pytest.fixture
def backend(monkeypatch, tmp_path):
    graph = graph_file(HEAD)
    engine = OnnxRuntimeEngine(graph)
    for name in ("NetworkFromOnnxPath", "CreateConfig", "EngineBytesFromNetwork", "EngineFromBytes", "TrtRunner"):
        monkeypatch.setattr(tensorrt.backend, name, mock.create_autospec(getattr(tensorrt.backend, name)))
    tensorrt.backend.EngineBytesFromNetwork.return_value.return_value = b"plan"
    runner, names = tensorrt.backend.TrtRunner.return_value, ["logits", "kinds"]
    runner.is_active = False
    runner.infer.side_effect = lambda feed, **_: dict(zip(names, engine.run(feed, names), strict=True))
    entry = tensorrt.cache.entry
    monkeypatch.setattr(
        tensorrt.cache,
        "entry",
        lambda shelf, key, build: (
            tensorrt.cache.built(tmp_path / key, build) if shelf == "plans" else entry(shelf, key, build)
        ),
    )
    return tensorrt.backend


def test_a_plan_from_another_gpu_or_version_is_rebuilt_and_its_own_is_not(backend):
    builders = [("11.2", "H100"), ("11.2", "H100"), ("11.2", "L4"), ("11.3", "H100")]
    plans = [tensorrt.plan_file(HEAD, "fp32", graph_file(HEAD), builder) for builder in builders]
    assert len(set(plans)) == backend.EngineBytesFromNetwork.call_count == 3
    assert backend.NetworkFromOnnxPath.call_args.kwargs == {"strongly_typed": True}
    (shapes,) = backend.CreateConfig.call_args.kwargs["profiles"]
    assert (shapes["stages"].min, shapes["stages"].max) == ((1, 3, 2, 2, 384), (4, 3, 64, 64, 384))


def test_a_plan_that_gives_other_numbers_is_refused_and_not_kept(backend, tmp_path):
    right = backend.TrtRunner.return_value.infer.side_effect
    backend.TrtRunner.return_value.infer.side_effect = lambda feed, **_: {
        name: x * np.nan for name, x in right(feed).items()
    }
    with pytest.raises(EngineError, match="differs from FP32"):
        tensorrt.plan_file(HEAD, "fp16", graph_file(HEAD), ["a GPU"])
    assert not list(Path(tmp_path).glob("*/*.plan"))


def test_a_batch_past_the_profile_is_run_in_pieces(backend):
    engine = tensorrt.TensorRtEngine(graph_file(HEAD), HEAD)
    inputs = {name: np.repeat(x, 6, axis=0) for name, x in profiles.example_inputs(HEAD).items()}
    assert engine.run(inputs, ["logits"])[0].shape == (6, 128, 128)
    assert [len(call.args[0]["text"]) for call in backend.TrtRunner.return_value.infer.call_args_list] == [4, 2]


def test_an_error_has_the_cause_that_polygraphy_only_logs(backend, capsys):
    def fail(*_, **__):
        G_LOGGER.error("In node 7: unsupported operator")
        G_LOGGER.critical("Could not parse ONNX correctly")

    engine = tensorrt.TensorRtEngine(graph_file(HEAD), HEAD)
    runner = backend.TrtRunner.return_value
    backend.EngineBytesFromNetwork.return_value.side_effect = runner.activate.side_effect = runner.infer.side_effect = (
        fail
    )
    works = {
        "build": lambda: tensorrt.plan_file(HEAD, "fp32", graph_file(HEAD), ["a GPU"]),
        "load": lambda: tensorrt.TensorRtEngine(graph_file(HEAD), HEAD),
        "run": lambda: engine.run(profiles.example_inputs(HEAD), ["logits"]),
    }
    for what, work in works.items():
        with pytest.raises(EngineError, match=f"could not {what} adci_head: .*In node 7.*Could not parse"):
            work()
    assert not capsys.readouterr().out


def test_polygraphy_finds_the_cuda_runtime_of_the_wheels(backend, monkeypatch):
    if not any(metadata.distributions(name="nvidia-cuda-runtime")):
        pytest.skip("this torch brought no CUDA wheels")
    monkeypatch.setenv("LD_LIBRARY_PATH", "")
    tensorrt.TensorRtEngine(graph_file(HEAD), HEAD)
    assert any("cu13" in path for path in util.find_in_dirs("libcudart.so*", cuda._find_cuda_lib_dirs()))


def test_the_encoder_takes_and_leaves_its_tensors_on_the_device(backend, monkeypatch):
    """The host's memory stands in for the GPU's."""
    buffer = np.zeros((1, 3, 4, 5), np.float32)  # The runner uses it again.

    def infer(feed, *, copy_outputs_to_host):
        view = feed["pixels"]
        assert (copy_outputs_to_host, view.shape, view.nbytes) == (False, (1, 2, 2, 3), 12)
        buffer[:] = ctypes.c_uint8.from_address(view.ptr).value
        return {"stages": cuda.DeviceView(buffer.ctypes.data, buffer.shape, DataType.FLOAT32)}

    library = mock.create_autospec(cuda.Cuda, instance=True)
    library.memcpy.side_effect = lambda to, source, count, *_: ctypes.memmove(to, source, count)
    monkeypatch.setattr(cuda, "wrapper", lambda: library)
    monkeypatch.setattr(tensorrt, "_DEVICE", "cpu")
    runner = backend.TrtRunner.return_value
    runner.infer.side_effect, runner.stream = infer, mock.Mock(spec=["ptr", "synchronize"])
    engine = tensorrt.TensorRtEngine(graph_file(HEAD), PRESETS["fast"].encoder)
    answers = [engine.run({"pixels": Resident(np.full((1, 2, 2, 3), x, np.uint8))}, ["stages"])[0] for x in (7, 9)]
    assert [each.host for each in answers] == [None, None] and runner.stream.synchronize.call_count == 2
    assert [np.unique(each).tolist() for each in answers] == [[7], [9]]
