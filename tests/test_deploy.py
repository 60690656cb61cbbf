"""deploy/: linted and checked against schemas, and two real servers with TLS behind its load balancer."""

import re
import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import psutil
import pytest
import tritonclient.grpc
import trustme
import yaml
from helpers import eventually, fetch, free_ports, plate, run, serving, started
from tritonclient.utils import InferenceServerException

from flawscope_client import AccessError, Client, ImageError, UnavailableError

DEPLOY = Path(__file__).parents[1] / "deploy"
TOKEN = "a-token-for-these-tests"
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


@pytest.fixture(scope="module")
def secrets(tmp_path_factory):
    folder, authority = tmp_path_factory.mktemp("secrets"), trustme.CA()
    certificate = authority.issue_cert("127.0.0.1", "flawscope")
    authority.cert_pem.write_to_path(folder / "ca.crt")
    certificate.cert_chain_pems[0].write_to_path(folder / "tls.crt")
    certificate.private_key_pem.write_to_path(folder / "tls.key")
    (folder / "token").write_text(f"{TOKEN}\r\n", "utf-8-sig")
    return folder


def locks(secrets):
    return [f"--tls-cert={secrets}/tls.crt", f"--tls-key={secrets}/tls.key", f"--token-file={secrets}/token"]


def access(secrets):
    return {"token": TOKEN, "ca_file": secrets / "ca.crt"}


@contextmanager
def replica(recipe_file, secrets):
    (port,) = free_ports(1)
    with serving(recipe_file.parent, *locks(secrets), f"--monitor=127.0.0.1:{port}", **access(secrets)) as server:
        server.monitor = port
        eventually(lambda: fetch(port, "/ready")[0] == 200)
        yield server


@pytest.fixture(scope="module")
def first(recipe_file, secrets):
    with replica(recipe_file, secrets) as server:
        yield server


def test_another_address_needs_tls_and_a_real_token(recipe_file, secrets, tmp_path):
    assert "needs --tls-cert" in run("serve", recipe_file, "--host", "0.0.0.0").stderr
    assert "together" in run("serve", recipe_file, *locks(secrets)[:2]).stderr
    (tmp_path / "token").write_text("1234")
    assert "at least 16" in run("serve", recipe_file, *locks(secrets)[:2], "--token-file", tmp_path / "token").stderr
    assert "do not fit" in run("serve", recipe_file, *locks(secrets), "--tls-cert", secrets / "ca.crt").stderr


def test_behind_the_lock_only_the_token_gets_in_and_only_to_inference(first, secrets):
    for wrong in (None, TOKEN[:-1]):
        with pytest.raises(AccessError):
            Client(first.address, token=wrong, ca_file=secrets / "ca.crt").inspect(plate(50), "plate")
    with pytest.raises(UnavailableError):
        Client(first.address).inspect(plate(50), "plate")
    with pytest.raises(ImageError, match="empty"):
        Client(first.address, **access(secrets)).inspect(b"", "plate")
    triton = tritonclient.grpc.InferenceServerClient(first.address, ssl=True, root_certificates=secrets / "ca.crt")
    for call in (triton.get_system_shared_memory_status, partial(triton.load_model, "detect")):
        with pytest.raises(InferenceServerException, match="Only inference"):
            call(headers={"authorization": f"Bearer {TOKEN}"})


def test_behind_the_lock_no_other_port_inspects_and_no_command_line_holds_the_token(first):
    family = [psutil.Process(first.pid), *psutil.Process(first.pid).children(recursive=True)]
    ports = {each.laddr.port for process in family for each in process.net_connections() if each.status == "LISTEN"}
    assert ports == {first.ports[0], first.ports[2], first.monitor}
    assert not any(TOKEN in " ".join(process.cmdline()) for process in family)
    assert [fetch(first.monitor, path)[0] for path in ("/ready", "/metrics", "/v2/models/inspect")] == [200, 200, 404]


@pytest.mark.skipif(not NGINX, reason="nginx is not installed")
@pytest.mark.heavy
def test_two_replicas_share_the_load_and_one_may_stop(first, recipe_file, secrets, inspector, tmp_path):
    def answered(server):
        return int(re.search(r'flawscope_inspections_total.*"pass".* (\d+)', fetch(server.monitor, "/metrics")[1])[1])

    ports, expected = free_ports(1), inspector.inspect(plate(50)).score
    with replica(recipe_file, secrets) as second:
        changes = {"replica-1:8001": first.address, "replica-2:8001": second.address, "/tmp/": f"{tmp_path}/"}
        changes |= {"listen 9001": f"listen 127.0.0.1:{ports[0]}", "/secrets/": f"{secrets}/"}
        text = re.sub("|".join(changes), lambda found: changes[found[0]], (DEPLOY / "balancer.conf").read_text())
        (tmp_path / "nginx.conf").write_text(text)
        command = [NGINX, "-e", "stderr", "-c", tmp_path / "nginx.conf", "-g", "daemon off; master_process off;"]
        with (
            started(command, ports, **access(secrets)) as balancer,
            Client(balancer.address, **access(secrets)) as client,
            ThreadPoolExecutor(4) as pool,
        ):
            scores = list(pool.map(lambda _: client.inspect(plate(50), "plate").score, range(20)))
            assert min(answered(first), answered(second)) >= 4
            second.terminate()
            second.wait(30)
            scores += pool.map(lambda _: client.inspect(plate(50), "plate").score, range(8))
    assert scores == [pytest.approx(expected, abs=1e-3)] * 28
    (rule,) = yaml.safe_load((DEPLOY / "prometheus-adapter.yaml").read_text())["rules"]["custom"]
    metrics = fetch(first.monitor, "/metrics")[1]
    assert all(f'{name}{{model="outline"' in metrics for name in re.findall(r"nv_\w+", rule["metricsQuery"]))
    assert rule["name"]["as"] in (DEPLOY / "kubernetes" / "autoscaling.yaml").read_text()
