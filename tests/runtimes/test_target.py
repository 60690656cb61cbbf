from dataclasses import replace

import cv2
import numpy as np
import pytest
from helpers import plate

from flawscope import EngineError, Inspector
from flawscope.models.presets import PRESETS
from flawscope.runtimes import gpu, target
from flawscope.runtimes.openvino import cpu_has_bf16
from flawscope.runtimes.table import RUNTIMES
from flawscope.runtimes.target import Target, choose, obstacle

ENCODER = PRESETS["fast"].encoder
HAS_GPU = not obstacle("cuda")


def on_gpu(runtime, *figures):
    return pytest.param(
        runtime, *figures, marks=pytest.mark.skipif(bool(obstacle(runtime)), reason=f"{runtime} {obstacle(runtime)}")
    )


def features(runtime, precision):
    pixels = np.stack([np.dstack([plate(serial)[:224, :280]] * 3) for serial in range(2)])
    inputs = {"pixels": pixels, "kept": np.array([range(300), range(20, 320)])}
    return np.asarray(choose(runtime, precision).engine(ENCODER).run(inputs, ["stages"])[0])


@pytest.mark.parametrize(
    ("runtime", "precision", "least", "most"),
    [
        ("openvino", "fp32", 0, 1e-4),
        pytest.param("openvino", "bf16", 1e-3, 0.06, marks=pytest.mark.skipif(not cpu_has_bf16(), reason="no bf16")),
        ("openvino", "int8", 0.02, 0.2),
        ("onnxruntime", "int8", 0.02, 0.2),
        ("openvino", "fp16", 1e-4, 0.02),
        on_gpu("cuda", "fp32", 0, 1e-4),
        on_gpu("cuda", "fp16", 1e-4, 0.02),
        on_gpu("tensorrt", "fp32", 0, 1e-4),
        on_gpu("tensorrt", "fp16", 1e-4, 0.02),
        on_gpu("tensorrt", "int8", 0.02, 0.2),
    ],
)
def test_each_target_differs_from_fp32_by_what_its_precision_implies(runtime, precision, least, most):
    expected = features("onnxruntime", "fp32")
    assert least <= np.linalg.norm(features(runtime, precision) - expected) / np.linalg.norm(expected) < most


@pytest.mark.heavy
def test_a_recipe_works_on_another_runtime_and_the_result_names_it(recipe):
    other = "openvino" if choose().runtime == "onnxruntime" else "onnxruntime"
    result = Inspector(recipe, runtime=other, precision="int8").inspect(plate(50, spot=True))
    assert (result.verdict, result.runtime, result.precision) == ("reject", other, "int8")


@pytest.mark.skipif(HAS_GPU, reason="there is a GPU")
@pytest.mark.parametrize("runtime", ["cuda", "tensorrt"])
def test_a_gpu_runtime_without_a_gpu_is_an_error_and_no_fallback(runtime):
    with pytest.raises(EngineError, match="needs an NVIDIA GPU"):
        choose(runtime)


def test_a_precision_that_the_runtime_lacks_is_an_error():
    with pytest.raises(EngineError, match=r"Choose one of: (fp32, fp16, int8|int8, fp16, fp32)"):
        choose("onnxruntime", "bf16")


def test_a_gpu_runtime_that_fails_gives_way_unless_it_was_asked_for(recipe, monkeypatch, capsys):
    def broken(*_):
        raise EngineError("cuDNN is missing.")

    monkeypatch.setitem(RUNTIMES, "cuda", replace(RUNTIMES["cuda"], load=broken))
    monkeypatch.setattr(target, "obstacle", lambda name: "is not installed." if name == "tensorrt" else None)
    monkeypatch.setattr(target, "_failed", set())
    with pytest.raises(EngineError, match="cuDNN"):
        Inspector(recipe, runtime="cuda")
    assert choose().runtime == "cuda"
    assert (used := Inspector(recipe).inspect(plate(50)).runtime) == choose().runtime in ("openvino", "onnxruntime")
    assert f"cuda fp32 failed, so {used} int8 is used. The cause: cuDNN is missing." in capsys.readouterr().err


@pytest.mark.parametrize(("capability", "usable"), [("6.1", False), ("7.0", False), ("7.5", True), ("12.0", True)])
def test_a_gpu_that_cuda_13_has_dropped_is_not_chosen(monkeypatch, capability, usable):
    monkeypatch.setattr(gpu, "first_gpu", lambda: gpu.Gpu("A GPU", capability, 13000))
    assert ("compute capability" in (RUNTIMES["cuda"].obstacle() or "")) != usable


def test_only_a_cpu_without_vnni_gets_7_bit_weights(monkeypatch):
    monkeypatch.setattr(cv2, "checkHardwareSupport", lambda _: False)
    assert [Target(name, "int8").form_of(ENCODER) for name in ("openvino", "tensorrt")] == ["int8w7", "int8+fp16"]


@pytest.mark.parametrize(("features", "expected"), [((11,), "onnxruntime"), ((11, 23), "openvino"), ((), "openvino")])
def test_a_cpu_with_avx2_alone_gets_onnx_runtime(monkeypatch, features, expected):
    """OpenCV numbers AVX2 11, and AVX-512 VNNI 23."""
    monkeypatch.setattr(cv2, "checkHardwareSupport", features.__contains__)
    monkeypatch.setattr(gpu, "first_gpu", lambda: None)
    monkeypatch.setattr(target, "obstacle", lambda name: RUNTIMES[name].obstacle())
    assert choose().runtime == expected
