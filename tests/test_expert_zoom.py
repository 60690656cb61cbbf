"""The `expert-zoom` preset from training to serving, on the real classes of its networks with small random weights."""

import numpy as np
import pytest
import tritonclient.grpc
from graph_checks import assert_deployable
from helpers import assert_same, plate, run, serving, write

import flawscope
from flawscope.export import parity, repository
from flawscope.models import presets
from flawscope.models.networks import Network
from flawscope.runtimes.target import choose
from flawscope_client import Client

pytestmark = pytest.mark.filterwarnings("ignore")
FEWER = {  # diffusion steps and regions
    "upscaler": presets.UPSCALER.model_copy(update={"steps": 1}),
    "zoom": presets.PRESETS["expert-zoom"].zoom.model_copy(update={"forced": 4}),
}


@pytest.fixture(scope="module")
def options(tiny_clip):
    return ["--preset=expert-zoom", "--precision=fp32", f"--network=encoder={tiny_clip}", f"--network=text={tiny_clip}"]


@pytest.fixture(scope="module")
def trained(options, tmp_path_factory):
    out = tmp_path_factory.mktemp("training")
    done = run(
        "train",
        *options,
        "--network=upscaler=none",
        "--examples=12",
        "--epochs=80",
        "--learning-rate=0.005",
        "--out",
        out,
    )
    assert done.returncode == 0, done.stderr
    return out


def test_untrained_it_refuses_and_names_the_command(tmp_path):
    done = run("enroll", "--name", "gear", "--preset", "expert-zoom", cwd=tmp_path)
    assert done.returncode == 2 and "`flawscope train --preset expert-zoom`" in done.stderr


def test_training_lowers_the_loss_and_moves_the_star_graph_of_all_four_stages(trained):
    import torch

    (checkpoint,) = trained.glob("checkpoints/*.pt")
    weights, _, losses = torch.load(checkpoint)
    assert np.mean(losses[-30:]) < 0.97 * np.mean(losses[:30])
    assert all(weights[f"star.stages.{stage}.up.weight"].abs().max() > 0 for stage in range(4))


def test_the_upscaler_is_seeded_and_follows_its_steps_and_its_image(tiny_upscaler):
    def upscaled(pixels, steps):
        network = presets.UPSCALER.model_copy(update={"source": str(tiny_upscaler), "steps": steps})
        return choose().engine(network).run({"pixels": pixels}, ["magnified"])[0]

    crops = np.random.default_rng(0).integers(0, 256, (2, 16, 16, 3), np.uint8)
    both = upscaled(crops, 2)
    assert (both.shape, both.dtype) == ((2, 64, 64, 3), np.uint8)
    np.testing.assert_array_equal(upscaled(crops[1:], 2)[0], both[1])
    assert (both[0] != both[1]).any() and (upscaled(crops, 3) != both).any()


def test_the_ensemble_on_the_real_triton_agrees_with_the_embedded_runner(trained, options, tiny_upscaler, tmp_path):
    for serial in range(4):
        write(tmp_path / "good" / f"{serial}.png", plate(serial)[::4, ::4])
    recipe, diffusion = (
        tmp_path / "recipes" / "plate.recipe",
        [f"--network=upscaler={tiny_upscaler}", "--diffusion-steps=2"],
    )
    alone = [f"--no-check={name}" for name in ("colour", "position", "presence")]  # A gross fault needs no zoom.
    done = run("enroll", tmp_path / "good", "--out", recipe, *diffusion, *options, *alone)
    assert done.returncode == 0, done.stderr
    inspector = flawscope.Inspector(recipe, precision="fp32")
    images = [plate(50)[::4, ::4], 255 - plate(50, spot=True)[::4, ::4]]
    expected = [inspector.inspect(image) for image in images]
    assert expected[1].verdict != "pass" and expected[1].mask.any()
    with serving(recipe.parent, "--precision", "fp32") as server:
        for ensemble in ("expert-zoom", "inspect"):
            with Client(server.address, ensemble=ensemble) as client:
                for image, embedded in zip(images, expected, strict=True):
                    assert_same(client.inspect(image, "plate"), embedded)
        triton = tritonclient.grpc.InferenceServerClient(server.address)

        def counts():
            return {
                each.name.split("-")[0]: each.inference_count for each in triton.get_inference_statistics().model_stats
            }

        before = counts()
        assert all(before[name] for name in ("zoom", "sd_upscaler", "star_graph", "clip_encoder", "adci_head"))
        with Client(server.address) as client:  # This camera has pixels enough.
            client.inspect(np.kron(images[1], np.ones((32, 32), np.uint8)), "plate")
        assert counts()["star_graph"] > before["star_graph"] and counts()["sd_upscaler"] == before["sd_upscaler"]


@pytest.mark.heavy
def test_export_writes_a_model_for_every_network(trained, tiny_clip, tiny_upscaler, tmp_path, monkeypatch):
    monkeypatch.setattr(parity, "_PRODUCTS", (3001,))
    monkeypatch.setattr(parity, "_TESTS", 2)
    monkeypatch.setitem(presets.PRESETS, "expert-zoom", presets.PRESETS["expert-zoom"].model_copy(update=FEWER))
    sources = {"encoder": tiny_clip, "text": tiny_clip, "head": trained / "expert-zoom.safetensors"}
    sources = {role: str(at) for role, at in (sources | {"upscaler": tiny_upscaler}).items()}
    done = repository.export("expert-zoom", sources, choose("onnxruntime", "fp32"), None, tmp_path, None)
    kinds = {path.parent.name.split("-")[0] for path in tmp_path.glob("models/*-fp32/config.pbtxt")}
    assert not done.left_out
    assert kinds == {"clip_encoder", "text_encoder", "prompt_tokens", "adci_head", "star_graph", "sd_upscaler"}


def test_the_star_graph_can_be_deployed(trained):
    assert_deployable(Network(kind="star_graph", source=str(trained / "expert-zoom.safetensors")), "fp16")
