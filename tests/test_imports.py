"""Imports go one way."""

import ast
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
TORCH = ("torch", "transformers", "flawscope.learning", "flawscope.export")
TRITON = ("tritonclient", "triton_python_backend_utils", "grpc", "flawscope.serving")
RUNTIMES = ("openvino", "onnxruntime", "tensorrt", "polygraphy", "flawscope.runtimes")


def imports(pattern):
    paths = list(ROOT.glob(pattern))
    assert paths
    for node in (node for path in paths for node in ast.walk(ast.parse(path.read_bytes()))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def among(names, packages):
    return {name for name in names if any(f"{name}.".startswith(f"{package}.") for package in packages)}


@pytest.mark.parametrize(
    ("pattern", "forbidden"),
    [
        ("flawscope/stages/*.py", (*TORCH, *TRITON, *RUNTIMES)),
        ("flawscope/generated/*.py", (*TORCH, *TRITON, *RUNTIMES)),
        *(
            (f"flawscope/{package}/*.py", ("flawscope.learning", "flawscope.export", *TRITON, "flawscope.cli"))
            for package in (".", "inference", "calibration", "recipes", "models", "io")
        ),
        (
            "flawscope/runtimes/*.py",
            ("flawscope.learning", "flawscope.serving", "flawscope.inference", "flawscope.cli"),
        ),
        ("flawscope/serving/*.py", (*TORCH, "flawscope.cli")),
        ("model_repository/*/1/model.py", (*TORCH, "flawscope.cli")),
        ("client/flawscope_*/**/*.py", ("flawscope", "torch")),
        ("client/flawscope_station/handshake.py", ("pymodbus", "asyncua", "asyncio", "time", "socket")),
    ],
)
def test_a_package_does_not_import_what_lies_above_it(pattern, forbidden):
    assert not among(imports(pattern), forbidden)


def test_stages_know_nothing_of_the_library_but_its_plain_types():
    own = among(imports("flawscope/stages/*.py"), ["flawscope"])
    assert own == among(own, [f"flawscope.{name}" for name in ("stages", "arrays", "common", "errors", "result")])


def test_what_both_wheels_ship_needs_only_the_standard_library():
    assert {name.split(".")[0] for name in imports("client/flawscope_client/common/*.py")} <= sys.stdlib_module_names
