"""Killing, overloading and starving the real server. benchmarks/endurance.py does the long runs."""

import resource
import shutil
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from importlib import metadata
from pathlib import Path

import psutil
import pytest
import tritonclient.grpc
from helpers import eventually, fetch, metric, pages, plate, serving, write

import flawscope_client
from flawscope.monitoring import records
from flawscope_client import Client

FLAWED = plate(50, spot=True)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("records")


@pytest.fixture(scope="module")
def server(recipe_file, folder):
    options = ("--max-queue", "4", "--records", folder, "--warn-free-gb", "1e9")
    with (folder / "log").open("w") as log, serving(recipe_file.parent, *options, stderr=log) as running:
        yield running


def outcome(client, image=FLAWED, **options):
    try:
        return client.inspect(image, "plate", **options).verdict
    except flawscope_client.ClientError as error:
        return type(error)


def backends(server, name=""):
    family = psutil.Process(server.pid).children(recursive=True)
    return [each for each in family if "stub" in each.name() + each.cmdline()[0] and name in each.cmdline()[1]]


def regions(server):
    return {Path(each.path) for stub in backends(server) for each in stub.memory_maps() if "/dev/shm/" in each.path}


def logged(folder):
    return {line["part_id"] for line in records.read(folder, records.Filter())}


def test_past_its_queue_it_refuses_and_then_goes_on(server):
    with Client(server.address, timeout=120) as client, ThreadPoolExecutor(40) as pool:
        outcomes = list(pool.map(lambda _: outcome(client), range(40)))
        assert set(outcomes) == {"reject", flawscope_client.BusyError} and outcomes.count("reject") < 30
        assert outcome(client) == "reject"


def test_an_abandoned_request_is_dropped_before_its_work(server):
    def encoded():
        models = tritonclient.grpc.InferenceServerClient(server.address).get_inference_statistics().model_stats
        return sum(each.inference_count for each in models if each.name.startswith("sam_encoder"))

    with Client(server.address, timeout=120) as client:
        before, _ = encoded(), outcome(client)
        each = encoded() - before
        assert [outcome(client, timeout=0.01) for _ in range(3)] == [flawscope_client.TimedOutError] * 3
        assert outcome(client) == "reject" and encoded() == before + 2 * each


def test_a_request_whose_caller_has_left_ends_between_its_pages(server, folder):
    triton = tritonclient.grpc.InferenceServerClient(server.address)

    def ended(model):
        (each,) = triton.get_inference_statistics(model).model_stats
        return each.inference_stats.success.count + each.inference_stats.fail.count

    time.sleep(0.5)  # Triton counts the request before this one just after it has answered.
    before = ended("inspect"), ended("zoom")
    with Client(server.address, timeout=1.5) as client:
        assert outcome(client, pages(250), part_id="left") == flawscope_client.TimedOutError
    eventually(lambda: ended("inspect") > before[0], 120)
    # Had it gone through all its pages, it would have reached the next step.
    assert ended("zoom") == before[1] and "left" not in logged(folder)


def test_a_disk_that_runs_low_is_told_of_by_log_and_metric(server, folder):
    for holds in ("records", "cache"):
        assert metric(server, "disk_low", holds=holds) == 1
    assert metric(server, "disk_free_bytes", holds="records") == pytest.approx(shutil.disk_usage(folder).free, rel=0.5)
    assert all(f"`flawscope {command}`" in (folder / "log").read_text() for command in ("archive", "prune"))


def test_an_image_that_cannot_be_kept_is_told_of_by_log_metric_and_record(server, folder):
    (folder / "images").rename(folder / "away")
    (folder / "images").touch()
    with Client(server.address) as client:
        assert outcome(client, part_id="unkept") == "reject"
        (folder / "images").unlink()
        assert outcome(client, part_id="kept") == "reject"
    unkept, kept = list(records.read(folder, records.Filter()))[-2:]
    assert "cannot be written" in unkept["image_lost"] and kept["image"] and "image_lost" not in kept
    assert metric(server, "images_lost_total") == 1 and "part 'unkept'" in (folder / "log").read_text()


@contextmanager
def full_disk(server):
    writers = backends(server, "/outline/")
    usual = writers[0].rlimit(resource.RLIMIT_FSIZE)
    try:
        for each in writers:
            each.rlimit(resource.RLIMIT_FSIZE, (0, usual[1]))
        yield
    finally:
        for each in writers:
            each.rlimit(resource.RLIMIT_FSIZE, usual)


def test_a_part_that_cannot_be_logged_gets_an_error_and_no_verdict(server, folder, tmp_path):
    with Client(server.address) as client:
        with full_disk(server):
            with pytest.raises(flawscope_client.ServerError, match="free disk space"):
                client.inspect(plate(50), "plate", part_id="refused")
            files = [write(tmp_path / "parts" / f"{number}.png", plate(50)) for number in range(2)]
            watching = flawscope_client.watch(client, files[0].parent, "plate", settle=0, journal=tmp_path / "journal")
            path, error = next(watching)
        assert (path, type(error)) == (files[0], flawscope_client.ServerError) and next(watching)[0] == files[1]
        assert outcome(client, plate(50), part_id="answered") == "pass"
    assert logged(folder) & {"refused", "answered"} == {"answered"}


def test_a_killed_backend_gives_errors_and_no_pass_and_comes_back_by_itself(server, folder, tmp_path):
    outcomes, done, old = [], threading.Event(), regions(server)

    def keep_asking():
        with Client(server.address) as client:
            while not done.wait(0.02):
                outcomes.append(outcome(client, part_id=f"asked {len(outcomes)}"))

    (asking := threading.Thread(target=keep_asking)).start()
    try:
        eventually(lambda: outcomes)
        backends(server, "/detect/")[0].kill()
        eventually(lambda: fetch(server.ports[1], "/v2/health/ready")[0] != 200, 10)
        eventually(lambda: outcomes[-1] != "reject")
        with Client(server.address) as client:  # A watched file waits it out.
            watching = flawscope_client.watch(
                client, write(tmp_path / "a/b.png", FLAWED).parent, "plate", journal=tmp_path / "j"
            )
            assert next(watching)[1].verdict == "reject"
        eventually(lambda: outcomes[-1] == "reject", 120)
    finally:
        done.set()
        asking.join()
    assert "pass" not in outcomes and old and not any(path.exists() for path in old)
    assert {f"asked {i}" for i, each in enumerate(outcomes) if each == "reject"} <= logged(folder)


def test_sigterm_answers_what_was_admitted_and_leaves_nothing(server, folder, tmp_path):
    family, shared = psutil.Process(server.pid).children(recursive=True), regions(server)
    triton = tritonclient.grpc.InferenceServerClient(server.address)

    def admitted():
        return triton.get_inference_statistics("admit").model_stats[0].inference_count

    with Client(server.address) as client, ThreadPoolExecutor(4) as pool:
        before = admitted()
        calls = [pool.submit(outcome, client) for _ in range(4)]
        eventually(lambda: admitted() == before + 4)
        server.terminate()
        assert [call.result() for call in calls] == ["reject"] * 4
    assert server.wait(10) == 0 and not any(path.exists() for path in shared)
    assert_gone(family)
    shutil.copy(folder / records.DATABASE, tmp_path)  # alone, and before any reader could complete it
    copied = list(records.read(tmp_path, records.Filter()))
    assert len(copied) == len(list(records.read(folder, records.Filter()))) >= 4
    assert {line["version"] for line in copied} == {metadata.version("flawscope")}


def assert_gone(family):
    eventually(lambda: all(not each.is_running() or each.status() == psutil.STATUS_ZOMBIE for each in family), 20)


def test_killing_the_command_leaves_no_process(recipe_file):
    with serving(recipe_file.parent) as server:
        family = psutil.Process(server.pid).children(recursive=True)
        server.kill()
        assert_gone(family)
