"""ONNX graphs from the cache. A missing one is exported by a child process, so that this one never imports torch."""

import subprocess
import sys
from pathlib import Path

from flawscope import cache
from flawscope.errors import EngineError
from flawscope.networks import QUANTISED, Network

GRAPH_FILE, AGREEMENT_FILE, ERROR_FILE = "model.onnx", "agreement.json", "error.txt"


def _is_quantised(network: Network, precision: str) -> bool:
    return precision == "int8" and network.kind in QUANTISED


def graph_key(network: Network, precision: str) -> str:
    code = ["flawscope.export:graph.py", f"flawscope.export:{network.kind}.py"]
    form = "fp32"
    if _is_quantised(network, precision):
        code += ["flawscope.export:int8.py", "flawscope.generated:*.py"]
        form = "int8"
    return f"{network.kind}-{form}-{cache.fingerprint(network.fingerprint(), cache.code_digest(*code))}"


def graph_file(network: Network, precision: str) -> Path:
    """The graph to run at this precision: bf16 is the runtime's doing, on the FP32 graph."""

    def build(folder: Path) -> None:
        quantise = ["--int8-from", str(graph_file(network, "fp32"))] if _is_quantised(network, precision) else []
        command = [sys.executable, "-P", "-m", "flawscope.export", network.model_dump_json(), str(folder), *quantise]
        child = subprocess.run(command, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, check=False)
        if child.returncode:
            told = folder / ERROR_FILE
            cause = told.read_text("utf-8") if told.exists() else f"status {child.returncode}. Is memory or disk short?"
            raise EngineError(f"Exporting {network.kind} from {network.source} failed: {cause}")

    return cache.entry("graphs", graph_key(network, precision), build) / GRAPH_FILE
