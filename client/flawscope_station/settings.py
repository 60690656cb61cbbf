"""station.toml. Its paths start from its own folder."""

import difflib
import ipaddress
import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    IPvAnyNetwork,
    ValidationError,
    ValidationInfo,
    model_validator,
)

from flawscope_station.errors import StationError

LOOPBACK = "127.0.0.1"


def _from_file(path: Path, info: ValidationInfo) -> Path:
    return (info.context or Path()) / path.expanduser()


def _existing(path: Path) -> Path:
    if not path.is_file():
        raise ValueError(f"{path} is no file. Check the path")
    return path


Place = Annotated[Path, AfterValidator(_from_file)]
File = Annotated[Place, AfterValidator(_existing)]
Port = Annotated[int, Field(ge=1, le=65535, strict=True)]
Seconds = Annotated[float, Field(gt=0, le=3600, strict=True)]
Text = Annotated[str, Field(min_length=1)]


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


class _Table(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class Replay(_Table):
    kind: Literal["replay"]
    path: Place
    loop: bool = False


class Stream(_Table):
    kind: Literal["stream"]
    source: Annotated[int, Field(ge=0, strict=True)] | Text
    latency: Annotated[float, Field(ge=0, le=60)] = 0.5  # the longest that a frame may take from the sensor to here


class GenICam(_Table):
    kind: Literal["pylon", "aravis"]
    serial: Text | None = None
    address: ipaddress.IPv4Address | None = None
    trigger: Text = "Software"  # or the camera's input, such as Line1
    pixel_format: Text | None = None
    exposure_us: Annotated[float, Field(gt=0)] | None = None
    gain: float | None = None
    features: dict[str, str | bool | int | float] = {}  # any others, set in this order

    @property
    def by_software(self) -> bool:
        return self.trigger.lower() == "software"


class Modbus(_Table):
    host: Text = LOOPBACK
    port: Port = 5020
    allow: list[IPvAnyNetwork] = []

    @model_validator(mode="after")
    def _is_guarded(self) -> Self:
        if not is_loopback(self.host) and not self.allow:
            raise ValueError(f'Modbus has no security, so {self.host} needs its peers, as in allow = ["10.0.0.5"]')
        return self


class OpcUa(_Table):
    host: Text = LOOPBACK
    port: Port = 4840
    certificate: File | None = None
    key: File | None = None
    user: Text | None = None
    password_file: File | None = None

    @model_validator(mode="after")
    def _is_guarded(self) -> Self:
        given = (self.certificate, self.key, self.user, self.password_file)
        if not all(given) and (any(given) or not is_loopback(self.host)):
            raise ValueError("give certificate, key, user and password_file. Only on loopback can all four be left out")
        return self


class Mqtt(_Table):
    host: Text = LOOPBACK
    port: Port | None = None
    tls: bool | None = None
    ca_file: File | None = None
    user: Text | None = None
    password_file: File | None = None
    topic: Annotated[str, Field(pattern=r"^[^#+$\x00][^#+\x00]{0,500}$")] | None = None

    @property
    def uses_tls(self) -> bool:
        return bool(self.ca_file or not is_loopback(self.host)) if self.tls is None else self.tls


class Settings(_Table):
    name: Annotated[str, Field(pattern=r"^[\w.-]{1,32}$")] = "station"
    server: Text | Annotated[list[Text], Field(min_length=1)] = f"{LOOPBACK}:8001"
    token_file: File | None = None
    ca_file: File | None = None
    recipes: Annotated[dict[Annotated[int, Field(ge=0, le=65535)], Text], Field(min_length=1)]
    recipe: Annotated[int, Field(strict=True)] | None = None  # for a trigger that names none
    deadline: Seconds = 5
    plc_timeout: Seconds = 3
    interval: Annotated[float, Field(ge=0, le=3600)] = 0  # between parts, when it runs freely
    state: Place | None = None
    camera: Annotated[Replay | Stream | GenICam, Field(discriminator="kind")]
    modbus: Modbus | None = None
    opcua: OpcUa | None = None
    mqtt: Mqtt | None = None

    @model_validator(mode="after")
    def _has_recipe(self) -> Self:
        if (self.recipe is not None or not self.has_plc) and self.recipe_number(0) not in self.recipes:
            raise ValueError(f"`recipe` must say which of [recipes] to run: {', '.join(map(str, self.recipes))}")
        return self

    @property
    def has_plc(self) -> bool:
        return bool(self.modbus or self.opcua)

    def recipe_number(self, asked: int) -> int:
        """0 asks for the usual one, unless it is a recipe's own number."""
        if asked or 0 in self.recipes:
            return asked
        return next(iter(self.recipes)) if self.recipe is None and len(self.recipes) == 1 else self.recipe or 0


def read(path: Path) -> Settings:
    try:
        return Settings.model_validate(tomllib.loads(path.read_text("utf-8-sig")), context=path.absolute().parent)
    except OSError as error:
        raise StationError(f"{path} cannot be read: {error.strerror}. Check the path.") from None
    except UnicodeDecodeError:
        raise StationError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        raise StationError(f"{path} is not valid TOML: {error}.") from None
    except ValidationError as error:
        raise StationError(" ".join([f"{path}:", *dict.fromkeys(map(_explained, error.errors()))])) from None


def _explained(error: Any) -> str:
    place, table = [str(each) for each in error["loc"]], Settings
    tables: dict[str, Any] = {"modbus": Modbus, "opcua": OpcUa, "mqtt": Mqtt, "replay": Replay, "stream": Stream}
    if place[:1] == ["camera"] and place[1:]:
        table = tables.get(place.pop(1), GenICam)
    elif place[1:]:
        table = tables.get(place[0], table)
    key = ".".join(place[:2] if table is not Settings or place[:1] == ["recipes"] else place[:1])
    if error["type"] == "extra_forbidden":
        close = difflib.get_close_matches(place[-1], table.model_fields, 1)
        advice = f"Did you mean {close[0]!r}?" if close else f"Choose from: {', '.join(table.model_fields)}."
        return f"There is no key {key!r}. {advice}"
    if error["type"] == "union_tag_not_found":
        close = difflib.get_close_matches("kind", error["input"], 1)
        return "camera.kind is missing." + "".join(f" There is no key 'camera.{each}'." for each in close)
    if error["type"] == "missing":
        return f"{key} is missing."
    return f"{key}{': ' * bool(key)}{error['msg'].removeprefix('Value error, ')}."
