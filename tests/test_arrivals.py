"""A watched folder's queue and journal. tests/serving/test_server.py sends the files."""

import os
import threading

import pytest
from helpers import free_ports

from flawscope_client import Client, ImageError, watch
from flawscope_client.arrivals import Arrivals, stamp_of
from flawscope_client.journal import Journal


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "camera").mkdir()
    return tmp_path / "camera"


def started(folder):
    journal = Journal(folder.with_name("journal"), folder, resume=True)
    return journal, Arrivals(folder, journal, None)


def queued(arrivals):
    arrivals.look()
    return [each.path.name for each in arrivals.queue if not each.gone]


def test_a_file_keeps_its_place_while_it_grows_or_is_renamed(folder, caplog):
    _, arrivals = started(folder)
    for name in ("z.upload", "y.png", "notes.txt", "x.png"):
        (folder / name).touch()
        arrivals.look()
    (folder / "y.png").write_text("more")
    (folder / "z.upload").rename(folder / "z.png")
    assert queued(arrivals) == ["z.png", "y.png", "x.png"] and caplog.text.count("'notes.txt'") == 1


def test_a_done_file_is_known_after_a_restart_and_an_absent_share_until_it_is_written_again(folder, caplog):
    (path := folder / os.fsdecode(b"gr\xf6\xdfe.png")).touch()
    started(folder)[0].handing_over(path, stamp_of(path), "reject").__enter__()  # as if it had died there
    path.rename(away := folder.with_name("away"))
    _, arrivals = started(folder)
    assert queued(arrivals) == [] and "got the verdict reject" in caplog.text
    away.rename(path)
    assert queued(arrivals) == []
    path.write_text("another part")
    assert queued(arrivals) == [path.name]


def test_a_file_that_is_never_finished_or_is_taken_away_gets_an_error_in_its_place(folder):
    stop, errors = threading.Event(), []

    def grow():
        while not stop.wait(0.01):
            growing.write(b"\0")

    with (
        Client(f"127.0.0.1:{free_ports(1)[0]}") as client,
        (folder / "1.png").open("wb", buffering=0) as growing,
        (folder / "2.png").open("wb"),
    ):
        os.utime(folder / "2.png", (2e9, 2e9))
        (folder / "3.png").touch()
        os.utime(folder / "3.png", (2e9, 2e9))
        watching = watch(client, folder, "plate", settle=0.1, patience=0.2, journal=folder.with_name("journal"))
        threading.Thread(target=grow).start()
        try:
            errors += [next(watching), next(watching)]
            (folder / "3.png").unlink()
            errors.append(next(watching))
        finally:
            stop.set()
    assert [(path.name, type(error)) for path, error in errors] == [(f"{n}.png", ImageError) for n in (1, 2, 3)]
    assert "never stops changing" in str(errors[0][1]) and "open for writing" in str(errors[1][1])
