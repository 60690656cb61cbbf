"""ONNX graphs from the cache. A missing one is exported by a child process, so that this one never imports torch."""

import subprocess
import sys
from importlib import resources
from pathlib import Path

import cv2
from pydantic import BaseModel

from flawscope.errors import EngineError
from flawscope.io import cache
from flawscope.models.networks import Network

GRAPH_FILE, CARD_FILE, TOKENIZER_FILE, ERROR_FILE = "model.onnx", "card.json", "tokenizer.json", "error.txt"
SEVEN_BITS = "int8w7"  # the form whose weights have 7
FUSED = "+fused"  # after an INT8 form: as ONNX Runtime runs it on a CPU
_CV_CPU_AVX2, _CV_CPU_AVX_512VNNI = 11, 23
# The code that shapes a graph, besides its own script.
_HEAD_CODE = [f"flawscope.learning:{name}.py" for name in ("head", "adci", "fineprompt", "star")]
_SAM_CODE = ["flawscope.export:sam_checkpoint.py", "flawscope.export:checkpoints.py"]
_ALSO_SHAPED_BY = {
    "dinov2_encoder": ["flawscope.export:vit.py"],
    "clip_encoder": ["flawscope.export:vit.py"],
    "text_encoder": ["flawscope.learning:text.py"],
    "prompt_tokens": _HEAD_CODE,
    "adci_head": _HEAD_CODE,
    "star_graph": _HEAD_CODE,
    "expert": [],
    "sd_upscaler": [],
    "grounding_dino": ["flawscope.export:grounding_dino_checkpoint.py", "flawscope.export:checkpoints.py"],
    "sam_encoder": _SAM_CODE,
    "sam_decoder": _SAM_CODE,
}


def cpu_int8_form() -> str:
    """Without VNNI, a CPU's 8-bit multiply saturates on full-range weights."""
    return "int8" if cv2.checkHardwareSupport(_CV_CPU_AVX_512VNNI) else SEVEN_BITS


def cpu_has_only_avx2() -> bool:
    return cv2.checkHardwareSupport(_CV_CPU_AVX2) and cpu_int8_form() == SEVEN_BITS


class GraphCard(BaseModel):
    """What export learned of a network."""

    relative_error: dict[str, float] = {}  # of each output: against torch, or for INT8 against FP32
    digest: str = ""  # of the weights, wherever they came from
    patch_px: int = 0
    token_width: int = 0
    int8_share: float = 0  # of its multiplications


def _own_images(network: Network, form: str, int8_images: str) -> str:
    """SAM sees crops around flaws, which the user's good images do not hold."""
    return int8_images if form.startswith("int8") and not network.side else ""


def graph_key(network: Network, form: str, int8_images: str = "") -> str:
    """`form` is fp32, fp16, int8, int8w7, int8+fp16, or either INT8 one with +fused."""
    code = ["flawscope.export:graph.py", f"flawscope.export:{network.kind}.py", *_ALSO_SHAPED_BY[network.kind]]
    code += ["flawscope.export:int8.py", "flawscope.export:samples.py", "flawscope.generated:*.py"] * ("int8" in form)
    code += ["flawscope.export:fp16.py"] * ("fp16" in form) + ["flawscope.export:fused.py"] * (FUSED in form)
    how = [_own_images(network, form, int8_images)] * ("int8" in form)
    return f"{network.kind}-{form}-{cache.fingerprint(network.fingerprint(), cache.code_digest(*code), *how)}"


def graph_file(network: Network, form: str = "fp32", int8_images: str = "") -> Path:
    def build(folder: Path) -> None:
        command = [sys.executable, "-P", "-m", "flawscope.export", network.model_dump_json(), str(folder), form]
        if form != "fp32":
            source = graph_file(network, form.rpartition("+")[0] or "fp32", int8_images)
            command += [f"--source={source}", f"--images={_own_images(network, form, int8_images)}"]
        child = subprocess.run(command, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, check=False)
        if child.returncode:
            told = (folder / ERROR_FILE).read_text("utf-8") if (folder / ERROR_FILE).exists() else ""
            cause = told or f"status {child.returncode}. Is memory or disk short?"
            raise EngineError(f"Exporting {network.kind} from {network.source} failed: {cause}")

    return cache.entry("graphs", graph_key(network, form, int8_images), build) / GRAPH_FILE


def built_in_file(name: str) -> Path:
    return Path(str(resources.files("flawscope") / "data" / "graphs" / f"{name}.onnx"))


def graph_card(network: Network, form: str = "fp32", int8_images: str = "") -> GraphCard:
    return GraphCard.model_validate_json(graph_file(network, form, int8_images).with_name(CARD_FILE).read_bytes())
