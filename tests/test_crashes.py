"""The real commands, killed or out of disk while they write."""

import json
import resource
import shutil
import signal
import subprocess
import sys
import time

import pytest
from helpers import plate, run, write

import flawscope
from flawscope.export import parity, repository
from flawscope.runtimes.target import choose

# It dies when all is written, and nothing is renamed into place yet.
KILLED = """
import os, sys
from flawscope.cli import main
place = sys.argv.pop(1)
sys.addaudithook(lambda event, paths: event == "os.rename" and place in str(paths[1]) and os.kill(os.getpid(), 9))
main()
"""


def killed(place, *arguments, first=""):
    assert subprocess.run([sys.executable, "-c", first + KILLED, place, *arguments]).returncode == -signal.SIGKILL


def out_of_disk(*arguments):
    done = run(*arguments, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (2**17, 2**17)))
    assert done.returncode == 2 and "disk space" in done.stderr, done.stderr


@pytest.fixture
def stored(recipe_file, tmp_path):
    return shutil.copy(recipe_file, tmp_path / "plate.recipe")


def test_an_enrolment_that_is_cut_short_loses_nothing_and_can_be_repeated(stored, recipe, good_folder, tmp_path):
    # The name is new, so that the cache has no calibration for it.
    command = ("enroll", good_folder, "--name", f"plate {time.time_ns()}", "--zoom", "off", "--out", stored)
    killed("calibrations", *command)
    out_of_disk(*command)
    killed(stored.name, *command)
    out_of_disk(*command)
    assert flawscope.Recipe.load(stored) == recipe
    assert run(*command).returncode == 0
    inspector = flawscope.Inspector(stored)
    assert inspector.inspect(plate(50)).verdict == "pass" != inspector.inspect(plate(50, spot=True)).verdict


def test_a_lesson_that_is_cut_short_leaves_the_recipe_as_it_was(stored, recipe, tmp_path):
    command = ("teach", stored, "--good", write(tmp_path / "good.png", plate(60)))
    killed(stored.name, *command)
    out_of_disk(*command)
    assert flawscope.Recipe.load(stored) == recipe
    assert run(*command).returncode == 0 and len(flawscope.Recipe.load(stored).lessons) == 1


def test_an_export_that_is_killed_leaves_the_last_one_whole(recipe_file, tmp_path, monkeypatch):
    def contents():
        return {path: path.read_bytes() for path in out.rglob("*") if path.is_file()}

    out = tmp_path / "exported"
    monkeypatch.setattr(parity, "measure", lambda *_: [])  # tests/serving/test_export.py has the gate.
    repository.export("fast", {}, choose(), recipe_file.parent, out, None)
    before, ungated = contents(), "from flawscope.export import parity; parity.measure = lambda *_: []"
    killed(".partial-", "export", "--out", out, first=ungated)
    assert before and contents() == before


# Before every change to the file system, it prints what a crash would leave.
WATCHED = """
import hashlib, json, pathlib, sys
from flawscope.export import parity, repository
from flawscope.io import exchange
from flawscope.runtimes.target import choose
recipes, out = map(pathlib.Path, sys.argv[1:3])
parity.measure = lambda *_: []
if sys.argv[3] == "two renames":
    exchange._exchanged_at_once = lambda *_: False
def look():
    files = sorted((str(path), path.stat().st_size) for path in out.rglob("*") if path.is_file())
    print(json.dumps(files and hashlib.sha256(repr(files).encode()).hexdigest()))
look()
sys.addaudithook(lambda event, _: event in ("os.rename", "os.remove", "os.link", "os.mkdir") and look())
repository.export("fast", {}, choose(), recipes, out, None)
look()
"""


@pytest.mark.parametrize("exchange", ["at once", "two renames"])
def test_at_every_moment_of_its_replacement_an_export_is_the_old_one_or_the_new(recipe_file, tmp_path, exchange):
    out = tmp_path / "exported"
    for name in ("export.json", "current", "models/old/config.pbtxt", "manifests/old.json", "notes/mine.txt"):
        (out / name).parent.mkdir(parents=True, exist_ok=True)
        (out / name).write_text("old")
    inode, told = (
        out.stat().st_ino,
        subprocess.check_output([sys.executable, "-c", WATCHED, recipe_file.parent, out, exchange]),
    )
    old, *between, new = map(json.loads, told.splitlines())
    assert old != new and {each for each in between if each or exchange == "at once"} == {old, new}
    assert (out / "notes/mine.txt").read_text() == "old" and not (out / "models/old").exists()
    assert out.stat().st_ino == inode and not list(tmp_path.glob(".partial*"))
