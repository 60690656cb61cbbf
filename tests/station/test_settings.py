import re
from pathlib import Path

import pytest
from helpers import run

from flawscope_station import settings
from flawscope_station.errors import StationError

BASE = '[recipes]\n1 = "bottle"\n[camera]\nkind = "replay"\npath = "frames/"\n'


def read(folder, text, encoding="utf-8"):
    (folder / "station.toml").write_text(text, encoding)
    return settings.read(folder / "station.toml")


def test_by_default_all_is_on_loopback_and_paths_start_at_the_file(tmp_path):
    chosen = read(tmp_path, f"{BASE}[modbus]\n[opcua]\n[mqtt]\n".replace("\n", "\r\n"), "utf-8-sig")
    assert {chosen.modbus.host, chosen.opcua.host, chosen.mqtt.host} == {"127.0.0.1"}
    assert chosen.camera.path == tmp_path / "frames" and chosen.recipe_number(0) == 1


@pytest.mark.parametrize(
    ("text", "told"),
    [
        (f"sever = 'a:1'\n{BASE}", "no key 'sever'. Did you mean 'server'?"),
        (f"{BASE}lop = true", "no key 'camera.lop'. Did you mean 'loop'?"),
        (f"{BASE}[modbus]\nprot = 502", "no key 'modbus.prot'. Did you mean 'port'?"),
        (f"{BASE}[modbuss]", "no key 'modbuss'"),
        (BASE.replace("path", "pth"), "camera.path is missing. There is no key 'camera.pth'"),
        (BASE.replace("kind", "knid"), "no key 'camera.knid'"),
        (BASE.replace("replay", "basler"), "'pylon'"),
        (BASE.replace("1 =", "one ="), "recipes.one"),
        (BASE.replace("1 =", '2 = "cap"\n1 ='), "which of [recipes] to run: 2, 1"),
        (f"deadline = 0\n{BASE}", "deadline: Input should be greater than 0"),
        (f"{BASE}[modbus]\nhost = '0.0.0.0'", "needs its peers"),
        (f"{BASE}[opcua]\nhost = '0.0.0.0'", "certificate, key, user and password_file"),
        (f"{BASE}[opcua]\nuser = 'plc'", "certificate, key, user and password_file"),
        (f"{BASE}[mqtt]\nca_file = 'none.crt'", "none.crt is no file"),
        (f"{BASE}[mqtt]\ntopic = 'line/#'", "mqtt.topic"),
        ("[camera", "not valid TOML"),
    ],
)
def test_a_mistake_is_named(tmp_path, text, told):
    with pytest.raises(StationError, match=re.escape(told)):
        read(tmp_path, text)


@pytest.mark.parametrize(("more", "tls"), [("", False), ("host = 'broker'", True), ("host = 'b'\ntls = false", False)])
def test_mqtt_beyond_loopback_uses_tls_unless_it_is_turned_off(tmp_path, more, tls):
    assert read(tmp_path, f"{BASE}[mqtt]\n{more}").mqtt.uses_tls == tls


def test_the_command_exits_with_2_and_no_traceback(tmp_path):
    done = run(tmp_path / "none.toml", program="flawscope-station")
    assert done.returncode == 2 and done.stderr.startswith("Error: ") and "cannot be read" in done.stderr


def test_the_manuals_first_example_is_valid(tmp_path):
    manual = (Path(__file__).parents[2] / "docs" / "station.md").read_text("utf-8")
    assert read(tmp_path, re.search(r"```toml\n(.*?)```", manual, re.DOTALL)[1]).modbus.port == 5020
