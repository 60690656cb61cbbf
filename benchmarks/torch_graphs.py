"""The first look's exported modules in torch on a GPU, eagerly and under torch's own graph capture.

python benchmarks/torch_graphs.py

The frame is 900×900 with nothing skipped, and the bank has about 8,192 entries. Weights and features are random.
"""

import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import torch
from transformers import Dinov2Config, Dinov2Model

from flawscope.checks import TAUGHT
from flawscope.export import dinov2_encoder, first_look
from flawscope.inference.graphs import GRAPHS, TILE
from flawscope.models.presets import PRESETS

Call = Callable[[], object]


def encoder() -> Call:
    """In FP16, as on TensorRT."""
    with tempfile.TemporaryDirectory() as weights:
        Dinov2Model(Dinov2Config(hidden_size=384, num_attention_heads=6, image_size=518)).save_pretrained(weights)
        module = dinov2_encoder.prepare(PRESETS["fast"].encoder, Path(weights)).module.eval().half().cuda()
    pixels, kept = torch.zeros(1, 448, 448, 3, dtype=torch.uint8).cuda(), torch.arange(1024)[None].cuda()
    return partial(torch.autocast("cuda", torch.float16)(module), pixels, kept)


def calls() -> dict[str, Call]:
    found: dict[str, Call] = {}
    for name, inputs in first_look.examples((900, 900, 3), (32, 32), 14, 384, 16).items():
        module = first_look.Module(GRAPHS[name])
        found[name] = partial(module, *(torch.tensor(inputs[each]).cuda() for each in module.inputs))
    del found[TAUGHT]  # A new recipe has none.
    return {TILE: found.pop(TILE), "encoder": encoder(), **found}


def milliseconds(call: Call) -> float:
    times = []
    for _ in range(200):
        start = time.perf_counter()
        call()
        torch.cuda.synchronize()
        times.append(1000 * (time.perf_counter() - start))
    return float(np.median(times))


def captured(call: Call) -> Call:
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        call()
    return graph.replay


if __name__ == "__main__":
    each = calls()
    print(f"| Median ms on {torch.cuda.get_device_name()} | Eager | Captured |\n|---|---|---|")
    with torch.inference_mode(), torch.device("cuda"):
        for name, call in (each | {"all in a row": lambda: [one() for one in each.values()]}).items():
            print(f"| {name} | {milliseconds(call):.2f} | {milliseconds(captured(call)):.2f} |", flush=True)
