"""The tritonserver of NVIDIA's container or of its nvidia-pytriton wheel, and what that needs in order to run."""

import importlib.util
import os
import sys
import sysconfig
from pathlib import Path

import numpy as np

from flawscope.errors import ServerError
from flawscope.io import cache

CONTAINER = Path("/opt/tritonserver")  # in NVIDIA's image, which has the native backends too
_REMEDY = 'Run `pip install ".[serve]"` in Flawscope\'s folder, on Linux with Python 3.11 or 3.12.'


def require_client() -> None:
    if importlib.util.find_spec("tritonclient") is None:
        raise ServerError(f"This needs tritonclient, which is not installed. {_REMEDY}")


def find_triton() -> Path:
    """The server's folder."""
    require_client()
    if int(np.__version__.split(".")[0]) >= 2:
        raise ServerError(f"This Triton corrupts tensors under NumPy {np.__version__}, and needs NumPy 1. {_REMEDY}")
    if (CONTAINER / "bin" / "tritonserver").exists():
        return CONTAINER
    package = importlib.util.find_spec("pytriton")
    if package is None or package.origin is None:
        raise ServerError(f"Serving needs NVIDIA Triton, which is not installed. {_REMEDY}")
    return Path(package.origin).parent / "tritonserver"


def link_backends(triton: Path, folder: Path) -> Path:
    """A backend directory with the Python backend, and the stub for this Python."""
    if triton == CONTAINER:
        return triton / "backends"
    backend = folder / "backends" / "python"
    backend.mkdir(parents=True)
    stub = triton / "python_backend_stubs" / sysconfig.get_python_version() / "triton_python_backend_stub"
    shipped = triton / "backends" / "python"
    for file in (stub, shipped / "libtriton_python.so", shipped / "triton_python_backend_utils.py"):
        (backend / file.name).symlink_to(file)
    return backend.parent


def environment(triton: Path) -> dict[str, str]:
    def before(name: str, *folders: object) -> str:
        return os.pathsep.join([*map(str, folders), *filter(None, [os.environ.get(name)])])

    libraries = triton.parents[1] / "nvidia_pytriton.libs"
    return os.environ | {
        "PATH": before("PATH", Path(sys.executable).parent),  # how the stub finds this environment's packages
        "LD_LIBRARY_PATH": before("LD_LIBRARY_PATH", libraries, sysconfig.get_config_var("LIBDIR")),
        "FLAWSCOPE_CACHE": str(cache.root()),
        # The engines need the cores. A step's own threads would spin beside them.
        "OPENBLAS_NUM_THREADS": "1",
        "OPENCV_FOR_THREADS_NUM": "1",
        # Otherwise every large tensor is mapped and unmapped anew, which costs more than copying it.
        "MALLOC_MMAP_THRESHOLD_": str(32 * 2**20),
        "MALLOC_TRIM_THRESHOLD_": str(256 * 2**20),
    }
