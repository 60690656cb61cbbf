"""Timing the parts of an inspection: in this process by stopwatch, on a server by Triton's statistics."""

import importlib
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import cache
from pathlib import Path
from types import SimpleNamespace
from typing import Any
from unittest import mock

import numpy as np

import flawscope
from flawscope import inspector
from flawscope.arrays import Array
from flawscope.generated import specimen
from flawscope.inference import coarse, graphs, pipeline
from flawscope.io.images import encode_png, find_images
from flawscope.models import weights
from flawscope.models.networks import SIGNATURES, Network
from flawscope.runtimes import gpu
from flawscope.runtimes.engine import Engine

ENGINE_ROWS = {
    "dinov2_encoder": "image encoder",
    "clip_encoder": "image encoder",
    "adci_head": "ADCI",
    "grounding_dino": "Grounding DINO",
    "sam_encoder": "SAM encoder",
    "sam_decoder": "SAM decoder",
    "star_graph": "zoom",
    "expert": "zoom",
    "sd_upscaler": "diffusion",
}
GRAPH_ROWS = dict.fromkeys(graphs.GRAPHS, "memory and map") | {graphs.TILE: "tiles"}
Sample = dict[str, float]  # seconds by row


def subjects(
    recipe: Path | None, images: Sequence[Path], presets: Sequence[str], networks: Mapping[str, str], scratch: Path
) -> Iterator[tuple[Path, list[Path]]]:
    if recipe:
        yield recipe, find_images(images)
        return
    for serial in range(10, 30):
        (scratch / f"{serial}.png").write_bytes(encode_png(specimen(1, serial, flaws=2 * (serial % 2), size=900).image))
    good = [specimen(1, serial, size=900).image for serial in range(4)]
    for preset in presets:
        flawscope.enroll(good, preset=preset, networks=networks).save(scratch / "part.recipe")
        yield scratch / "part.recipe", find_images([scratch])


class Stopwatch:
    """Each moment counts for the innermost timed call."""

    def __init__(self) -> None:
        self.seconds: Sample = defaultdict(float)
        self._rows: list[str] = []
        self._since = 0.0

    def timed(self, row: str, call: Callable[..., Any]) -> Callable[..., Any]:
        def wrapped(*args: Any, **named: Any) -> Any:
            self._lap()
            self._rows.append("zoom" if "zoom" in self._rows and row != "diffusion" else row)
            try:
                return call(*args, **named)
            finally:
                self._lap()
                self._rows.pop()

        return wrapped

    def _lap(self) -> None:
        now = time.perf_counter()
        if self._rows:
            self.seconds[self._rows[-1]] += now - self._since
        self._since = now


class EagerEngine:
    """The very module that is exported, in PyTorch's FP32."""

    def __init__(self, network: Network) -> None:
        import torch

        self._device, self._signature = "cuda" if torch.cuda.is_available() else "cpu", SIGNATURES[network.kind]
        script = importlib.import_module(f"flawscope.export.{network.kind}")
        self._module = script.prepare(network, weights.fetch(network.source)).module.eval().to(self._device)

    def run(self, inputs: Mapping[str, Array], outputs: Sequence[str]) -> list[Array]:
        import torch

        with torch.inference_mode(), torch.device(self._device):
            answer = self._module(*(torch.tensor(np.asarray(inputs[each.name])) for each in self._signature.inputs))
        named = dict(zip((each.name for each in self._signature.outputs), answer, strict=True))
        return [named[name].cpu().numpy() for name in outputs]


class Embedded:
    def __init__(self, recipe: Path, target: str) -> None:
        runtime, _, precision = (":fp32" if target == "eager" else target).partition(":")
        self._inspector = flawscope.Inspector(recipe, runtime=runtime or None, precision=precision or None)
        if target == "eager":
            usual = self._inspector.engines
            self._inspector.engines = cache(
                lambda n: usual(n) if n.kind in ("expert", "sd_upscaler", *GRAPH_ROWS) else EagerEngine(n)
            )
        shown = "eager PyTorch fp32" if target == "eager" else self._inspector.target
        self.name = f"{self._inspector.calibration.metadata.preset.name}, {shown}, embedded"
        self.gpu = f"; {card.name}" if (card := gpu.first_gpu()) else ""

    def inspect(self, image: Path) -> str:
        return self._inspector.inspect(image).verdict

    def sample(self, image: Path) -> Sample:
        watch, engines = Stopwatch(), self._inspector.engines

        def engine(network: Network) -> Engine:
            return SimpleNamespace(run=watch.timed((ENGINE_ROWS | GRAPH_ROWS)[network.kind], engines(network).run))

        places = [
            (inspector, "read_pages", "decoding"),
            (pipeline, "detect", "memory and map"),
            (coarse.Scorer, "head", "text lookup"),
            (coarse.fineprompt, "position_of", "FinePrompt"),
            (pipeline, "zoom", "zoom"),
            (pipeline, "prompt", "BPPC"),
            (pipeline, "outline", "outline"),
        ]
        with ExitStack() as patches:
            patches.enter_context(mock.patch.object(self._inspector, "engines", engine))
            for owner, name, row in places:
                patches.enter_context(mock.patch.object(owner, name, watch.timed(row, getattr(owner, name))))
            self.inspect(image)
        return watch.seconds


class Served:
    """Triton counts by model: `first look` has decoding and DINOv2 too, and zoom's networks have their own rows."""

    def __init__(self, address: str, recipe: Path) -> None:
        import tritonclient.grpc

        from flawscope_client import Client

        self._client, self._recipe = Client(address, timeout=600), recipe.stem
        self._triton = tritonclient.grpc.InferenceServerClient(address)
        self.name, self.gpu = "", " (the client's)"

    def inspect(self, image: Path) -> str:
        result = self._client.inspect(image, self._recipe)
        self.name = f"{self._recipe}, {result.runtime} {result.precision}, gRPC"
        return result.verdict

    def _totals(self) -> dict[tuple[str, str], float]:
        time.sleep(0.02)  # Triton counts a request just after it has answered.
        totals: dict[tuple[str, str], float] = defaultdict(float)
        for model in self._triton.get_inference_statistics().model_stats:
            for part in ("success", "queue"):
                totals[model.name.split("-")[0], part] += getattr(model.inference_stats, part).ns / 1e9
        return totals

    def sample(self, image: Path) -> Sample:
        before, start = self._totals(), time.perf_counter()
        self.inspect(image)
        wall = time.perf_counter() - start
        spent = defaultdict(float, {key: seconds - before[key] for key, seconds in self._totals().items()})
        rows: Sample = defaultdict(float)
        for kind, row in ENGINE_ROWS.items():
            if spent[kind, "success"]:
                rows[row] += spent[kind, "success"] - spent[kind, "queue"]

        def own(steps: Sequence[str], kinds: Sequence[str]) -> float:
            inside = sum(spent[step, "success"] - spent[step, "queue"] for step in steps)
            return inside - sum(spent[kind, "success"] for kind in kinds)

        rows["first look"] = own(("detect", "zoom"), [kind for kind in ENGINE_ROWS if not kind.startswith("sam")])
        rows["BPPC"], rows["outline"] = own(["bppc"], ["sam_encoder"]), own(["admit", "outline"], ["sam_decoder"])
        rows["Triton's queues"] = sum(
            spent[model, "queue"] for model in (*ENGINE_ROWS, "admit", "detect", "zoom", "bppc", "outline")
        )
        rows["transport"] = wall - spent["inspect", "success"]
        return rows


def measure(
    subject: Embedded | Served, images: Sequence[Path], rounds: int
) -> dict[str, tuple[list[Sample], list[float]]]:
    """For parts that pass and parts that do not: their rows, and whole times from other calls with no stopwatch."""
    passed = {image: subject.inspect(image) == "pass" for image in images}  # Engines compile at first use.
    groups: dict[str, tuple[list[Sample], list[float]]] = {}
    for image in sorted(images, key=lambda image: not passed[image]) * rounds:
        samples, whole = groups.setdefault("passes" if passed[image] else "does not pass", ([], []))
        start = time.perf_counter()
        subject.inspect(image)
        whole.append(time.perf_counter() - start)
        samples.append(subject.sample(image))
    return groups


def throughput(subject: Embedded | Served, images: Sequence[Path], concurrency: int) -> float:
    with ThreadPoolExecutor(concurrency) as pool:
        start = time.perf_counter()
        return len(list(pool.map(subject.inspect, images))) / (time.perf_counter() - start)
