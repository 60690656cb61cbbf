"""deploy/: linted and checked against schemas, and its gateway as a real load balancer before two real servers."""

import re
import shutil
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import tritonclient.grpc
import yaml
from helpers import free_ports, plate, run, serving, started
from tritonclient.utils import InferenceServerException

from flawscope_client import Client

DEPLOY = Path(__file__).parents[1] / "deploy"
NGINX = shutil.which("nginx") or shutil.which("nginx", path="/usr/sbin")


@pytest.mark.parametrize(
    "command",
    [
        "hadolint Dockerfile",
        "check-jsonschema --builtin-schema vendor.compose-spec compose.yaml",
        "kubernetes-validate --strict kubernetes/flawscope.yaml kubernetes/autoscaling.yaml",
    ],
)
def test_the_files_pass_their_linters(command):
    program, *arguments = command.split()
    done = run(*arguments, program=program, cwd=DEPLOY)
    assert done.returncode == 0 and "WARN" not in done.stdout, done.stdout + done.stderr


@pytest.mark.skipif(not NGINX, reason="nginx is not installed")
def test_two_replicas_share_the_load_and_one_may_stop(recipe_file, inspector, tmp_path):
    def answered(server):
        triton = tritonclient.grpc.InferenceServerClient(server.address)
        return triton.get_inference_statistics("inspect").model_stats[0].inference_count

    ports, expected = free_ports(2), inspector.inspect(plate(50)).score
    with serving(recipe_file.parent) as first, serving(recipe_file.parent) as second:
        text = (DEPLOY / "kubernetes" / "gateway.conf").read_text().replace("/tmp/", f"{tmp_path}/")
        changes = {
            "server 127.0.0.1:8001 ": f"server {first.address}; server {second.address} ",
            "127.0.0.1:8000/": f"127.0.0.1:{first.ports[1]}/",
            "127.0.0.1:8002/": f"127.0.0.1:{first.ports[2]}/",
            "listen 9001": f"listen 127.0.0.1:{ports[0]}",
            "listen 9002": f"listen 127.0.0.1:{ports[1]}",
        }
        (tmp_path / "nginx.conf").write_text(re.sub("|".join(changes), lambda found: changes[found[0]], text))
        command = [NGINX, "-e", "stderr", "-c", tmp_path / "nginx.conf", "-g", "daemon off; master_process off;"]
        with started(command, ports) as gateway, Client(gateway.address) as client, ThreadPoolExecutor(4) as pool:
            scores = list(pool.map(lambda _: client.inspect(plate(50), "plate").score, range(20)))
            assert min(answered(first), answered(second)) >= 4
            second.terminate()
            second.wait(30)
            scores += pool.map(lambda _: client.inspect(plate(50), "plate").score, range(8))
            assert scores == [pytest.approx(expected, abs=1e-3)] * 28

            with pytest.raises(InferenceServerException):
                tritonclient.grpc.InferenceServerClient(gateway.address).get_system_shared_memory_status()
            fetch = urllib.request.build_opener(urllib.request.ProxyHandler({})).open
            assert fetch(f"http://127.0.0.1:{ports[1]}/ready").status == 200
            metrics = fetch(f"http://127.0.0.1:{ports[1]}/metrics").read().decode()
    (rule,) = yaml.safe_load((DEPLOY / "prometheus-adapter.yaml").read_text())["rules"]["custom"]
    assert all(f'{name}{{model="outline"' in metrics for name in re.findall(r"nv_\w+", rule["metricsQuery"]))
    assert rule["name"]["as"] in (DEPLOY / "kubernetes" / "autoscaling.yaml").read_text()
