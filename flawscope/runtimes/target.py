"""Choosing a runtime and a precision for this machine, and loading engines for that choice."""

import os
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import TypeVar
from weakref import WeakValueDictionary

from flawscope.errors import EngineError, ServerError
from flawscope.models.networks import BUILT_IN, Network
from flawscope.runtimes import gpu, graphs
from flawscope.runtimes.engine import Engine
from flawscope.runtimes.table import RUNTIMES, preferred

# Recipes that use the same network share its engine, for as long as any of them holds it.
_loaded: WeakValueDictionary[str, Engine] = WeakValueDictionary()
_failed: set[str] = set()  # the GPU runtimes that have given way in this process

T = TypeVar("T")


@dataclass(frozen=True)
class Target:
    runtime: str
    precision: str
    int8_images: str = ""  # the user's own, as `int8_images.keep` names them

    def __str__(self) -> str:
        return f"{self.runtime} {self.precision}"

    @property
    def on_gpu(self) -> bool:
        return RUNTIMES[self.runtime].on_gpu

    def fingerprint(self) -> list[object]:
        """What shapes an engine's numbers besides its graph."""
        return [self.precision, *self.builder()]

    def builder(self) -> list[object]:
        card = gpu.first_gpu() if self.on_gpu else None
        return [
            self.runtime,
            RUNTIMES[self.runtime].version(),
            offered(self.runtime),
            card and card.name,
            card and card.capability,
        ]

    def precision_of(self, network: Network) -> str:
        narrow = RUNTIMES[self.runtime].narrow_float
        precision = network.precision_under(self.precision, narrow if narrow in offered(self.runtime) else "fp32")
        # The detector's top-k turns small errors into other boxes, and bf16 has few digits.
        return "fp32" if (network.kind, precision) == ("grounding_dino", "bf16") else precision

    def form_of(self, network: Network) -> str:
        """Which graph runs. bf16 is the runtime's doing."""
        precision = self.precision_of(network)
        return {"int8": RUNTIMES[self.runtime].int8_form(), "bf16": "fp32"}.get(precision, precision)

    def graph_key(self, network: Network) -> str:
        key = graphs.graph_key(network, self.form_of(network), self.int8_images)
        return f"{key}-{network.steps}" if network.steps else key

    def graph_file(self, network: Network) -> Path:
        return graphs.graph_file(network, self.form_of(network), self.int8_images)

    def engine_name(self, network: Network) -> str:
        return f"{self.graph_key(network)}-{self.runtime}-{self.precision_of(network)}".replace("+", "-")

    def plan_file(self, network: Network) -> Path:
        from flawscope.runtimes.tensorrt import plan_file

        return plan_file(network, self.form_of(network), self.graph_file(network), self.builder())

    def engine(self, network: Network) -> Engine:
        name = f"{network.kind}-{self.on_gpu}" if network.source == BUILT_IN else self.engine_name(network)
        engine = _loaded.get(name)
        if engine is None:
            engine = _loaded[name] = self._load(network)
        return engine

    def _load(self, network: Network) -> Engine:
        if network.source == BUILT_IN:  # In FP32 beside any runtime: residuals are small differences of large numbers.
            from flawscope.runtimes.onnxruntime import OnnxRuntimeEngine

            return OnnxRuntimeEngine(graphs.built_in_file(network.kind), cuda=self.on_gpu, resident=True)
        if network.kind != "sd_upscaler":
            return RUNTIMES[self.runtime].load(self, network)
        from flawscope.runtimes.diffusion import DiffusionEngine

        return DiffusionEngine(self.graph_file(network).parent, network.steps, cuda=self.on_gpu)


def choose(
    runtime: str | None = None, precision: str | None = None, int8_images: str | os.PathLike[str] | None = None
) -> Target:
    """The fastest target on this machine. What the user asks for is given, or is an error."""
    if runtime is None:
        usable = (
            name
            for name in preferred()
            if precision in (None, *RUNTIMES[name].precisions) and name not in _failed and not obstacle(name)
        )
        runtime = next(usable, "openvino")
    if runtime not in RUNTIMES:
        raise EngineError(f"There is no runtime {runtime!r}. Choose one of: {', '.join(RUNTIMES)}.")
    if cause := obstacle(runtime):
        raise EngineError(f"The {runtime} runtime {cause} Or use --runtime openvino.")
    if precision not in (None, *offered(runtime)):
        raise EngineError(
            f"{runtime} has no {precision!r} on this machine. Choose one of: {', '.join(offered(runtime))}."
        )
    if int8_images is None:
        return Target(runtime, precision or offered(runtime)[0])
    from flawscope.runtimes.int8_images import keep

    return Target(runtime, precision or offered(runtime)[0], keep(Path(int8_images)))


def on_first_working(
    work: Callable[[Target], T],
    runtime: str | None,
    precision: str | None,
    int8_images: str | os.PathLike[str] | None = None,
) -> T:
    """A GPU runtime that nobody asked for gives way to the next if the work fails on it, and is not chosen again."""
    while True:
        target = choose(runtime, precision, int8_images)
        try:
            return work(target)
        except (EngineError, ServerError) as error:
            if runtime or not target.on_gpu:
                raise
            _failed.add(target.runtime)
            print(f"{target} failed, so {choose(None, precision)} is used. The cause: {error}", file=sys.stderr)


@cache
def offered(runtime: str) -> tuple[str, ...]:
    lacking = RUNTIMES[runtime].lacking()
    return tuple(name for name in RUNTIMES[runtime].precisions if name not in lacking)


@cache
def obstacle(runtime: str) -> str | None:
    return RUNTIMES[runtime].obstacle()
