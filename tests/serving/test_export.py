import json
import sys
from dataclasses import replace

import numpy as np
import pytest
import tritonclient.grpc
from helpers import assert_same, free_ports, plate, run, started

import flawscope
from flawscope.calibration import prompting
from flawscope.export import parity, repository
from flawscope.runtimes.target import Target, choose, obstacle
from flawscope_client import Client


@pytest.fixture(scope="module")
def exported(recipe_file, tmp_path_factory):
    out = tmp_path_factory.mktemp("export")
    done = run("export", "--precision", "int8", "--recipes", recipe_file.parent, "--out", out / "first")
    assert done.returncode == 0, done.stderr
    assert "dinov2_encoder" in done.stdout and "…" not in done.stdout
    return (out / "first").rename(out / "moved")


@pytest.mark.heavy
def test_the_report_has_each_engines_distance_from_fp32(exported):
    report = json.loads((exported / "export.json").read_bytes())
    rows = {row["engine"]: row for row in report["agreements"]}
    assert rows.keys() >= {"dinov2_encoder", "sam_encoder", parity.ALL}
    assert 0 < rows["dinov2_encoder"]["map_error"] < 20 and rows["sam_encoder"]["mask_iou"] < 100
    assert rows["sam_encoder"]["same_verdicts"] == 100 and report["int8_shares"]["dinov2_encoder"] > 0.5


@pytest.mark.skipif(not obstacle("cuda"), reason="a GPU's repository needs the native backends")
@pytest.mark.heavy
def test_triton_serves_the_repository_as_it_is_with_the_text_networks_too(exported, inspector):
    ports, preset = free_ports(3), inspector.calibration.metadata.preset
    program = f"from flawscope.serving.supervisor import *; run_triton(Home(Path({str(exported)!r})), Ports(*{ports}))"

    def call(network, output, **inputs):
        types = {"int64": "INT64", "float32": "FP32"}
        tensors = [tritonclient.grpc.InferInput(name, x.shape, types[x.dtype.name]) for name, x in inputs.items()]
        filled = [tensor.set_data_from_numpy(x) for tensor, x in zip(tensors, inputs.values(), strict=True)]
        triton = tritonclient.grpc.InferenceServerClient(server.address)
        return triton.infer(inspector.target.engine_name(network), filled).as_numpy(output)

    ids = prompting.token_ids(preset.text, ["plate", "an industrial photo of a flawless plate"])
    with started([sys.executable, "-c", program], ports) as server, Client(server.address) as client:
        assert_same(client.inspect(plate(50, spot=True), "plate"), inspector.inspect(plate(50, spot=True)))
        product = call(preset.text, "features", token_ids=ids[:1], learned=np.zeros((1, 4, 768), np.float32))
        tokens = call(preset.head.as_kind("prompt_tokens"), "tokens", product=product)
        normal = call(preset.text, "features", token_ids=ids[1:], learned=tokens[:, 0])
    np.testing.assert_allclose(normal[0], inspector.calibration.fitted.prompts[0, 0], atol=1e-4)


@pytest.mark.heavy
def test_an_engine_that_strays_is_refused_and_nothing_is_written(tmp_path, monkeypatch):
    class Mirrored:
        def __init__(self, engine):
            self.run = lambda inputs, outputs: [x[:, :, ::-1].copy() for x in engine.run(inputs, outputs)]

    real, target = Target.engine, choose("openvino", "int8")
    # The rough engine stands in for FP32 too, which makes this quick.
    monkeypatch.setattr(
        Target,
        "engine",
        lambda self, network: (
            real(self, network)
            if network.kind != "dinov2_encoder"
            else (Mirrored if self == target else lambda same: same)(real(target, network))
        ),
    )
    monkeypatch.setattr(parity, "_PRODUCTS", (3001,))
    monkeypatch.setattr(parity, "_TESTS", 6)
    with pytest.raises(flawscope.EngineError, match=r"Nothing was exported.*dinov2_encoder in int8: .*pixel AP moves"):
        repository.export("fast", {"sam": "none", "head": "none"}, target, None, tmp_path / "out", None)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("change", "missed"),
    [
        ({}, 0),
        ({"same_verdicts": 96.9}, 1),
        ({"pixel_ap_change": -1.1}, 1),
        ({"precision": "fp16"}, 4),
        ({"image_auroc_change": float("nan")}, 1),
    ],
)
def test_the_gates_limits(change, missed):
    assert len(replace(parity.Parity("it", "int8", 100, 5, 80, 97, 0.9, -0.9), **change).misses()) == missed


def test_a_folder_of_other_things_or_a_backend_that_does_not_fit_is_refused(tmp_path):
    (tmp_path / "models").mkdir()
    assert "not from an earlier export" in run("export", "--out", tmp_path).stderr
    assert "Add --runtime tensorrt" in run("export", "--runtime=openvino", "--backend=tensorrt", cwd=tmp_path).stderr


@pytest.mark.skipif(bool(obstacle("tensorrt")), reason=f"tensorrt {obstacle('tensorrt')}")
@pytest.mark.parametrize("precision", ["fp16", "int8"])
def test_built_plans_pass_the_gate(precision, tmp_path):
    done = run("export", "--runtime", "tensorrt", "--precision", precision, "--out", tmp_path)
    assert done.returncode == 0 and list(tmp_path.glob("models/dinov2_encoder*/1/*.plan"))
