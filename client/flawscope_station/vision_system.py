"""The station as OPC 40100-1's VisionSystem: its state machines, recipes and results."""

import asyncio
import json
import time
from collections import deque
from collections.abc import Callable
from datetime import UTC, datetime
from fnmatch import fnmatchcase
from typing import Any

import asyncua
from asyncua import Node, Server
from asyncua.common.instantiate_util import instantiate

from flawscope_client.client import Master
from flawscope_station.handshake import Code, Cycle, Fault, Job, Outcome
from flawscope_station.station import Line, Station

ua: Any = asyncua.ua  # The companion's types are added to it when its node set is loaded.

_URI, _ROOT = "http://opcfoundation.org/UA/MachineVision", "VisionSystem"
_MACHINE, _AUTOMATIC = "VisionStateMachine", "VisionStateMachine.AutomaticModeStateMachine"
# The companion's own node numbers.
_TYPES = {"": 1003, "RecipeManagement": 1004, "ResultManagement": 1007, _AUTOMATIC: 1021}
_STATES = {"Halted": 5029, "Error": 5030, "Operational": 5031, "Ready": 5057, "SingleExecution": 5058}
_SUBTYPES = {  # each one's binary encoding and data type
    "RecipeIdExternalDataType": (5002, 3002),
    "RecipeIdInternalDataType": (5268, 3013),
    "ConfigurationIdDataType": (5090, 3008),
}
_STRUCTURES = (
    "ResultId",
    "JobId",
    "MeasId",
    "PartId",
    "ExternalRecipeId",
    "InternalRecipeId",
    "InternalConfigurationId",
)
_PLAIN = {"IsPartial": "Boolean", "ResultState": "Int32", "CreationTime": "DateTime", "ResultContent": "Variant"}
_COMPLETED, _ABORTED, _FAILED = 1, 3, 4
_NOT_READY, _UNKNOWN = -1, -2  # The companion leaves negative errors to the application.
_MASTERS: dict[str, Master] = {"good master": "good", "bad master": "bad"}
_KEPT = 100  # results


def _id(given: Any) -> str:
    """What cannot be read is refused: it must not be taken for no id."""
    if isinstance(given, ua.ExtensionObject) and given.Body is None:
        return ""
    if given is not None and not hasattr(given, "Id"):
        raise ua.UaStatusCodeError(ua.StatusCodes.BadInvalidArgument)
    return (getattr(given, "Id", None) or "").strip()


def _error(number: int = 0) -> Any:
    return ua.Variant(number, ua.VariantType.Int32)


def _structure(value: Any) -> Any:
    return ua.Variant(value, ua.VariantType.ExtensionObject)


def _page(items: list[Any], most: int, start: int) -> list[Any]:
    """The answer of a filtered list. No handle is needed."""
    some = items[start:][: most or None]
    counts = (ua.Variant(x, ua.VariantType.UInt32) for x in (len(some), 0))
    return [ua.Variant.from_python(start + len(some) >= len(items)), *counts, _structure(some), _error()]


class VisionSystem:
    def __init__(self, server: Server, station: Station) -> None:
        self._server, self._station = server, station
        self._prepared, self._halted, self._heard = 0, False, 0
        self._results = deque[Any](maxlen=_KEPT)
        self._shown: dict[str, Any] = {}
        self._writing = asyncio.Lock()  # Events keep their order.

    def _node(self, path: str) -> Node:
        return self._server.get_node(ua.NodeId(f"{_ROOT}.{path}".rstrip("."), 1))

    async def build(self) -> None:
        server = self._server
        self._companion = await server.get_namespace_index(_URI)
        for name, numbers in _SUBTYPES.items():  # They add no field, so the library would leave them undecoded.
            encoding, data_type = (ua.NodeId(number, self._companion) for number in numbers)
            ua.register_extension_object(name, encoding, type(name, (ua.BinaryIdBaseDataType,), {}), data_type)
        for path, number in _TYPES.items():
            parent, _, name = path.rpartition(".")
            await instantiate(
                self._node(parent) if path else server.nodes.objects,
                server.get_node(ua.NodeId(number, self._companion)),
                self._node(path).nodeid,
                ua.QualifiedName(name or _ROOT, self._companion if path else 1),
                ua.LocalizedText(name or _ROOT),
                instantiate_optional=False,
            )
        methods: dict[str, Callable[..., Any]] = {
            f"{_MACHINE}.Halt": self._halt,
            f"{_MACHINE}.Reset": self._reset,
            f"{_AUTOMATIC}.StartSingleJob": self._start,
            f"{_AUTOMATIC}.StartContinuous": lambda *_: ua.StatusCode(ua.StatusCodes.BadNotSupported),
            f"{_AUTOMATIC}.Stop": lambda *_: [_error()],  # A single job ends by itself.
            f"{_AUTOMATIC}.Abort": self._abort,
            "RecipeManagement.GetRecipeListFiltered": self._recipes,
            "RecipeManagement.PrepareRecipe": self._prepare,
            "RecipeManagement.UnprepareRecipe": self._unprepare,
            "ResultManagement.GetResultById": self._result,
            "ResultManagement.GetResultComponentsById": self._components,
            "ResultManagement.GetResultListFiltered": self._listed_results,
        }
        for path, method in methods.items():
            server.link_method(self._node(path), self._on_loop(method))
        own = await self._node("").add_object_with_id(self._node("Station").nodeid, ua.QualifiedName("Station", 1))
        for name, value in (self._variables() | {"PlcHeartbeat": ua.Variant(0, ua.VariantType.UInt32)}).items():
            await own.add_variable_with_id(self._node(f"Station.{name}").nodeid, ua.QualifiedName(name, 1), value)
        await self._node("Station.PlcHeartbeat").set_writable()
        unlock = self._on_loop(self._unlock)
        await own.add_method_with_id(self._node("Station.Unlock").nodeid, ua.QualifiedName("Unlock", 1), unlock, [], [])
        kind = await server.nodes.base_event_type.get_child_from_string(f"/{self._companion}:ResultReadyEventType")
        self._events = [
            await server.get_event_generator(kind.nodeid, x.nodeid) for x in (self._node(""), server.nodes.server)
        ]
        for generator in self._events:  # The library takes each field's type from its value, and the node set has none.
            types = generator.event.data_types
            types |= dict.fromkeys(_STRUCTURES, ua.VariantType.ExtensionObject)
            types |= {name: getattr(ua.VariantType, kind) for name, kind in _PLAIN.items()}
        await self._show()
        self._station.on_result.append(lambda *ended: self._station.spawn(self._announce(self._keep(*ended))))
        self._station.on_tick.append(lambda: self._station.spawn(self._show()))

    def _on_loop(self, method: Callable[..., Any]) -> Callable[..., Any]:
        """The library would call a plain function on another thread."""

        async def called(_: Any, *arguments: Any) -> Any:
            answer = method(*(each.Value for each in arguments))
            await self._show()
            return answer

        return called

    def _variables(self) -> dict[str, Any]:
        station, count = self._station, ua.VariantType.UInt32
        return {
            "Online": ua.Variant.from_python(station.online),
            "Ready": ua.Variant.from_python(station.handshake.idle and not self._halted),
            "Heartbeat": ua.Variant(station.heartbeat % 2**32, count),
            "MissedTriggers": ua.Variant(station.handshake.missed_count % 2**32, count),
            "Alarms": ua.Variant(station.status()["alarms"], ua.VariantType.String, is_array=True),
        }

    async def _show(self) -> None:
        async with self._writing:
            shake = self._station.handshake
            if (beat := await self._node("Station.PlcHeartbeat").read_value()) != self._heard:
                self._heard = beat
                shake.hear_plc(time.monotonic())
            values = {f"Station.{name}": value for name, value in self._variables().items()}
            states = {
                _MACHINE: "Halted" if self._halted else "Operational" if self._station.online else "Error",
                _AUTOMATIC: "SingleExecution" if shake.cycle or shake.held else "Ready",
            }
            for path, state in states.items():
                values[f"{path}.CurrentState"] = ua.Variant.from_python(ua.LocalizedText(state))
                values[f"{path}.CurrentState.Id"] = ua.Variant.from_python(ua.NodeId(_STATES[state], self._companion))
            for path, value in values.items():
                if self._shown.get(path) != value:
                    stamped = ua.DataValue(value, SourceTimestamp=datetime.now(UTC))
                    await self._node(path).write_attribute(ua.AttributeIds.Value, stamped)
            self._shown = values

    def _halt(self, *_: object) -> list[Any]:
        self._halted = True
        return self._abort()

    def _reset(self, *_: object) -> list[Any]:
        self._halted = False
        self._station.handshake.clear_error()
        return [_error()]

    def _unlock(self) -> list[Any]:
        self._station.handshake.unlock()
        return []

    def _abort(self, *_: object) -> list[Any]:
        self._station.abort("An OPC UA client aborted it.")
        return [_error()]

    def _number_of(self, *ids: Any) -> int | None:
        """Recipes go by their number or their name."""
        wanted, recipes = next(filter(None, map(_id, ids)), ""), self._station.settings.recipes
        matches = [n for n in recipes if str(n) == wanted] or [n for n in recipes if recipes[n] == wanted]
        return next(iter(matches), None)

    def _start(self, measurement: Any, part: Any, recipe: Any, *_: object) -> list[Any]:
        if (number := self._number_of(recipe) if _id(recipe) else self._prepared) is None:
            return [_structure(ua.JobIdDataType("")), _error(_UNKNOWN)]
        cycle = None if self._halted else self._station.start(Job(number, _id(part), _MASTERS.get(_id(measurement))))
        return [_structure(ua.JobIdDataType(str(cycle.number) if cycle else "")), _error(0 if cycle else _NOT_READY)]

    def _internal_id(self, number: int | None, revision: str | None = None) -> Any:
        name = "" if number is None else self._station.settings.recipes.get(number, "")
        return ua.RecipeIdInternalDataType(Id=name, Version=revision)

    def _prepare(self, external: Any, internal: Any) -> list[Any]:
        if (number := self._number_of(external, internal)) is not None:
            self._prepared = number
        known = number is not None
        return [_structure(self._internal_id(number)), ua.Variant.from_python(known), _error(0 if known else _UNKNOWN)]

    def _unprepare(self, external: Any, internal: Any) -> list[Any]:
        if (number := self._number_of(external, internal)) == self._prepared:
            self._prepared = 0
        return [_structure(self._internal_id(number)), _error(_UNKNOWN if number is None else 0)]

    def _recipes(self, external: Any, _: Any, prepared: int, most: int, start: int, _timeout: int) -> list[Any]:
        """`prepared` is 0 for those that are not, 1 for the one that is, and 2 for all."""
        settings, pattern = self._station.settings, _id(external) or "*"
        chosen = [
            self._internal_id(number)
            for number, name in settings.recipes.items()
            if prepared in (2, number == settings.recipe_number(self._prepared))
            and any(fnmatchcase(text, pattern) for text in (name, str(number)))
        ]
        return _page(chosen, most, start)

    def _keep(self, cycle: Cycle, outcome: Outcome, line: Line) -> Any:
        number = self._station.settings.recipe_number(cycle.job.recipe)
        state = _ABORTED if outcome.fault == Fault.ABORTED else _FAILED if outcome.code == Code.ERROR else _COMPLETED
        result = ua.ResultDataType(
            ResultId=ua.ResultIdDataType(str(cycle.number)),
            IsPartial=False,
            ResultState=state,
            MeasId=ua.MeasIdDataType(Id=f"{cycle.job.master} master" if cycle.job.master else ""),
            PartId=ua.PartIdDataType(Id=line["part_id"]),
            ExternalRecipeId=ua.RecipeIdExternalDataType(Id=str(number)),
            InternalRecipeId=self._internal_id(number, line.get("revision")),
            InternalConfigurationId=ua.ConfigurationIdDataType(Id=self._station.settings.name),
            JobId=ua.JobIdDataType(str(cycle.number)),
            CreationTime=datetime.now(UTC),
            ResultContent=[
                ua.Variant(int(outcome.code), ua.VariantType.Int32),
                ua.Variant.from_python(line["verdict"]),
                ua.Variant.from_python(float("nan") if line["score"] is None else float(line["score"])),
                ua.Variant.from_python(" ".join(line["reasons"])),
                ua.Variant.from_python(json.dumps(line)),
            ],
        )
        self._results.append(result)
        return result

    async def _announce(self, result: Any) -> None:
        await self._show()
        async with self._writing:
            for generator in self._events:
                for name in (*_STRUCTURES, *_PLAIN):
                    setattr(generator.event, name, getattr(result, name))
                await generator.trigger(message=f"{result.PartId.Id}: {result.ResultContent[1].Value}")

    def _found(self, result_id: Any) -> Any:
        return next((each for each in self._results if each.ResultId.Id == _id(result_id)), None)

    def _result(self, result_id: Any, _timeout: int) -> Any:
        if (result := self._found(result_id)) is None:
            return ua.StatusCode(ua.StatusCodes.BadNotFound)
        return [ua.Variant(0, ua.VariantType.UInt32), _structure(result), _error()]

    def _components(self, result_id: Any, _timeout: int) -> Any:
        if (result := self._found(result_id)) is None:
            return ua.StatusCode(ua.StatusCodes.BadNotFound)
        ids = (result.MeasId, result.PartId, result.ExternalRecipeId, result.InternalRecipeId, ua.ProductIdDataType())
        return [
            ua.Variant.from_python(False),
            ua.Variant(0, ua.VariantType.UInt32),
            *(
                ua.Variant.from_python(False),
                ua.Variant.from_python(False),
                ua.Variant(result.ResultState, ua.VariantType.Int32),
            ),
            *map(_structure, (*ids, result.InternalConfigurationId, result.InternalConfigurationId, result.JobId)),
            ua.Variant.from_python(result.CreationTime),
            _structure(ua.ProcessingTimesDataType(StartTime=result.CreationTime, EndTime=result.CreationTime)),
            ua.Variant(result.ResultContent, ua.VariantType.Variant),
            _error(),
        ]

    def _listed_results(self, state: int, *filters: Any) -> list[Any]:
        *ids, most, start, _ = filters
        names = ("MeasId", "PartId", "ExternalRecipeId", "InternalRecipeId", "ExternalConfigurationId")
        wanted = dict(zip((*names, "InternalConfigurationId", "ProductId", "JobId"), map(_id, ids), strict=True))
        chosen = [
            each
            for each in self._results
            if state in (0, each.ResultState) and all(x in ("", _id(getattr(each, name))) for name, x in wanted.items())
        ]
        return _page(chosen, most, start)
