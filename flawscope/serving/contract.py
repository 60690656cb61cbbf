"""The Triton models that hold the pipeline's steps, and the ensembles that chain them."""

from flawscope.networks import Signature, Tensor

RECIPE = Tensor("RECIPE", "bytes", (1,))
IMAGE = Tensor("IMAGE", "bytes", (1,))
FINDINGS = Tensor("FINDINGS", "bytes", (-1,))  # one packed Finding for each page

PUBLIC = Signature(
    inputs=(RECIPE, IMAGE),
    outputs=(
        Tensor("VERDICT", "bytes", (1,)),
        Tensor("SCORE", "float32", (1,)),
        Tensor("REPORT", "bytes", (1,)),
        Tensor("MASK", "bool", (-1, -1)),
        Tensor("ANOMALY_MAP", "float32", (-1, -1)),
    ),
)

STEPS = {
    "detect": Signature((RECIPE, IMAGE), (FINDINGS,)),
    "report": Signature((RECIPE, FINDINGS), PUBLIC.outputs),
}
# A step that waits for an engine would hold up the next request's decoding, so it runs more than once.
INSTANCES = {"detect": 2}

ENSEMBLES = {"inspect": ("detect", "report")}

MAX_BATCH = 8  # of an engine
