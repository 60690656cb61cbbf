"""The Stable Diffusion x4 upscaler as an engine. It is the one network that inspection runs in torch."""

import threading
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from flawscope.arrays import Array
from flawscope.errors import EngineError
from flawscope.privacy import import_without_telemetry

PIPELINE = "pipeline"  # the folder, in a cache entry
_NOISE_LEVEL = 20  # the pipeline's own default


def load_pipeline(folder: Path) -> Any:
    try:
        diffusers = import_without_telemetry("diffusers")
    except ImportError:
        raise EngineError(
            'The upscaler needs diffusers. Run `pip install ".[diffusion]"` in Flawscope\'s folder, '
            "or use --network upscaler=none."
        ) from None
    for library in (diffusers, import_without_telemetry("transformers")):
        library.utils.logging.disable_progress_bar()
        library.utils.logging.set_verbosity_error()
    pipeline = diffusers.StableDiffusionUpscalePipeline.from_pretrained(folder, local_files_only=True)
    pipeline.set_progress_bar_config(disable=True)
    return pipeline


class DiffusionEngine:
    def __init__(self, entry: Path, steps: int, *, cuda: bool) -> None:
        self._pipeline, self._steps = load_pipeline(entry / PIPELINE).to("cuda" if cuda else "cpu"), steps
        self._lock = threading.Lock()  # The scheduler keeps state during a call.

    def run(self, inputs: Mapping[str, Array], outputs: Sequence[str]) -> list[Array]:
        with self._lock:
            return [np.stack([self._upscaled(pixels) for pixels in inputs["pixels"]])]

    def _upscaled(self, pixels: Array) -> Array:
        import torch

        (image,) = self._pipeline(
            prompt="",
            image=pixels[None].astype(np.float32) / 255,
            num_inference_steps=self._steps,
            guidance_scale=0,  # No text should steer what it draws.
            noise_level=_NOISE_LEVEL,
            generator=torch.Generator().manual_seed(0),
            output_type="np",
        ).images
        if not np.isfinite(image).all():
            raise EngineError("The upscaler gave pixels that are not numbers. Use --network upscaler=none.")
        return np.rint(255 * image).astype(np.uint8)
