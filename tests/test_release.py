"""The README's commands and code, run outside the checkout on wheels that are built here."""

import os
import re
import shlex
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest
from helpers import fetch, free_ports, plate, port_options, started, write

ROOT = Path(__file__).parents[1]
LIBRARIES = Path(pytest.__file__).parents[1]
README = (ROOT / "README.md").read_text("utf-8")


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """The folder of programs of a venv that has the wheels, and borrows this one's libraries."""
    scratch = tmp_path_factory.mktemp("release")
    source, venv = scratch / "source", scratch / "venv"
    for name in ("flawscope", "export", "model_repository", "ensembles", "client"):
        shutil.copytree(ROOT / name, source / name, ignore=shutil.ignore_patterns("__pycache__", "*.egg-info", "build"))
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)
    pip = [sys.executable, "-m", "pip", "--quiet"]
    subprocess.run(
        [*pip, "wheel", "--no-deps", "--no-build-isolation", "-w", scratch, source, source / "client"], check=True
    )
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv], check=True)
    subprocess.run([*pip, "--python", venv, "install", "--no-deps", "--no-index", *scratch.glob("*.whl")], check=True)
    shutil.rmtree(source)
    (Path(sysconfig.get_path("purelib", vars={"base": venv})) / "libraries.pth").write_text(str(LIBRARIES))
    return venv / "bin"


def test_the_readme_works_from_the_wheels(installed, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", f"{installed}{os.pathsep}{os.environ['PATH']}")
    for serial in range(4):
        write(tmp_path / f"good/{serial}.png", plate(serial))
    for name in ("parts/a.png", "frame.png"):
        write(tmp_path / name, plate(50, spot=True))
    lines = re.findall(r"^flawscope.*", README, re.MULTILINE)
    enroll, inspect, serve, client = (shlex.split(line, comments=True) for line in lines)
    assert [subprocess.run(command).returncode for command in (enroll, inspect)] == [0, 1]
    assert (tmp_path / "report" / "report.html").exists()
    *ports, console = free_ports(4)
    with started([*serve, *port_options(ports), f"--console-port={console}"], ports) as server:
        assert [fetch(console, path)[0] for path in ("/sign-in", "/static/live.js")] == [200, 200]
        asked = subprocess.run([x.replace("localhost:8001", server.address) for x in client], stdout=subprocess.PIPE)
    assert b'"verdict": "reject"' in asked.stdout
    assert subprocess.run(["flawscope-station", "--help"], capture_output=True).returncode == 0
    assert list(installed.parent.glob("lib/*/site-packages/flawscope_station/*.NodeSet2.xml.gz"))
    (program,) = re.findall(r"```python\n(.*?)```", README, re.DOTALL)
    told = subprocess.check_output(["python", "-c", f"{program}\nprint(flawscope.__file__)"], text=True)
    assert told.startswith("reject") and str(installed.parent) in told


def test_every_link_between_the_pages_leads_somewhere():
    for page in (ROOT / "README.md", ROOT / "CHANGELOG.md", *ROOT.glob("docs/*.md")):
        for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
            target = page.parent / file if file else page
            assert target.exists(), (page.name, file)
            if anchor:
                headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
                assert anchor in [re.sub(r"[^\w -]", "", x).lower().replace(" ", "-") for x in headings], (
                    page.name,
                    anchor,
                )
