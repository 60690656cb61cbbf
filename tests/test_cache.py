import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

from flawscope.io import cache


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
from flawscope.io import cache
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
