import csv
import shutil
import sqlite3
import subprocess
import sys
import threading
from datetime import datetime
from pathlib import Path

import pytest
from helpers import json_lines, run
from PIL import Image

from flawscope import RecordsError
from flawscope.monitoring import archive, records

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


def test_passed_parts_keep_their_newest_and_their_highest_scores_and_cost_a_reject_nothing(tmp_path):
    log = records.Log(tmp_path, 100, 600)
    log.add("plate", "bad", REJECT, bytes(100), ".bin")
    for number in range(30):
        report = REJECT | {"verdict": "pass", "score": 0.79 if number == 2 else 0.5}
        assert log.add("plate", str(number), report, bytes([number]) * 100, ".bin") is None
    assert [line["part_id"] for line in everything(tmp_path) if line["image"]] == ["bad", "2", *map(str, range(25, 30))]
    assert records.kept_image(tmp_path, "2", "plate").read_bytes()[0] == 2 and len(list(tmp_path.glob("images/*"))) == 7
    for part_id, cause in (("3", "is not kept"), ("99", "has no part")):
        with pytest.raises(RecordsError, match=cause):
            records.kept_image(tmp_path, part_id, "plate")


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
from flawscope.monitoring import archive, records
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
    assert "Yield 50.0%" in done.stderr and Image.open(tmp_path / "chart.png").size == (1600, 720)
    with (tmp_path / "rows.csv").open(encoding="utf-8-sig") as file:
        assert [row["part_id"] for row in csv.DictReader(file)] == ["a", "'=b()", "c", ""]


@pytest.mark.parametrize(("option", "count"), [("--since=0001-01-01", 3), ("--since=9999-12-31T23:59", 0)])
def test_the_ends_of_the_calendar_are_times_like_any_other(tmp_path, option, count):
    done = run("history", "--records", shutil.copytree(STORED, tmp_path / "records"), option, "--json")
    assert (done.returncode, len(json_lines(done))) == (0, count)


def test_an_image_past_the_budget_is_told_of_unless_none_is_wanted(tmp_path):
    assert "--image-budget-gb" in records.Log(tmp_path, 5).add("plate", None, REJECT, bytes(6))
    assert records.Log(tmp_path, 0).add("plate", None, REJECT, bytes(6)) is None


def test_closing_puts_every_row_into_the_one_file_though_another_server_has_it_open(tmp_path):
    staying, leaving = records.Log(tmp_path / "line", 0), records.Log(tmp_path / "line", 0)
    staying.add("plate", "a", REJECT)
    leaving.close()
    shutil.copy(tmp_path / "line" / records.DATABASE, tmp_path)
    assert [line["part_id"] for line in everything(tmp_path)] == ["a"]


def with_images(*folders):
    lines = [line for folder in folders for line in everything(folder)]
    return [line | {"image": line["image"] and Path(line["image"]).read_bytes()} for line in lines]


def test_archiving_moves_old_records_with_their_images_and_history_reads_them(tmp_path):
    folder, out = shutil.copytree(STORED, tmp_path / "records"), tmp_path / "old"
    log, between = records.Log(folder, 1e9), datetime.now()
    log.add("plate", "new", REJECT, b"new", ".bin")
    before = with_images(folder)
    done = run("archive", "--records", folder, "--before", between, "--out", out)
    assert "Moved 3 records" in done.stderr and with_images(out) == before[:3] and with_images(folder) == before[3:]
    assert len(list(folder.glob("images/*"))) == 1
    for part_id in ("again", "and again"):  # Once the records are empty, their numbers start anew.
        archive.archive(folder, datetime.max, out)
        log.add("plate", part_id, REJECT, part_id.encode(), ".png")
    assert [line["image"] for line in with_images(out, folder)[3:]] == [b"new", b"again", b"and again"]
    with pytest.raises(RecordsError, match="itself"):
        archive.archive(folder, datetime.max, folder)


def test_an_archive_that_fails_loses_nothing_and_can_be_repeated(tmp_path):
    folder, out = shutil.copytree(STORED, tmp_path / "records"), tmp_path / "old"
    before, database = with_images(folder), sqlite3.connect(folder / records.DATABASE)
    out.mkdir()
    (out / "images").touch()
    with pytest.raises(RecordsError, match="cannot be moved"):
        archive.archive(folder, datetime.max, out)
    assert with_images(folder) == before
    (out / "images").unlink()
    database.execute("CREATE TRIGGER refuse BEFORE DELETE ON inspections BEGIN SELECT RAISE(FAIL, 'no'); END")
    with pytest.raises(RecordsError, match="cannot be moved"):
        archive.archive(folder, datetime.max, out)
    database.execute("DROP TRIGGER refuse")
    archive.archive(folder, datetime.max, out)
    assert (with_images(out), with_images(folder)) == (before, [])


def test_archiving_beside_a_writer_loses_no_row_and_gives_the_space_back(tmp_path):
    folder, out, report = tmp_path / "records", tmp_path / "old", REJECT | {"long": "x" * 9999}
    records.Log(folder, 0).close()

    def write():
        log = records.Log(folder, 1e9)
        for number in range(100):
            log.add("plate", str(number), report, bytes([number]))

    (writer := threading.Thread(target=write)).start()
    while writer.is_alive():
        archive.archive(folder, datetime.max, out)
    archive.archive(folder, datetime.max, out)
    assert [(int(line["part_id"]), line["image"][0]) for line in with_images(out)] == [(n, n) for n in range(100)]
    write()
    assert archive.archive(folder, datetime.max, out) == 100 and (folder / records.DATABASE).stat().st_size < 99_999
