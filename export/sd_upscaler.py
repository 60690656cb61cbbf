"""The Stable Diffusion x4 upscaler. It runs in torch, so its entry in the cache is the pipeline itself."""

from pathlib import Path

from flawscope.errors import EngineError
from flawscope.models.networks import Network
from flawscope.runtimes.diffusion import PIPELINE, load_pipeline
from flawscope.runtimes.graphs import GraphCard


def write(network: Network, weights: Path, graph: Path) -> GraphCard:
    if not (weights / "model_index.json").exists():
        raise EngineError(f"{weights} holds no diffusers pipeline. Name the Stable Diffusion x4 upscaler.")
    load_pipeline(weights).save_pretrained(graph.parent / PIPELINE)
    return GraphCard()
