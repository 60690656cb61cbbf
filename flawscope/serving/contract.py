"""The Triton models that hold the pipeline's steps, and the ensembles that chain them."""

from dataclasses import replace

from flawscope.networks import Signature, Tensor

RECIPE = Tensor("RECIPE", "bytes", (1,))
IMAGE = Tensor("IMAGE", "bytes", (1,))
FINDINGS = Tensor("FINDINGS", "bytes", (-1,))  # one packed Finding for each page
BOXES = Tensor("BOXES", "bytes", (-1,))  # for each page, the detector's boxes as float32 [n, 4]
# The first step names the current catalogue, and the others keep to it. So a swap never falls inside a request.
CATALOGUE = Tensor("CATALOGUE", "bytes", (1,))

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
    "ground": Signature((RECIPE, IMAGE), (CATALOGUE, BOXES)),
    "detect": Signature(
        (RECIPE, IMAGE, replace(CATALOGUE, optional=True), replace(BOXES, optional=True)), (CATALOGUE, FINDINGS)
    ),
    "zoom": Signature((RECIPE, CATALOGUE, FINDINGS), (FINDINGS,)),
    "bppc": Signature((RECIPE, CATALOGUE, FINDINGS), (FINDINGS,)),
    "outline": Signature((RECIPE, CATALOGUE, FINDINGS), PUBLIC.outputs),
}
# A step that waits for an engine would hold up the next request, and one part's SAM would hold up every good part.
INSTANCES = {"detect": 2, "zoom": 2, "bppc": 2}

ENSEMBLES = {
    "inspect": ("detect", "zoom", "bppc", "outline"),
    "dcs": ("ground", "detect", "zoom", "bppc", "outline"),
    "expert-zoom": ("detect", "zoom", "outline"),
}
