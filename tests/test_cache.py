import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import numpy as np
import pytest
from helpers import run

from flawscope.io import cache, disks
from flawscope.models.presets import PRESETS
from flawscope.runtimes import feature_cache
from flawscope.runtimes.target import Target


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("FLAWSCOPE_CACHE", str(tmp_path))


def test_an_entry_wanted_by_several_at_once_is_built_once():
    builds = []

    def build(folder):
        builds.append(folder)
        time.sleep(0.2)
        (folder / "file").write_text("whole")

    with ThreadPoolExecutor(3) as pool:
        seen = list(pool.map(lambda _: (cache.entry("shelf", "key", build) / "file").read_text(), range(3)))
    assert (seen, len(builds)) == (["whole"] * 3, 1)


def test_a_failed_build_leaves_nothing_for_the_next():
    def fail(folder):
        (folder / "half").touch()
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        cache.entry("shelf", "key", fail)
    assert [p.name for p in cache.entry("shelf", "key", lambda at: (at / "whole").touch()).iterdir()] == ["whole"]


def test_a_writer_left_over_from_an_earlier_build_cannot_reach_the_entry():
    begun = []

    def fail(folder):
        begun.append(folder)
        raise KeyboardInterrupt

    def build(folder):
        (folder / "file").write_text("whole")
        with suppress(FileNotFoundError):
            (begun[0] / "file").write_text("half")

    with pytest.raises(KeyboardInterrupt):
        cache.entry("shelf", "key", fail)
    assert (cache.entry("shelf", "key", build) / "file").read_text() == "whole"


def test_two_processes_finish_an_entry_that_a_killed_one_began(tmp_path):
    program = """
import sys, time
from flawscope.io import cache, disks
def build(folder):
    (folder / sys.argv[1]).touch()
    print("building", flush=True)
    time.sleep(float(sys.argv[2]))
print(*(path.name for path in cache.entry("shelf", "key", build).iterdir()))
"""

    def start(*arguments):
        return subprocess.Popen([sys.executable, "-c", program, *arguments], stdout=subprocess.PIPE, text=True)

    killed = start("half", "600")
    killed.stdout.readline()
    others = [start("whole", "0.3") for _ in range(2)]
    killed.kill()
    assert sorted(each.communicate()[0] for each in others) == ["building\nwhole\n", "whole\n"]


def test_a_digest_of_source_files_that_are_not_there_is_an_error():
    assert cache.code_digest("flawscope:errors.py") != cache.code_digest("flawscope:errors.py", "flawscope:result.py")
    with pytest.raises(LookupError, match=r"moved\.py"):
        cache.code_digest("flawscope:errors.py", "flawscope:moved.py")


def test_pruning_removes_only_entries_that_are_unused_and_can_be_built_again(tmp_path):
    def entry(kind, number):
        return cache.entry(kind, f"it-{cache.fingerprint(number)}", lambda at: (at / "file").write_bytes(bytes(10**6)))

    unused, used, graph = entry("calibrations", 1), entry("calibrations", 2), entry("graphs", 3)
    left, building = (cache.unfinished(graph.parent, key) for key in ("killed", "slow"))
    others = [tmp_path / "huggingface/hub", tmp_path / "photos/2027"]
    for folder in (left, building, *others):
        folder.mkdir(parents=True)
    for folder in (everything := {unused, used, graph, left, building, *others}):
        os.utime(folder, (time.time() - 31 * 86400,) * 2)
    entry("calibrations", 2)

    def removed_by(*options):
        with cache.lock(graph.parent, "slow"):
            assert run("prune", *options).returncode == 0
        return {folder for folder in everything if not folder.exists()}

    assert removed_by("--dry-run", "--engines") == removed_by("--unused-days", 32) == set()
    assert removed_by() == {unused, left}
    assert removed_by("--engines", "--unused-days", 0) == {unused, left, graph}


def test_a_disk_is_low_at_a_tenth_within_reason():
    assert [disks.low_mark(gigabytes * 10**9) / 1e9 for gigabytes in (8, 100, 4000)] == [2, 10, 20]


def test_an_image_is_encoded_once_for_each_engine_and_the_oldest_answers_make_room(tmp_path, monkeypatch):
    asked = []

    class Counting:
        def run(self, inputs, outputs):
            asked.append(int(inputs["pixels"].max()))
            return [np.full((1, 1000), asked[-1] / 3, np.float32)]

    def encode(values, precision="int8"):
        asked.clear()
        engine = feature_cache.caching(Target("openvino", precision))(PRESETS["fast"].encoder)
        (answers,) = engine.run({"pixels": np.array(values, np.uint8)[:, None]}, ["stages"])
        assert answers[:, 0].tolist() == (np.float32(values) / 3).tolist()
        time.sleep(0.02)
        return list(asked)

    monkeypatch.setattr(Target, "engine", lambda *_: Counting())
    monkeypatch.setattr(feature_cache, "KEPT_BYTES", 9000)  # two answers
    monkeypatch.setattr(disks, "space", lambda _: (10**11, 10**11))
    assert [encode([1, 2, 1]), encode([1]), encode([1], "fp32")] == [[1, 2], [], [1]]
    assert [encode([1]), encode([2]), encode([3, 4, 5, 5])] == [[], [2], [3, 4, 5, 5]]
    monkeypatch.setattr(disks, "space", lambda _: (10**10, 10**11))
    assert encode([6, 6]) == [6, 6]
    for entry in (tmp_path / "features").iterdir():
        os.utime(entry, (0, 0))
    assert run("prune").returncode == 0 and not list(tmp_path.rglob("*.npy"))
