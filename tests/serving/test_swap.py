"""Changing precision under load, on the real Triton."""

import itertools
import shutil
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import pytest
from helpers import BIN, eventually, free_ports, plate, port_options, run, serving

import flawscope
from flawscope.calibration import fit
from flawscope.inference import pipeline
from flawscope.runtimes.target import choose
from flawscope.serving import known_frames
from flawscope.serving.swaps import KeptSwap
from flawscope_client import Client, UnavailableError

PRECISIONS = ("fp32", "fp16", "int8")
IMAGES = [plate(50), plate(51, spot=True)]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("recipes")
    flawscope.enroll(map(plate, range(4)), "plate", networks={"sam": "none"}).save(folder / "plate.recipe")
    return folder


@pytest.fixture(scope="module")
def server(folder):
    with serving(folder, "--precision", "int8") as running:
        yield running


def swap(server, precision):
    return run("swap", precision, "--grpc-port", server.ports[0])


@pytest.mark.heavy
def test_ten_swaps_under_four_clients_lose_nothing_and_mix_nothing(server, folder):
    inspectors = {each: flawscope.Inspector(folder / "plate.recipe", precision=each) for each in PRECISIONS}
    expected = {(name, i): each.inspect(x).score for name, each in inspectors.items() for i, x in enumerate(IMAGES)}
    # Another precision's bank or engine would move a score by far more than the tolerance below.
    assert all(
        abs(expected[a, i] - expected[b, i]) > 1e-5 for a, b in itertools.combinations(PRECISIONS, 2) for i in (0, 1)
    )
    done = threading.Event()

    def keep_asking(first):
        answers = []
        with Client(server.address, timeout=120) as client:
            while not done.is_set():
                i = (first + len(answers)) % 2
                result = client.inspect(IMAGES[i], "plate")
                answers.append((result.precision, i, result.score))
        return answers

    with ThreadPoolExecutor(4) as pool, Client(server.address, timeout=120) as client:
        clients = [pool.submit(keep_asking, first) for first in range(4)]
        try:
            for precision in itertools.islice(itertools.cycle(PRECISIONS), 10):
                told = swap(server, precision)
                assert told.returncode == 0, told.stderr
                assert client.inspect(IMAGES[0], "plate").precision == precision
        finally:
            done.set()
        answers = [answer for each in clients for answer in each.result()]
    assert {precision for precision, _, _ in answers} == set(PRECISIONS) and len(answers) > 40
    for precision, i, score in answers:
        assert score == pytest.approx(expected[precision, i], abs=2e-6)


def test_a_failed_swap_changes_nothing(server, folder, tmp_path):
    with Client(server.address) as client:
        before = client.inspect(IMAGES[1], "plate")
        told = swap(server, "int4")
        assert told.returncode == 2 and "Nothing was changed" in told.stderr and "int8" in told.stderr
        shutil.copy(folder / "plate.recipe", folder / "other.recipe")
        (folder / "plate.recipe").write_text("damaged")
        told = swap(server, "fp16")
        (folder / "other.recipe").replace(folder / "plate.recipe")
        assert told.returncode == 2 and '"plate" would be lost' in told.stderr
        after = client.inspect(IMAGES[1], "plate")
    assert (after.precision, after.score) == (before.precision, before.score)


def test_a_server_whose_answers_are_not_the_calibrated_ones_never_goes_live(tmp_path):
    recipe = flawscope.enroll(map(plate, range(4)), f"plate {time.time_ns()}", networks={"sam": "none"})
    recipe.save(tmp_path / "plate.recipe")
    calibration = fit.place_of(recipe, choose())
    known = known_frames.expected(calibration)
    assert [known_frames.fault(known[0], i, known) for i in (0, 1)] == [None, "a frame got another frame's map"]
    higher = replace(known[0], scores={"surface": 1.2 * known[0].scores["surface"]})
    (known_frames.place_of(calibration) / "0").write_bytes(higher.to_bytes())
    ports, verdicts = free_ports(3), []
    command = [BIN / "flawscope", "serve", tmp_path, *port_options(ports)]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        while server.poll() is None:
            with suppress(UnavailableError), Client(f"127.0.0.1:{ports[0]}", timeout=60) as client:
                verdicts.append(client.is_ready() or client.inspect(IMAGES[0], "plate").verdict)
            if verdicts:
                server.terminate()
            time.sleep(0.2)
        assert not verdicts and server.returncode == 2 and "fails its self-test" in server.stderr.read()


def test_no_camera_and_no_limit_of_exposure_refuses_the_known_frames(inspector):
    metadata = inspector.calibration.metadata
    changes = {
        "camera": replace(metadata.camera, black=20, white=40, narrow=True, floats=True),
        "conclusions": replace(metadata.conclusions, exposure=replace(metadata.conclusions.exposure, detail=99)),
        "thresholds": replace(metadata.thresholds, review=10**6),  # A frame that fails is never called blurred.
    }
    strict = replace(inspector.calibration, metadata=metadata.model_copy(update=changes))
    frame = known_frames.frames(strict.metadata)[0]
    with pytest.raises(flawscope.ImageError):
        pipeline.scored([frame], "it", strict, inspector.engines)
    (found,) = pipeline.scored([frame], "it", known_frames.accepting(strict), inspector.engines)
    assert found.scores["surface"] > 1


def test_with_no_such_server_it_says_so():
    told = run("swap", "int8", "--grpc-port", 1)
    assert told.returncode == 2 and "runs no `flawscope serve` on port 1" in told.stderr


def test_a_restart_keeps_the_swapped_precision_unless_one_is_given(server, folder):
    eventually(lambda: swap(server, "fp16").returncode == 0)  # once it has seen the recipes as they are now
    server.terminate()
    server.wait(30)
    with serving(folder) as again, Client(again.address) as client:
        assert client.inspect(IMAGES[0], "plate").precision == "fp16"
    assert "has no 'int4'" in run("serve", folder, "--precision", "int4", *port_options(again.ports)).stderr


def test_servers_that_share_their_records_keep_their_own_precisions(tmp_path):
    first, second, other = (KeptSwap(tmp_path, Path(name), port) for name, port in (("a", 1), ("a", 2), ("b", 1)))
    second.keep(None)
    first.keep("fp32")
    assert [each.precision() for each in (first, second, other)] == ["fp32", None, None]
    first.file.write_text("{")
    with pytest.raises(flawscope.ServerError, match="Give --precision"):
        first.precision()
    first.keep(None)
    assert first.precision() is None
