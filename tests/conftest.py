import os
from pathlib import Path

import pytest
import threadpoolctl
from helpers import plate, stud, write
from hypothesis import settings

import flawscope

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")

# A fresh clone exports for real, later runs are quick, and the user's own cache is left alone.
os.environ.setdefault("FLAWSCOPE_CACHE", str(Path(__file__).parents[1] / ".test_cache"))

# Each worker, with the servers that it starts, gets its own share of the cores. Shared ones are far slower.
if worker := os.environ.get("PYTEST_XDIST_WORKER"):
    cores, workers = sorted(os.sched_getaffinity(0)), int(os.environ["PYTEST_XDIST_WORKER_COUNT"])
    os.sched_setaffinity(0, cores[int(worker.removeprefix("gw")) :: workers] or cores)
    os.environ["OMP_NUM_THREADS"] = str(len(os.sched_getaffinity(0)))
    threadpoolctl.threadpool_limits(len(os.sched_getaffinity(0)))


def pytest_collection_modifyitems(items):
    """The two longest files start. One needs none of the default networks, which the other exports meanwhile."""
    items.sort(key=lambda item: item.path.name not in ("test_dcs.py", "test_export.py"))


@pytest.fixture(scope="session", autouse=True)
def _records_apart(tmp_path_factory):
    os.environ["FLAWSCOPE_RECORDS"] = str(tmp_path_factory.mktemp("records"))


@pytest.fixture(scope="session")
def good_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("good")
    for serial in range(6):
        write(folder / f"{serial}.png", plate(serial))
    return folder


@pytest.fixture(scope="session")
def recipe(good_folder):
    return flawscope.enroll([good_folder], name="plate", mm_per_px=0.1)


@pytest.fixture(scope="session")
def recipe_file(recipe, tmp_path_factory):
    path = tmp_path_factory.mktemp("recipe") / "plate.recipe"
    recipe.save(path)
    return path


@pytest.fixture(scope="session")
def stud_recipe():
    return flawscope.enroll(map(stud, range(6)), "stud", networks={"sam": "none"}, rotates=False, flips=False)


@pytest.fixture(scope="session")
def inspector(recipe):
    return flawscope.Inspector(recipe)


@pytest.fixture(scope="session")
def tiny_clip(tmp_path_factory):
    import tiny_networks

    return tiny_networks.clip(tmp_path_factory.mktemp("clip"))


@pytest.fixture(scope="session")
def tiny_upscaler(tmp_path_factory):
    import tiny_networks

    return tiny_networks.upscaler(tmp_path_factory.mktemp("upscaler"))
