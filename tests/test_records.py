import csv
import shutil
import sqlite3
import subprocess
import sys
from datetime import datetime
from pathlib import Path

import pytest
from helpers import json_lines, run
from PIL import Image

from flawscope import RecordsError
from flawscope.monitoring import records

STORED = Path(__file__).parent / "stored" / "records-1"
REJECT = {"verdict": "reject", "score": 1.5, "defects": []}


def everything(folder, **wanted):
    return list(records.read(folder, records.Filter(**wanted)))


def test_the_oldest_images_go_at_the_budget_and_no_row_does(tmp_path):
    log = records.Log(tmp_path, 250)
    for number, size in enumerate([100] * 5 + [999]):
        log.add("plate", str(number), REJECT, bytes([number]) * size, ".bin")
    kept = [line["image"] and Path(line["image"]).read_bytes()[0] for line in everything(tmp_path)]
    assert kept == [None, None, None, 3, 4, None] and len(list(tmp_path.glob("images/*"))) == 2


def test_filters_take_text_as_text(tmp_path):
    log = records.Log(tmp_path, 0)
    log.add("a", "' OR 1 --", REJECT)
    between = datetime.now()
    log.add("b", None, REJECT | {"verdict": "review"})
    filters = [{"part_id": "' OR 1 --"}, {"until": between}, {"since": between}, {"verdicts": ["pass", "review"]}]
    assert [[line["recipe"] for line in everything(tmp_path, **each)] for each in filters] == [
        ["a"],
        ["a"],
        ["b"],
        ["b"],
    ]


@pytest.mark.parametrize("end", ["kill", "full"])
def test_two_writers_that_are_killed_or_fill_the_disk_lose_no_acknowledged_row(tmp_path, end):
    program = f"""
import itertools, pathlib, resource, sys
from flawscope.monitoring import records
log = records.Log(pathlib.Path(sys.argv[1]), 3000)
if sys.argv[3] == "full":
    resource.setrlimit(resource.RLIMIT_FSIZE, (2**21, 2**21))
for number in itertools.count():
    log.add("plate", sys.argv[2] + str(number), {REJECT}, bytes(1000))
    print(sys.argv[2] + str(number), flush=True)
"""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    writers = [subprocess.Popen([sys.executable, "-c", program, tmp_path, name, end], **pipes) for name in "ab"]
    told = []
    for writer in writers:
        if end == "kill":
            told += [writer.stdout.readline().strip() for _ in range(20)]
            writer.kill()
        told += writer.stdout.read().split()
        assert end == "kill" or "free disk space" in writer.stderr.read()
    assert told and set(told) <= {line["part_id"] for line in everything(tmp_path)}
    assert sqlite3.connect(tmp_path / records.DATABASE).execute("PRAGMA integrity_check").fetchone() == ("ok",)
    assert sum(path.stat().st_size for path in tmp_path.glob("images/*")) <= 5000


def test_a_newer_format_or_another_file_is_an_error(tmp_path):
    sqlite3.connect(tmp_path / records.DATABASE).execute("PRAGMA user_version = 99")
    with pytest.raises(RecordsError, match="Upgrade"):
        records.Log(tmp_path, 0)
    (tmp_path / records.DATABASE).write_text("no database" * 99)
    assert run("history", "--records", tmp_path).returncode == 2


def test_stored_records_of_format_1_open_export_and_take_more(tmp_path):
    folder = shutil.copytree(STORED, tmp_path / "records")
    lines = json_lines(run("history", "--records", folder, "--json"))
    assert [(line["part_id"], line["verdict"]) for line in lines] == [("a", "pass"), ("=b()", "reject"), ("c", "error")]
    assert Image.open(lines[1]["image"]).size == (lines[1]["width"], lines[1]["height"]) and lines[1]["defects"]
    records.Log(folder, 0).add("$\\nonsense$", None, lines[0])
    done = run("history", "--records", folder, "--csv", tmp_path / "rows.csv", "--chart", tmp_path / "chart.png")
    assert "Yield 50.0%" in done.stderr and Image.open(tmp_path / "chart.png").size == (1100, 720)
    with (tmp_path / "rows.csv").open(encoding="utf-8-sig") as file:
        assert [row["part_id"] for row in csv.DictReader(file)] == ["a", "'=b()", "c", ""]
