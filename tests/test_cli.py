import os

import psutil
import pytest
from helpers import BIN, eventually, fetch, free_ports, json_lines, plate, run, write
from PIL import Image
from stations import running

from flawscope import Recipe


def test_enroll_writes_the_recipe_that_python_makes(good_folder, recipe, tmp_path):
    done = run("enroll", good_folder, "--name", "plate", "--mm-per-px", 0.1, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert Recipe.load(tmp_path / "plate.recipe") == recipe


def test_enroll_does_not_overwrite_an_image(good_folder, tmp_path):
    image = write(tmp_path / "a.png", plate(0))
    before = image.read_bytes()
    done = run("enroll", good_folder, "--out", image)
    assert (done.returncode, image.read_bytes()) == (2, before)
    assert "is not a recipe" in done.stderr


@pytest.mark.parametrize("damaged", [False, True])
def test_enroll_keeps_a_recipe_whose_images_would_be_lost(recipe_file, good_folder, tmp_path, damaged):
    (out := tmp_path / "plate.recipe").write_bytes(before := recipe_file.read_bytes()[: -9 if damaged else None])
    done = run("enroll", *[good_folder] * damaged, "--name", "plate", cwd=tmp_path)
    assert (done.returncode, out.read_bytes()) == (2, before)
    assert ("damaged" if damaged else "holds 6 good images") in done.stderr


def test_the_exit_status_tells_passed_from_not_passed_from_error(recipe, recipe_file, tmp_path):
    write(tmp_path / "b.png", plate(50))
    assert run("inspect", recipe_file, tmp_path).returncode == 0
    write(tmp_path / "c[red].png", plate(51, spot=True))
    table = run("inspect", recipe_file, tmp_path)
    assert table.returncode == 1 and "c[red].png" in table.stdout and "reject" in table.stdout
    (tmp_path / "a.png").touch()
    done = run("inspect", recipe_file, tmp_path, "--json")
    lines = json_lines(done)
    assert (done.returncode, [line["verdict"] for line in lines]) == (2, ["error", "pass", "reject"])
    assert "a.png is empty" in lines[0]["error"]
    assert {(line["recipe"], line["revision"]) for line in lines} == {("plate", recipe.revision)}
    assert lines[2]["defects"][0]["area_mm2"] == pytest.approx(lines[2]["defects"][0]["area"] / 100)


def test_every_file_that_may_be_an_image_gets_a_line_and_the_rest_are_counted(recipe_file, tmp_path):
    for name, kind in (("a.j2k", None), ("b.tga", None), ("c", "PNG"), ("d.png.001", "PNG")):
        Image.fromarray(plate(50)).save(tmp_path / name, kind)
    (tmp_path / "shift.csv").write_text("part,time")
    done = run("inspect", recipe_file, tmp_path, "--json")
    assert [line["verdict"] for line in json_lines(done)] == ["pass", "error", "pass", "pass"]
    assert done.returncode == 2 and "Skipped 1 file" in done.stderr and "shift.csv" in done.stderr


@pytest.mark.heavy
def test_a_file_name_that_is_not_utf8_is_enrolled_inspected_and_reported(tmp_path):
    write(tmp_path / "parts" / os.fsdecode(b"gr\xf6\xdfe.png"), plate(0))
    assert run("enroll", "parts", "--name", "plate", cwd=tmp_path).returncode == 0
    done = run("inspect", "plate.recipe", "parts", "--out", "report", cwd=tmp_path)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["missing.recipe", "part.png"], "missing.recipe cannot be read"),
        (["part.png", "part.png"], "is not a recipe"),
        (["RECIPE", "empty"], "holds no image files"),
        (["RECIPE", "part.png", "--runtime", "tpu"], "Choose one of"),
        (["RECIPE", "part.png", "--out", "part.png"], "Not a directory"),
    ],
)
def test_a_mistake_exits_with_2_and_a_message(recipe_file, tmp_path, arguments, cause):
    write(tmp_path / "part.png", plate(50))
    (tmp_path / "empty").mkdir()
    done = run("inspect", *(recipe_file if each == "RECIPE" else each for each in arguments), cwd=tmp_path)
    assert done.returncode == 2 and cause in done.stderr and "Traceback" not in done.stderr


@pytest.mark.heavy
def test_the_demo_says_its_parts_are_generated_and_finds_their_flaws(tmp_path):
    done = run("demo", tmp_path)
    assert done.returncode == 0 and "generated" in done.stderr and str(tmp_path / "report/report.html") in done.stderr
    passed = {row.split()[0].rsplit("generated-")[-1][:4] for row in done.stdout.splitlines() if " pass " in row}
    assert passed == {"good"}


def test_doctor_names_the_runtime_and_fails_on_a_cache_that_cannot_be_written(inspector, tmp_path):
    done = run("doctor")
    assert done.returncode == 0 and f"will use {inspector.target}" in done.stdout
    (tmp_path / "file").touch()
    done = run("doctor", env=os.environ | {"FLAWSCOPE_CACHE": str(tmp_path / "file" / "cache")})
    assert done.returncode == 2 and "Set FLAWSCOPE_CACHE" in done.stdout


@pytest.mark.heavy
def test_doctor_tries_the_engines_and_a_server_and_writes_what_it_found(tmp_path):
    done = run("doctor", "--gpu", cwd=tmp_path)
    told = (tmp_path / "flawscope-doctor.txt").read_text("utf-8")
    assert done.returncode == 0 and done.stdout.startswith(told), done.stdout + done.stderr
    good, flawed = (line for line in told.splitlines() if "Median ms" in line)
    assert "dinov2_encoder" in good and "sam_encoder" not in good and "sam_encoder" in flawed
    assert "passed its self-test" in told


@pytest.mark.heavy
def test_the_cell_runs_until_it_is_stopped_and_leaves_nothing_running(tmp_path):
    def verdicts():
        return {x["verdict"] for x in json_lines(run("history", "--json", "--records", tmp_path / "records"))}

    (port,), log = free_ports(1), tmp_path / "log"
    with running(BIN / "flawscope", "cell", tmp_path, "--console-port", port, stderr=log.open("w")) as cell:
        eventually(lambda: "The cell is running" in log.read_text() or cell.poll(), 1200)
        assert f"http://127.0.0.1:{port}/welcome?token=" in log.read_text() and fetch(port, "/sign-in")[0] == 200
        eventually(lambda: verdicts() > {"pass"})
        family = psutil.Process(cell.pid).children(recursive=True)
        cell.terminate()
        assert cell.wait(30) == 0
    eventually(lambda: not any(each.is_running() and each.status() != psutil.STATUS_ZOMBIE for each in family))
    assert "error" not in verdicts()
