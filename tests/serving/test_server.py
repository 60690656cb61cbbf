"""Against the real tritonserver."""

import asyncio
import itertools
import json
import os
import re
import shutil
import socket
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import fields, replace
from pathlib import Path

import cv2
import numpy as np
import psutil
import pytest
import tritonclient.grpc
from helpers import (
    BIN,
    assert_same,
    dimpled,
    eventually,
    free_ports,
    json_lines,
    metric,
    pages,
    plate,
    run,
    serving,
    write,
)
from PIL import Image
from tritonclient.utils import InferenceServerException

import flawscope
import flawscope_client
from flawscope.generated import specimen
from flawscope.io.images import encode_png
from flawscope.monitoring import records
from flawscope_client import AsyncClient, Client


def board(serial, flaws=0):
    """In colour, and long enough for several tiles."""
    return np.hstack([specimen(4, 5 * serial + i, flaws=flaws * (i == 3), size=256).image for i in range(5)])


@pytest.fixture(scope="module")
def recipes(recipe_file, tmp_path_factory):
    folder = tmp_path_factory.mktemp("recipes")
    shutil.copy(recipe_file, folder)
    flawscope.enroll([board(serial) for serial in range(4)], "board").save(folder / "Leiterplatte ü.recipe")
    zones = [flawscope.Zone(name="face", points=[(260, 60), (420, 60), (420, 230), (260, 230)], sensitivity=1.2)]
    flawscope.change(recipe_file, tray="2x1", zones=zones, threshold=0.9).recipe.save(folder / "tray.recipe")
    (folder / "broken.recipe").write_text("not a recipe")
    return folder


@pytest.fixture(scope="module")
def server(recipes):
    with serving(recipes) as running:
        yield running


@pytest.fixture(autouse=True)
def _journals_apart(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))


@pytest.fixture
def client(server):
    with Client(server.address) as connected:
        yield connected


def test_triton_and_the_embedded_runner_agree_for_several_recipes_at_once(client, recipes):
    jobs = [("plate", plate(50 + i, spot=i % 2 == 1)) for i in range(4)]
    jobs += [("plate", plate(50, spot=True).astype(np.uint16) * 256), ("plate", encode_png(plate(51, spot=True)))]
    jobs += [("Leiterplatte ü", board(9 + flaws, flaws)) for flaws in (0, 3)]
    jobs += [("tray", np.hstack([plate(50), plate(51, spot=True)]))]
    with ThreadPoolExecutor(4) as pool:
        served = list(pool.map(lambda job: client.inspect(job[1], recipe=job[0]), jobs))
    inspectors = {name: flawscope.Inspector(recipes / f"{name}.recipe") for name, _ in jobs}
    for result, (name, image) in zip(served, jobs, strict=True):
        assert_same(result, inspectors[name].inspect(image))
    assert {"pass", "reject"} <= {result.verdict for result in served}


def test_a_record_keeps_the_mask_reasons_and_zones_and_an_escape_is_taught_by_its_id(server, client, recipes, tmp_path):
    result = client.inspect(np.hstack([plate(50), plate(51, spot=True)]), "tray", part_id="T1")
    (line,) = json_lines(run("history", "--part-id", "T1", "--reason", "surface", "--json", "--masks", tmp_path))
    assert [zone["name"] for zone in line["zones"] if zone["verdict"] != "pass"] == ["A2", "A2/face"]
    np.testing.assert_array_equal(np.asarray(Image.open(line["mask"])), result.mask)
    assert metric(server, "reasons_total", recipe="tray", reason="surface") >= 1
    assert "in A2, A2/face" in run("history", "--part-id", "T1").stdout
    escape = dimpled(61)[0]
    assert client.inspect(escape, "plate", part_id="E1").verdict == "pass"
    done = run("teach", path := shutil.copy(recipes / "plate.recipe", tmp_path), "--defective-part", "E1")
    assert done.returncode == 0, done.stderr
    np.testing.assert_array_equal(flawscope.Recipe.load(path).lessons[0].pixels(), escape)


def test_every_page_is_inspected_through_triton_too(client, inspector, tmp_path):
    path = tmp_path / "pages.tif"
    Image.fromarray(plate(50)).save(path, save_all=True, append_images=[Image.fromarray(plate(51, spot=True))])
    result = client.inspect(path, "plate")
    assert_same(result, inspector.inspect(path))
    assert [page.verdict for page in result.pages] == ["pass", "reject"]


def test_the_client_has_the_fields_of_the_library():
    for name in ("Result", "Defect"):
        ours, theirs = ({each.name for each in fields(getattr(home, name))} for home in (flawscope, flawscope_client))
        assert ours == theirs - {"report"}


@pytest.mark.parametrize(
    ("image", "name", "kind", "cause"),
    [
        (b"", "plate", flawscope_client.ImageError, "^The image is empty"),
        (encode_png(plate(50))[:900], "plate", flawscope_client.ImageError, "truncated"),
        (plate(50)[:100], "plate", flawscope_client.ImageError, "enrolled on 480×360"),
        (plate(50).astype(np.int64), "plate", flawscope_client.ImageError, "int64"),
        (plate(50), "../plate", flawscope_client.UnknownRecipeError, "This server has: Leiterplatte ü, plate, tray"),
        (plate(50), "broken", flawscope_client.UnknownRecipeError, "is not a recipe"),
    ],
    ids=["empty", "truncated", "shape", "int64", "unknown", "broken"],
)
def test_a_bad_request_raises_a_typed_error_and_the_next_one_works(client, image, name, kind, cause):
    with pytest.raises(kind, match=cause):
        client.inspect(image, name)
    assert client.inspect(plate(50), "plate").verdict == "pass"


def test_the_asyncio_client_fails_only_the_bad_request(server):
    async def send():
        async with AsyncClient(server.address) as client:
            assert await client.is_ready()
            calls = [client.inspect(image, "plate") for image in (plate(50), b"junk", plate(50, spot=True))]
            return await asyncio.gather(*calls, return_exceptions=True)

    good, junk, bad = asyncio.run(send())
    assert (good.verdict, type(junk), bad.verdict) == ("pass", flawscope_client.ImageError, "reject")


def test_a_silent_server_times_out_and_an_absent_one_is_unavailable():
    with socket.create_server(("127.0.0.1", 0)) as silent, pytest.raises(flawscope_client.TimedOutError):
        Client(f"127.0.0.1:{silent.getsockname()[1]}", timeout=0.3).inspect(b"x", "plate")
    with pytest.raises(flawscope_client.UnavailableError):
        Client(f"127.0.0.1:{free_ports(1)[0]}").inspect(b"x", "plate")


def test_the_client_command_prints_what_inspect_prints(server, recipe_file, tmp_path):
    images = [write(tmp_path / f"{i}.png", plate(50, spot=bool(i))) for i in range(2)]
    (tmp_path / "notes.txt").touch()
    served = run(server.address, "plate", tmp_path, tmp_path / "gone.png", "--json", program="flawscope-client")
    assert "Skipped 1 file" in served.stderr
    *lines, missing = json_lines(served)
    embedded = json_lines(run("inspect", recipe_file, *images, "--json"))
    assert [(line.keys(), line["verdict"]) for line in lines] == [(line.keys(), line["verdict"]) for line in embedded]
    assert (missing["verdict"], served.returncode) == ("error", 2)
    assert [run(server.address, "plate", image, program="flawscope-client").returncode for image in images] == [0, 1]


def test_the_documented_tritonclient_program_works(server, tmp_path, monkeypatch, capsys):
    page = (Path(__file__).parents[2] / "docs" / "serving.md").read_text()
    (program,) = (block for block in re.findall(r"```python\n(.*?)```", page, re.S) if "tritonclient" in block)
    write(tmp_path / "frame.png", plate(50, spot=True))
    monkeypatch.chdir(tmp_path)
    exec(program.replace("localhost:8001", server.address).replace("bottle", "plate"), {})
    assert capsys.readouterr().out.startswith("reject")


def test_only_loopback_is_open_and_no_model_can_be_loaded(server):
    family = psutil.Process(server.pid).children(recursive=True)
    listening = {each.laddr for process in family for each in process.net_connections() if each.status == "LISTEN"}
    assert {(ip.removeprefix("::ffff:"), port) for ip, port in listening} == {("127.0.0.1", p) for p in server.ports}
    with pytest.raises(InferenceServerException, match="not allowed"):
        tritonclient.grpc.InferenceServerClient(server.address).load_model("detect")


def test_no_backend_loads_torch(server):
    family = psutil.Process(server.pid).children(recursive=True)
    assert len(family) > 3
    assert not [each.path for process in family for each in process.memory_maps() if "libtorch" in each.path]


def test_a_port_in_use_is_an_error_that_names_the_option(server, recipes):
    done = run("serve", recipes, "--grpc-port", server.ports[0])
    assert done.returncode == 2 and "--grpc-port" in done.stderr


def test_each_answer_has_a_record_and_its_image(client, server):
    sent = {
        "=good": encode_png(plate(50)),
        "<bad>": encode_png(plate(50, spot=True)),
        "dark": encode_png(plate(0) // 9),
    }
    results = [client.inspect(sent[name], "plate", part_id=name) for name in ("=good", "<bad>")]
    with pytest.raises(flawscope_client.ImageError, match="camera"):
        client.inspect(sent["dark"], "plate", part_id="dark")
    good, bad, dark = json_lines(run("history", "--recipe", "plate", "--json"))[-3:]
    for line, result in zip((good, bad), results, strict=True):
        assert line.items() >= result.summary().items()
    assert [(line["part_id"], line["verdict"]) for line in (good, dark)] == [("=good", "pass"), ("dark", "error")]
    assert [Path(line["image"]).read_bytes() for line in (good, bad, dark)] == [*sent.values()]


@pytest.mark.heavy
def test_metrics_count_verdicts_and_show_when_scores_drift(client, server):
    def counts():
        verdicts = [metric(server, "inspections_total", recipe="plate", verdict=each) for each in ("pass", "error")]
        return np.array([*verdicts, metric(server, "step_seconds_count", recipe="plate", step="detect")])

    before = counts()
    for serial in range(50):
        last = client.inspect(plate(50 + serial % 6), "plate")
    with pytest.raises(flawscope_client.ImageError):
        client.inspect(b"junk", "plate")
    assert (counts() - before).tolist() == [50, 1, 50] and metric(server, "drifting", recipe="plate") == 0
    assert metric(server, "score_sum", recipe="plate") > 40 * last.score
    for _ in range(27):
        client.inspect(plate(50, spot=True), "plate")
    assert metric(server, "drifting", recipe="plate") == 1 and metric(server, "score_drift", recipe="plate") > 1.3


def test_recipes_are_taken_up_as_they_change_and_a_broken_one_leaves_the_old_one(client, recipes, recipe):
    def revision():
        with suppress(flawscope_client.UnknownRecipeError):
            return client.inspect(plate(50), "later").revision

    recipe.save(recipes / "later.recipe")
    assert eventually(revision) == recipe.revision
    fewer = replace(recipe, references=recipe.references[:4])
    fewer.save(recipes / "later.recipe")
    eventually(lambda: revision() == fewer.revision, 600)
    (recipes / "later.recipe").write_bytes(b"PK")
    recipe.save(recipes / "sign.recipe")  # Once this is served, the server has seen the other too.
    eventually(
        lambda: json_lines(run(client.address, "sign", "/dev/null", "--json", program="flawscope-client"))[0][
            "error"
        ].startswith("The image")
    )
    assert revision() == fewer.revision
    for name in ("later", "sign"):
        (recipes / f"{name}.recipe").unlink()
    eventually(lambda: revision() is None)


def test_the_client_goes_past_an_absent_server_and_a_silent_one(server):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        addresses = [f"127.0.0.1:{free_ports(1)[0]}", f"127.0.0.1:{silent.getsockname()[1]}", server.address]
        with Client(",".join(addresses), timeout=6) as client:
            assert client.inspect(plate(50), "plate").verdict == "pass" and client.address == server.address
            with pytest.raises(flawscope_client.ImageError):
                client.inspect(b"junk", "plate")


def test_a_watched_file_is_sent_only_once_it_is_whole(client, tmp_path):
    whole, seen = encode_png(plate(50, spot=True)), []
    watching = flawscope_client.watch(client, tmp_path, "plate", settle=0.1, patience=4)
    (tmp_path / "remote.png").write_bytes(whole[:999])  # Its writer is not known here.
    (tmp_path / "cut.png").write_bytes(whole[:999])
    (tmp_path / "next.png.tmp").write_bytes(whole)
    with ThreadPoolExecutor(1) as pool, (tmp_path / "open.png").open("wb", buffering=0) as held:
        held.write(encode_png(plate(50)))  # It decodes, but is not what the camera will leave there.
        done = pool.submit(lambda: seen.extend(itertools.islice(watching, 3)))
        time.sleep(1.5)
        (tmp_path / "remote.png").write_bytes(whole)
        held.seek(0)
        held.truncate(held.write(whole))
        held.close()
        done.result(60)
    told = {path.name: getattr(outcome, "verdict", type(outcome)) for path, outcome in seen}
    assert told == {"remote.png": "reject", "open.png": "reject", "cut.png": flawscope_client.ImageError}


def watched(client, folder, count, **options):
    """Each outcome's file and verdict. The thread lets a watcher that is stuck fail the test."""
    watching, seen = flawscope_client.watch(client, folder, "plate", settle=0.1, **options), []
    threading.Thread(target=lambda: seen.extend(itertools.islice(watching, count)), daemon=True).start()
    eventually(lambda: len(seen) == count)
    return [(str(path.relative_to(folder)), getattr(outcome, "verdict", type(outcome))) for path, outcome in seen]


def test_a_watched_file_that_times_out_gets_one_error_and_blocks_no_other(server, tmp_path):
    (tmp_path / "1.tif").write_bytes(pages(250))
    write(tmp_path / "2.png", plate(50))
    with Client(server.address, timeout=1.5) as impatient:
        assert watched(impatient, tmp_path, 2) == [("1.tif", flawscope_client.TimedOutError), ("2.png", "pass")]


def test_watched_files_get_their_results_in_order(client, tmp_path):
    whole, error = encode_png(plate(50)), flawscope_client.ImageError
    for name, data in {"8.png": encode_png(0 * plate(0)), "9.png": whole[:999], "10": whole}.items():
        (tmp_path / name).write_bytes(data)
        os.utime(tmp_path / name, (1e9, 1e9))
    assert watched(client, tmp_path, 3, patience=1) == [("8.png", error), ("9.png", error), ("10", "pass")]
    # A black frame is whole, and nothing waits for more of it.
    assert watched(client, tmp_path, 1, patience=600, resume=False) == [("8.png", error)]


def test_a_restarted_watcher_counts_no_part_twice_and_moves_those_that_are_done(client, server, tmp_path):
    write(tmp_path / "first of all.png", plate(50))
    assert watched(client, tmp_path, 1) == [("first of all.png", "pass")]
    write(tmp_path / "tray/second.png", plate(50, spot=True))
    command = [BIN / "flawscope-client", server.address, "plate", "--watch", tmp_path, "--move-to", tmp_path / "done"]
    with subprocess.Popen([*command, "--json"], stdout=subprocess.PIPE) as watcher:
        try:
            lines = [json.loads(watcher.stdout.readline())]
            write(tmp_path / "tray/second.png", plate(51, spot=True))
            lines.append(json.loads(watcher.stdout.readline()))
        finally:
            watcher.kill()
    kept = [tmp_path / "done/pass/first of all.png", *(Path(line["image"]) for line in lines)]
    assert kept[1] == tmp_path / "done/reject/tray/second.png" and sorted(tmp_path.rglob("*.png")) == sorted(kept)
    assert len(list(records.read(records.usual_folder(), records.Filter(part_id="first of all")))) == 1


def test_no_huge_frame_can_hold_a_step_or_an_engine_to_itself(server):
    """benchmarks/endurance.py measures the delay."""
    triton = tritonclient.grpc.InferenceServerClient(server.address)
    for step in ("detect", "zoom", "bppc", "outline"):
        assert triton.get_model_config(step).config.instance_group[0].count > 1

    # Each instance of `detect` has an encoder of its own, so no features travel.
    assert not [each for each in triton.get_inference_statistics().model_stats if "dinov2" in each.name]


def test_every_frame_of_a_video_is_inspected(server, tmp_path):
    video = cv2.VideoWriter(str(tmp_path / "line.avi"), cv2.VideoWriter.fourcc(*"FFV1"), 10, (480, 360), False)
    for number in range(4):
        video.write(plate(50, spot=number == 2))
    video.release()
    done = run(server.address, "plate", "--stream", tmp_path / "line.avi", "--json", program="flawscope-client")
    assert [line["verdict"] for line in json_lines(done)] == ["pass", "pass", "reject", "pass"]
    (tmp_path / "cut.avi").write_bytes((whole := (tmp_path / "line.avi").read_bytes())[: int(0.94 * len(whole))])
    done = run(server.address, "plate", "--stream", tmp_path / "cut.avi", program="flawscope-client")
    assert done.returncode == 2 and "after 3 frames, as it is cut short" in done.stderr
    assert run(server.address, "plate", "--stream", tmp_path / "gone.avi", program="flawscope-client").returncode == 2
