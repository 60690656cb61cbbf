"""Each preset's networks at full size, with random weights, in eager PyTorch. For timing only.

The vision transformers are plain torch, with the real ones' widths, depths and windows. Grounding DINO and SAM's
decoder are transformers' own classes, and are left out where that package is missing.
"""

import importlib.util
import sys
import time
from collections.abc import Callable
from pathlib import Path

import torch
from torch import Tensor, nn

sys.path.append(str(Path(__file__).parents[1]))  # for a machine where Flawscope is not installed

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
# width, heads, layers, patches across, px to a patch
_CLIP_L, _SAM_B, _SAM_H = (1024, 16, 24, 24, 14), (768, 12, 12, 14, 16), (1280, 16, 32, 64, 16)
_ENCODERS = {"fast": (384, 6, 9, 32, 14), "dcs": _CLIP_L, "expert-zoom": _CLIP_L}
_SAMS = {"fast": _SAM_B, "dcs": _SAM_H}
_WINDOW = 14


class Vit(nn.Module):
    def __init__(self, width: int, heads: int, layers: int, side: int, patch_px: int, *, windows: bool = False) -> None:
        super().__init__()
        self.patches, self.side = nn.Conv2d(3, width, patch_px, patch_px), side
        block = (width, heads, 4 * width, 0.0, "gelu")
        self.blocks = nn.ModuleList(
            nn.TransformerEncoderLayer(*block, batch_first=True, norm_first=True) for _ in range(layers)
        )
        self.windowed = [windows and (i + 1) % (layers // 4) > 0 for i in range(layers)]
        self.pixels = torch.randn(1, 3, side * patch_px, side * patch_px)

    def forward(self) -> Tensor:
        grid, count = self.patches(self.pixels).permute(0, 2, 3, 1), -(-self.side // _WINDOW)
        for block, windowed in zip(self.blocks, self.windowed, strict=True):
            if not windowed:
                grid = block(grid.flatten(1, 2)).reshape(grid.shape)
                continue
            padded = nn.functional.pad(grid, (0, 0, *(0, count * _WINDOW - self.side) * 2))
            cut = padded.reshape(count, _WINDOW, count, _WINDOW, -1).transpose(1, 2)
            seen = block(cut.reshape(count**2, _WINDOW**2, -1)).reshape(cut.shape)
            grid = seen.transpose(1, 2).reshape(padded.shape)[:, : self.side, : self.side]
        return grid


def device_name() -> str:
    return torch.cuda.get_device_name() if DEVICE == "cuda" else "no GPU"


def _networks(preset: str) -> dict[str, Callable[[], object]]:
    from flawscope.learning.adci import Adci

    side = _ENCODERS[preset][3]
    adci, grid, text = Adci(64, 16).eval(), torch.randn(1, 64, side, side), torch.randn(1, 2, 64)
    networks: dict[str, Callable[[], object]] = {"image encoder": Vit(*_ENCODERS[preset]).eval()}
    if preset not in _SAMS:
        return networks
    networks["ADCI"] = lambda: [adci(grid, text) for _ in range(4 if preset == "dcs" else 3)]
    networks["SAM encoder"] = Vit(*_SAMS[preset], windows=True).eval()
    if not importlib.util.find_spec("transformers"):
        print("transformers is missing, so Grounding DINO and SAM's decoder are not timed.", file=sys.stderr)
        return networks
    import transformers
    from transformers.models.sam.modeling_sam import SamMaskDecoder

    config = transformers.SamMaskDecoderConfig()
    config._attn_implementation = "sdpa"
    decoder = SamMaskDecoder(config).eval()
    embedding, points = torch.randn(1, 256, _SAMS[preset][3], _SAMS[preset][3]), torch.randn(1, 1, 8, 256)
    networks["SAM decoder"] = lambda: decoder(embedding, embedding, points, embedding, multimask_output=True)
    if preset == "dcs":
        detector = transformers.GroundingDinoForObjectDetection(transformers.GroundingDinoConfig()).eval()
        pixels, words = torch.randn(1, 3, 800, 800), torch.tensor([[101, *[2000, 2001, 1012] * 12, 102]])
        networks["Grounding DINO"] = lambda: detector(pixels, words)
    return networks


def _seconds(*calls: Callable[[], object]) -> float:
    start = time.perf_counter()
    for call in calls:
        call()
    if DEVICE == "cuda":
        torch.cuda.synchronize()
    return time.perf_counter() - start


def timed(preset: str, rounds: int) -> tuple[list[dict[str, float]], list[float]]:
    """Each network alone, and all in a row."""
    with torch.device(DEVICE), torch.inference_mode():
        networks = _networks(preset)
        _seconds(*networks.values())
        count = rounds * (20 if DEVICE == "cuda" else 1)
        samples = [{row: _seconds(call) for row, call in networks.items()} for _ in range(count)]
        return samples, [_seconds(*networks.values()) for _ in range(count)]
