"""The launcher's side of a swap, against a real Triton that it did not start."""

import shutil
import sys
import time

import pytest
import tritonclient.grpc
from helpers import free_ports, plate, started

import flawscope
from flawscope.runtimes.table import preferred
from flawscope.runtimes.target import choose
from flawscope.serving import configs, live, preparing, repository
from flawscope.serving.manifest import Home
from flawscope.serving.supervisor import Ports
from flawscope_client import Client

# It answers with the features of the request before, as Triton's CUDA graphs have done.
STALE = """
class TritonPythonModel(TritonPythonModel):
    last = None

    def answer(self, inputs, request):
        now = super().answer(inputs, request)
        before, self.last = self.last or now, now
        return {name: x.take(range(now[name].shape[2]), axis=2, mode="wrap") for name, x in before.items()}
"""


@pytest.mark.heavy
def test_an_engine_that_cannot_load_or_is_stale_changes_nothing_and_old_engines_go_once_idle(tmp_path, monkeypatch):
    flawscope.enroll(map(plate, range(4)), "plate", networks={"sam": "none"}).save(tmp_path / "plate.recipe")
    monkeypatch.setattr(preparing, "_HOSTED", None)  # The encoder is then a Triton model, as CLIP is.
    target = choose(preferred()[2])  # the CPU's
    home, ports, manifest = Home(tmp_path / "home"), free_ports(3), preparing.prepare(tmp_path, target)
    repository.write(manifest, home, repository.PYTHON)
    program = (
        f"from flawscope.serving.supervisor import *; run_triton(Home(Path({str(home.folder)!r})), Ports(*{ports}))"
    )
    with started([sys.executable, "-c", program], ports) as server, Client(server.address) as client:
        models = set(home.models.iterdir())
        # This Triton has no such backend.
        with pytest.raises(flawscope.ServerError, match="could not load"):
            live.LiveServer(Ports(*ports), tmp_path, home, "onnxruntime", manifest).swap("fp32")
        assert set(home.models.iterdir()) == models and client.inspect(plate(50), "plate").precision == "int8"

        served = live.LiveServer(Ports(*ports), tmp_path, home, repository.PYTHON, manifest)
        with monkeypatch.context() as patched:
            templates = shutil.copytree(configs.models_folder(), tmp_path / "templates")
            with (templates / "dinov2_encoder/1/model.py").open("a") as script:
                script.write(STALE)
            patched.setattr(configs, "models_folder", lambda: templates)
            with pytest.raises(flawscope.ServerError, match=r"fails its self-test on \w+ fp32: a frame"):
                served.swap("fp32")
        assert set(home.models.iterdir()) == models and client.inspect(plate(50), "plate").precision == "int8"

        served.swap("fp32")
        served.drain()
        assert set(home.models.iterdir()) > models
        monkeypatch.setattr(live, "IDLE_SECONDS", 0)
        served.drain()
        triton, deadline = tritonclient.grpc.InferenceServerClient(server.address), time.monotonic() + 60
        while triton.is_model_ready(next(iter(manifest.engines.values()))):
            assert time.monotonic() < deadline
            time.sleep(0.2)
        assert client.inspect(plate(50), "plate").precision == "fp32"
