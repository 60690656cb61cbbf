"""The station against the real server and other makers' clients, on loopback."""

import asyncio
import getpass
import json
import queue
import re
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from unittest.mock import Mock

import pytest
import trustme
from helpers import eventually, free_ports, json_lines, metric, npm_package, peer, run, serving, stud, write
from stations import Mbpoll, listens, running, settings_file, station

from flawscope_station import settings
from flawscope_station.cameras import Keeper
from flawscope_station.cameras.genicam import Triggered
from flawscope_station.state import State
from flawscope_station.station import Station, connect

REPLAY = 'kind = "replay"\npath = "frames"'
ONLINE, READY, ACKNOWLEDGED, VALID, PASS, ERROR, MISSED, _, ACQUIRED, MASTER, LOCKED = (1 << bit for bit in range(11))
BENCHMARKS = Path(__file__).parents[2] / "benchmarks"


@pytest.fixture(scope="module")
def server(stud_recipe, tmp_path_factory):
    stud_recipe.save((folder := tmp_path_factory.mktemp("recipes")) / "stud.recipe")
    with serving(folder, "--records", folder / "records") as process:
        process.history = lambda *options: run("history", "--records", folder / "records", *options)
        yield process


def parts(folder, pattern):
    """One frame for each letter: g is good, and b is bad."""
    for number, letter in enumerate(pattern):
        write(folder / "frames" / f"{number:02}.png", stud(number % 6, bad=letter == "b"))


@contextmanager
def under_mbpoll(folder, address, more="", top=""):
    (port,) = free_ports(1)
    with station(settings_file(folder, address, REPLAY, f"[modbus]\nport = {port}\n{more}", top)) as process:
        yield process, Mbpoll(port)


def test_a_full_cycle_from_mbpoll_and_a_trigger_while_busy_is_missed(server, tmp_path):
    parts(tmp_path, "gbg")
    with under_mbpoll(tmp_path, server.address) as (process, plc):
        assert plc.read()[:3] == [ONLINE, 0, 0]
        plc.write(16, 0x4131, 0x3700)
        plc.trigger()
        held = plc.until(3)
        assert held[:3] == [ONLINE | VALID | PASS | ACQUIRED, 1, 1] and held[16:18] == [0x4131, 0x3700]
        plc.write(0, 3, 1, 77)
        busy = plc.read()
        assert busy[:3] == [held[0] | MISSED, 1, 1] and busy[9:11] == [1, 77]
        assert plc.acknowledge()[:2] == [ONLINE | READY | MISSED, 0]
        plc.write(16, 0)
        bad = plc.cycle()
        assert bad[:3] == [ONLINE | VALID | ACQUIRED, 3, 2] and bad[6] > 1000 and bad[7] & 1 and bad[8] >= 1
        assert eventually(lambda: plc.read()[3] != held[3])
        unknown, no_frame = plc.cycle(recipe=9), plc.cycle()
        assert [(x[0] & (PASS | ERROR), x[1], x[4]) for x in (unknown, no_frame)] == [(ERROR, 4, 4), (ERROR, 4, 2)]
        plc.write(0, 9)
        assert not plc.read()[0] & (ERROR | ONLINE)
        eventually(lambda: metric(server, "station_alarm", station="station", alarm="camera"))
        process.terminate()
        assert process.wait(10) == 0
        assert [x["part_id"] for x in process.results()] == ["A17", "station-2", "station-3", "station-4"]
    (record,) = json_lines(server.history("--part-id", "A17", "--json"))
    assert (record["verdict"], int(1000 * record["score"])) == ("pass", held[6])


def test_with_no_server_or_a_silent_one_the_result_is_an_error_in_time(tmp_path):
    parts(tmp_path, "gg")
    (port,) = free_ports(1)
    with under_mbpoll(tmp_path, f"127.0.0.1:{port}", top="deadline = 1") as (_, plc):
        absent = plc.cycle()
        assert (absent[0] & (ONLINE | PASS | ERROR), absent[1], absent[4]) == (ERROR, 4, 1)
        with socket.create_server(("127.0.0.1", port)):
            time.sleep(1.5)
            assert plc.cycle()[1] == 4


def test_a_killed_or_hung_station_leaves_no_pass_behind(server, tmp_path):
    parts(tmp_path, "gg")
    with under_mbpoll(tmp_path, server.address) as (process, plc):
        plc.trigger()
        assert plc.until(3)[1] == 1
        process.send_signal(signal.SIGSTOP)
        assert plc.read() == []
        with pytest.raises(subprocess.CalledProcessError):
            plc.write(0, 3)  # It waits in the socket.
        time.sleep(1.5)
        process.send_signal(signal.SIGCONT)
        woken = plc.until(3)
        assert (woken[0] & (PASS | ACKNOWLEDGED), woken[1], woken[2]) == (0, 4, 1)
        plc.acknowledge()
        plc.trigger()
        assert plc.until(3)[1:3] == [1, 2]
        process.kill()
        process.wait()
        assert plc.read() == []
    with under_mbpoll(tmp_path, server.address) as (_, plc):
        assert plc.read()[:3] == [ONLINE, 0, 2]


def test_masters_stay_out_of_the_yield_and_a_bad_one_that_passes_locks_the_station(server, tmp_path):
    parts(tmp_path, "gbg")
    before = metric(server, "inspections_total")
    with under_mbpoll(tmp_path, server.address, top='name = "m"') as (_, plc):
        checks = [plc.cycle(more_bits=bits) for bits in (16, 32, 32)]
        assert [(x[0] & (MASTER | LOCKED | ERROR), x[1]) for x in checks] == [
            (MASTER, 1),
            (MASTER, 3),
            (MASTER | LOCKED | ERROR, 4),
        ]
    with under_mbpoll(tmp_path, server.address, top='name = "m"') as (_, plc):
        plc.write(0, 11)
        assert plc.read()[0] == LOCKED | MISSED
        plc.write(0, 1)
        assert run("--unlock", tmp_path / "station.toml", program="flawscope-station").returncode == 0
        assert plc.until(0)[0] == ONLINE | READY
    assert metric(server, "inspections_total") == before and metric(server, "master_checks_total", master="bad") == 2
    told = server.history("--part-id", "m-2")
    assert "(bad master)" in told.stdout and told.stderr.strip() == "1 master check, in no yield."


def test_modbus_answers_only_its_allowed_peers(server, tmp_path):
    parts(tmp_path, "g")
    with under_mbpoll(tmp_path, server.address, 'allow = ["127.0.0.2/32"]') as (process, plc):
        assert plc.read() == []
        eventually(lambda: "refused 127.0.0.1" in process.log())


def test_with_no_plc_it_runs_freely_and_the_simulated_plc_runs_a_cell(server, tmp_path):
    parts(tmp_path, "bgb")
    file = settings_file(tmp_path, server.address, REPLAY)
    assert run(file, "--master", "bad", program="flawscope-station").returncode == 0
    with station(file) as process:
        eventually(lambda: "has had its turn" in process.log() and len(process.results()) == 3)
        assert [(x["verdict"], x["master"]) for x in process.results()] == [
            ("reject", "bad"),
            ("pass", None),
            ("reject", None),
        ]
    file = settings_file(tmp_path, server.address, REPLAY, f"[modbus]\nport = {free_ports(1)[0]}", "interval = 0.1")
    with station(file, "--simulate-plc") as process:
        eventually(lambda: len(process.results()) >= 3)
        assert [x["verdict"] for x in process.results()[:3]] == ["reject", "pass", "reject"]


def test_with_no_plc_each_frame_on_the_cameras_own_trigger_is_a_cycle_or_is_missed(server, tmp_path):
    """No emulator pulses a line, so this driver is a queue of frames."""
    pulses, lines = queue.Queue(), []

    def fetch(seconds):
        with suppress(queue.Empty):
            return pulses.get(timeout=seconds).tobytes(), 160, 160

    async def until(condition):
        await asyncio.to_thread(eventually, condition)

    async def line():
        chosen = settings.read(file := settings_file(tmp_path, server.address, 'kind = "pylon"\ntrigger = "Line1"'))
        camera = Keeper(Triggered(chosen, lambda _: Mock(fetch=fetch, get=lambda _: "Mono8")))
        async with connect(chosen) as client:
            running = Station(chosen, State(chosen, file), camera, client)
            running.on_result.append(lambda _cycle, _outcome, told: lines.append(told["verdict"]))
            running.spawn(running.run())
            pulses.put(stud(0, bad=True))
            pulses.put(stud(1))
            await until(lambda: lines)
            pulses.put(stud(2))
            await until(lambda: lines[1:])
        camera.close()
        return running.handshake.missed_count

    assert (asyncio.run(line()), lines) == (1, ["reject", "pass"])


@pytest.mark.parametrize("locked", [False, True])
def test_a_full_cycle_from_node_opcua(server, tmp_path, locked):
    parts(tmp_path, "gbg")
    (port,), script = free_ports(1), npm_package("node-opcua-client").parents[1] / "opcua_cycle.js"
    table = f"[opcua]\nport = {port}\n"
    if locked:
        manual = (BENCHMARKS.parent / "docs" / "station.md").read_text("utf-8")
        subprocess.run(re.search(r"^openssl req (?:.*\\\n)*.*", manual, re.M)[0], shell=True, cwd=tmp_path, check=True)
        (tmp_path / "password").write_text("a long secret\n")
        table += 'certificate = "opcua.crt"\nkey = "opcua.key"\nuser = "plc"\npassword_file = "password"'
    file = settings_file(tmp_path, server.address, REPLAY, table)
    file.write_text(file.read_text().replace("[camera]", '2 = "missing"\n[camera]'))

    def client(*access):
        command = [peer("node"), script, f"opc.tcp://127.0.0.1:{port}", tmp_path / "pki", *access]
        return subprocess.run(command, capture_output=True, text=True, timeout=120)

    with station(file) as process:
        if locked:
            assert client().returncode and "BadUserAccessDenied" in client("plc", "a guess").stderr
        done = client(*["plc", "a long secret"] * locked)
        assert done.returncode == 0, done.stderr + process.log()
    assert json.loads(done.stdout.splitlines()[-1]) == {
        "states": ["Operational", "Ready"],
        "recipes": ["stud", "missing"],
        "unknown": -2,
        "jobs": ["1", "2", "3"],
        "events": [
            {"job": "1", "part": "A", "state": 1, "code": 1, "verdict": "pass"},
            {"job": "2", "part": "B", "state": 1, "code": 3, "verdict": "reject"},
            {"job": "3", "part": "C", "state": 4, "code": 4, "verdict": "error"},
        ],
        "byId": "B",
        "components": "B",
        "completed": ["A", "B"],
        "halted": ["Halted", -1],
    }


@contextmanager
def mosquitto(folder, port):
    """With TLS, and memory of its subscribers."""
    if not (folder / "ca.crt").exists():
        (authority := trustme.CA()).cert_pem.write_to_path(folder / "ca.crt")
        authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(folder / "broker.pem")
    lines = [f"user {getpass.getuser()}", "persistence true", f"persistence_location {folder}/"]
    lines += [f"listener {port} 127.0.0.1", "allow_anonymous true"]
    lines += [f"{name} {folder}/broker.pem" for name in ("certfile", "keyfile")]
    (folder / "mosquitto.conf").write_text("\n".join(lines))
    with running(peer("mosquitto"), "-c", folder / "mosquitto.conf") as broker:
        eventually(lambda: listens(port))
        yield
        broker.terminate()
        broker.wait()


def test_results_reach_mosquitto_also_those_from_while_it_was_away_and_the_will_follows_a_kill(server, tmp_path):
    def received(topic, *options):
        access = ["-h", "127.0.0.1", "-p", port, "--cafile", tmp_path / "ca.crt", "-q", 1, "-W", 20]
        command = [peer("mosquitto_sub"), *access, "-t", f"flawscope/station/{topic}", *options]
        return json_lines(subprocess.run(list(map(str, command)), capture_output=True, text=True))

    parts(tmp_path, "gb")
    (port,) = free_ports(1)
    table, lasting = f'[mqtt]\nport = {port}\nca_file = "ca.crt"', ("-c", "-i", "mes")
    with mosquitto(tmp_path, port):
        received("result", *lasting, "-E")
    with under_mbpoll(tmp_path, server.address, table) as (process, plc):
        assert [plc.cycle()[1] for _ in range(2)] == [1, 3]
        eventually(lambda: "broker is away" in process.log())
    with mosquitto(tmp_path, port):
        with under_mbpoll(tmp_path, server.address, table) as (process, plc):
            plc.cycle()
            lines = received("result", *lasting, "-C", 3)
            assert [(x["number"], x["verdict"]) for x in lines] == [(1, "pass"), (2, "reject"), (3, "pass")]
            assert received("status", "-C", 1) == [{"station": "station", "online": True, "alarms": []}]
        eventually(lambda: received("status", "-C", 1)[0]["alarms"] == ["stopped"])


def test_check_names_each_thing_that_is_wrong(server, tmp_path):
    def checked(address, more):
        done = run("--check", settings_file(tmp_path, address, REPLAY, more), program="flawscope-station")
        return done.returncode, {x.split()[1]: x for x in done.stdout.splitlines() if x.startswith("FAILED")}

    closed, broker, free = free_ports(3)
    status, failed = checked(f"127.0.0.1:{closed}", f"[modbus]\nport = {server.ports[0]}\n[mqtt]\nport = {closed}")
    assert (status, set(failed)) == (2, {"server", "camera", "modbus", "mqtt"})
    assert "frames does not exist" in failed["camera"] and "already in use" in failed["modbus"]
    parts(tmp_path, "g")
    records = server.history().stdout
    with mosquitto(tmp_path, broker):
        assert checked(server.address, f'[opcua]\nport = {free}\n[mqtt]\nport = {broker}\nca_file = "ca.crt"') == (
            0,
            {},
        )
        assert "certificate verify failed" in checked(server.address, f"[mqtt]\nport = {broker}\ntls = true")[1]["mqtt"]
    (file := tmp_path / "station.toml").write_text(file.read_text().replace('"stud"', '"stub"'))
    assert "no recipe 'stub'" in run("--check", file, program="flawscope-station").stdout
    assert server.history().stdout == records


def test_frames_come_from_pylons_emulator(server, tmp_path):
    pytest.importorskip("pypylon")
    parts(tmp_path, "gbg")
    features = 'Width = 160, Height = 160, TestImageSelector = "Off", ImageFileMode = "On"'
    features += f', ImageFilename = "{tmp_path}/frames"'
    camera = f'kind = "pylon"\nserial = "0815-0000"\npixel_format = "Mono8"\nfeatures = {{ {features} }}'
    (port,) = free_ports(1)
    file = settings_file(tmp_path, server.address, camera, f"[modbus]\nport = {port}")
    with station(file, env={"PYLON_CAMEMU": "1"}):
        assert [Mbpoll(port).cycle()[1] for _ in range(3)] == [1, 3, 1]


def test_frames_come_from_aravis_fake_camera_which_is_found_again(server, tmp_path):
    """In a network of its own, since that camera also binds the broadcast address."""
    pytest.importorskip("gi")
    if subprocess.run([peer("unshare"), "-n", peer("ip"), "link", "set", "lo", "up"]).returncode:
        pytest.skip("no network namespace can be made")
    camera = 'kind = "aravis"\naddress = "127.0.0.1"\nexposure_us = 10000\ngain = 0\n'
    camera += "features = { Width = 160, Height = 160 }"
    file = settings_file(tmp_path, f"unix:{tmp_path}/server", camera, top="interval = 0.3")
    relay = [sys.executable, BENCHMARKS / "relay.py", tmp_path / "server", server.ports[0]]
    with (
        running(*relay),
        running("unshare", "-n", "sh", "-c", f"{peer('ip')} link set lo up; exec sleep 600") as network,
    ):
        eventually(lambda: Path(f"/proc/{network.pid}/comm").read_text() == "sleep\n")
        inside = ["nsenter", f"--net=/proc/{network.pid}/ns/net"]
        with station(file, before=inside) as process:
            for turn in (1, 2):
                eventually(lambda turn=turn: process.log().count("camera is lost") == turn)
                known = len(process.results())
                with running(*inside, peer("arv-fake-gv-camera-0.8"), "-i", "127.0.0.1"):
                    line = eventually(lambda known=known: [x for x in process.results()[known:] if x["score"]])[0]
                    assert (line["verdict"], line["width"]) == ("reject", 160)


def test_frames_come_from_a_real_rtsp_server_and_none_is_from_before_its_trigger(server, tmp_path):
    sys.path.append(str(BENCHMARKS))
    from rtsp_camera import RtspCamera

    port, rtsp = free_ports(2)
    camera = RtspCamera(peer("mediamtx"), rtsp, tmp_path, stud(0))
    table = f'kind = "stream"\nsource = "{camera.url}"\nlatency = 0.3'
    try:
        with station(settings_file(tmp_path, server.address, table, f"[modbus]\nport = {port}")):
            plc = Mbpoll(port)
            for _ in range(2):
                assert plc.until(0, on=False) and plc.cycle()[1:5:3] == [4, 2]
                camera.start()
                plc.until(0)
                for bad in (True, False, True):
                    camera.picture = stud(1, bad=bad)
                    assert plc.cycle()[1] == (3 if bad else 1)
                camera.kill()
    finally:
        camera.kill()
