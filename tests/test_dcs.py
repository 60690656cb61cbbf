"""The `dcs` preset from training to serving, on the real classes of its networks with small random weights."""

import signal
import subprocess
import time

import numpy as np
import pytest
import tiny_networks
import tritonclient.grpc
from graph_checks import assert_deployable
from helpers import BIN, assert_same, plate, run, serving, write
from PIL import Image

import flawscope
from flawscope.arrays import relative_error
from flawscope.export import parity, repository
from flawscope.export.fused import fuse
from flawscope.generated import specimen
from flawscope.inference import pipeline
from flawscope.models import heads
from flawscope.runtimes import profiles
from flawscope.runtimes.graphs import graph_file
from flawscope.runtimes.onnxruntime import OnnxRuntimeEngine
from flawscope.runtimes.target import choose
from flawscope_client import Client

pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.fixture(scope="module")
def networks(tiny_clip, tmp_path_factory):
    folder = tmp_path_factory.mktemp("networks")
    tiny_networks.original_sam(folder / "sam.pth")
    tiny_networks.original_grounding_dino(detector := folder / "detector" / "detector.pth")
    return {"encoder": tiny_clip, "text": tiny_clip, "sam": folder / "sam.pth", "detector": detector}


@pytest.fixture(scope="module")
def options(networks):
    return ["--preset", "dcs", "--precision", "fp32", *(f"--network={role}={at}" for role, at in networks.items())]


@pytest.fixture(scope="module")
def trained(options, tmp_path_factory):
    out = tmp_path_factory.mktemp("training")
    done = run("train", *options, "--examples", 20, "--epochs", 60, "--learning-rate", 0.002, "--out", out)
    assert done.returncode == 0, done.stderr
    return out


@pytest.fixture(scope="module")
def recipes(trained, options, tiny_upscaler, tmp_path_factory):
    folder = tmp_path_factory.mktemp("recipes")
    # A random detector and encoder know nothing, so half of all parts are sent on to SAM.
    diffusion = [f"--network=upscaler={tiny_upscaler}", "--diffusion-steps=1"]
    done = run("enroll", "--name", "gear", "--false-reject-rate", 0.5, *diffusion, *options, cwd=folder)
    assert done.returncode == 0, done.stderr
    return folder


@pytest.fixture(scope="module")
def inspector(recipes):
    return flawscope.Inspector(recipes / "gear.recipe", precision="fp32")


def test_untrained_it_refuses_and_names_the_command_before_any_download(tmp_path):
    done = run("enroll", "--name", "gear", "--preset", "dcs", cwd=tmp_path)
    assert done.returncode == 2 and "`flawscope train --preset dcs`" in done.stderr


def test_training_lowers_the_loss_moves_the_prompt_tokens_and_plots(trained):
    import torch

    (checkpoint,) = trained.glob("checkpoints/*.pt")
    weights, _, losses = torch.load(checkpoint)
    assert len(losses) == 150 and np.mean(losses[-20:]) < 0.9 * np.mean(losses[:20])
    assert weights["tokens.tokens.weight"].abs().max() > 0
    assert Image.open(trained / "dcs-loss.png").width > 500


@pytest.mark.heavy
def test_a_killed_run_resumes_to_the_very_same_head(trained, options, tmp_path):
    arguments = ["train", *options, "--examples", "20", "--epochs", "60", "--learning-rate", "0.002", "--out", tmp_path]
    process = subprocess.Popen([BIN / "flawscope", *arguments])
    while not list(tmp_path.glob("checkpoints/*.pt")) and process.poll() is None:
        time.sleep(0.05)
    process.kill()
    assert process.wait() == -signal.SIGKILL and not (tmp_path / "dcs.safetensors").exists()
    assert run(*arguments).returncode == 0
    assert (tmp_path / "dcs.safetensors").read_bytes() == (trained / "dcs.safetensors").read_bytes()


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_labelled_folders_train_with_modules_off_too(tiny_clip, tmp_path, device):
    import torch

    from flawscope.learning import training
    from flawscope.models import presets
    from flawscope.runtimes.target import choose

    if device == "cuda" and not torch.cuda.is_available():
        pytest.skip("no NVIDIA GPU")
    for i in range(3):
        part = specimen(1, i, flaws=1, size=128)
        write(tmp_path / f"data/good/{i}.png", np.hstack([plate(i)] * 2))
        write(tmp_path / f"data/bad/{i}.png", part.image)
        write(tmp_path / f"data/masks/{i}.png", part.mask.astype(np.uint8) * 255)
    networks = dict.fromkeys(("encoder", "text"), str(tiny_clip))
    engine = {"runtime": "onnxruntime", "precision": "fp32"}
    preset = presets.resolve("dcs", networks)
    for on in (True, False):
        schedule = training.schedule_for("dcs", epochs=2, fineprompt=on, adci=on)
        head = training.train(preset, tmp_path / "data", schedule, tmp_path / "out", choose(**engine), device)
        assert (heads.read_card(head).trained_on, heads.read_card(head).adci) == ("6 images of data", on)
    chosen = networks | {"head": head, "sam": "none", "detector": "none"}
    recipe = flawscope.enroll(map(plate, range(4)), preset="dcs", networks=chosen, **engine)
    inspector = flawscope.Inspector(recipe, **engine)
    good, flawed = inspector.inspect(plate(50)), inspector.inspect(np.minimum(plate(50), 255 - plate(50)[::-1]))
    assert flawed.score > 1.25 * good.score and "surface" in flawed.reasons
    with pytest.raises(flawscope.ImageError, match="black"):
        inspector.inspect(np.zeros((360, 480), np.uint8))


def test_the_recipe_carries_its_head_and_a_head_for_other_networks_is_refused(recipes, trained):
    assert flawscope.Recipe.load(recipes / "gear.recipe").head == (trained / "dcs.safetensors").read_bytes()
    with pytest.raises(flawscope.RecipeError, match="flawscope train --preset fast"):
        flawscope.enroll([plate(0)], networks={"head": trained / "dcs.safetensors"})


def test_clips_attention_gives_the_same_when_it_is_fused(tiny_clip, tmp_path):
    from flawscope.models import presets

    encoder = presets.resolve("dcs", {"encoder": str(tiny_clip)}).encoder
    fuse(graph_file(encoder), fused := tmp_path / "fused.onnx")
    inputs = profiles.example_inputs(encoder)
    ours, theirs = (OnnxRuntimeEngine(each).run(inputs, ["stages"])[0] for each in (fused, graph_file(encoder)))
    assert b"MultiHeadAttention" in fused.read_bytes() and relative_error(ours, theirs) < 1e-4


def test_the_detectors_box_chooses_the_prompts_position(inspector):
    corners = [np.float32([[0, 0, 0.2, 0.2]]), np.float32([[0.8, 0.8, 1, 1]]), np.float32([[0.1, 0.1, 0.3, 0.3]])]
    found = pipeline.detect([plate(50)] * 3, "it", inspector.calibration, inspector.target.engine, corners)
    assert found[0].score == found[2].score != found[1].score


def test_both_ensembles_on_the_real_triton_agree_with_the_embedded_runner(recipes, inspector):
    images = [specimen(product, 0, flaws=2).image[:400:2, ::2] for product in range(6)]
    expected = [inspector.inspect(image) for image in images]
    assert any(result.mask.any() for result in expected)
    with serving(recipes, "--precision", "fp32") as server:
        for ensemble in ("dcs", "inspect"):
            with Client(server.address, ensemble=ensemble) as client:
                for image, embedded in zip(images, expected, strict=True):
                    assert_same(client.inspect(image, "gear"), embedded)
        statistics = tritonclient.grpc.InferenceServerClient(server.address).get_inference_statistics().model_stats
        ran = {model.name.split("-")[0] for model in statistics if model.inference_count}
    assert ran >= {"ground", "grounding_dino", "clip_encoder", "adci_head", "bppc", "sam_encoder", "sam_decoder", "dcs"}
    assert ran >= {"zoom", "sd_upscaler"}


def test_every_graph_has_an_fp16_form_in_tensorrts_operators_and_a_config_that_fits_it(inspector):
    preset = inspector.calibration.metadata.preset
    for network in (preset.text, preset.head.as_kind("prompt_tokens"), *preset.inspecting()):
        if network.kind != "sd_upscaler":
            assert_deployable(network, "fp16")


def test_export_writes_a_model_for_every_network(trained, networks, tmp_path, monkeypatch):
    monkeypatch.setattr(parity, "_PRODUCTS", (3001,))
    monkeypatch.setattr(parity, "_TESTS", 2)
    sources = {role: str(at) for role, at in networks.items()}
    done = repository.export("dcs", sources, choose("onnxruntime", "fp32"), None, tmp_path, None)
    kinds = {path.parents[1].name.split("-")[0] for path in tmp_path.glob("models/*/1/*.onnx")}
    assert not done.left_out and kinds == {
        *("clip_encoder", "text_encoder", "prompt_tokens", "adci_head", "grounding_dino", "sam_encoder", "sam_decoder")
    }
