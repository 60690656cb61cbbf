"""The Triton models that hold the pipeline's steps, and the ensembles that chain them."""

from dataclasses import replace

from flawscope.models.networks import Signature, Tensor

RECIPE = Tensor("RECIPE", "bytes", (1,))
IMAGE = Tensor("IMAGE", "bytes", (1,))
FINDINGS = Tensor("FINDINGS", "bytes", (-1,))  # one packed Finding for each page
BOXES = Tensor("BOXES", "bytes", (-1,))  # for each page, the detector's boxes as float32 [n, 4]
PART_ID = Tensor("PART_ID", "bytes", (1,), optional=True)
MASTER = Tensor("MASTER", "bytes", (1,), optional=True)  # "good" or "bad"
CONTEXT = Tensor("CONTEXT", "bytes", (1,))  # as JSON
ORIGINAL = Tensor("ORIGINAL", "bytes", (1,))  # IMAGE again, for the records
MAX_PART_ID = 256  # bytes
ADMIT, DETECT, WATCHDOG = "admit", "detect", "watchdog"

PUBLIC = Signature(
    inputs=(RECIPE, IMAGE, PART_ID, MASTER),
    outputs=(
        Tensor("VERDICT", "bytes", (1,)),
        Tensor("SCORE", "float32", (1,)),
        Tensor("REPORT", "bytes", (1,)),
        Tensor("MASK", "bool", (-1, -1)),
        Tensor("ANOMALY_MAP", "float32", (-1, -1)),
    ),
)

STEPS = {
    ADMIT: Signature((RECIPE, PART_ID, MASTER), (CONTEXT,)),
    "ground": Signature((CONTEXT, IMAGE), (CONTEXT, BOXES)),
    DETECT: Signature((CONTEXT, IMAGE, replace(BOXES, optional=True)), (CONTEXT, FINDINGS, ORIGINAL)),
    "zoom": Signature((CONTEXT, FINDINGS), (CONTEXT, FINDINGS)),
    "bppc": Signature((CONTEXT, FINDINGS), (CONTEXT, FINDINGS)),
    "outline": Signature((CONTEXT, FINDINGS, ORIGINAL), PUBLIC.outputs),
    # In no ensemble. It takes JSON: a score from the step that logs a verdict, or a station's status.
    WATCHDOG: Signature(
        tuple(Tensor(name, "bytes", (1,), optional=True) for name in ("SCORED", "STATION")),
        (Tensor("DRIFT", "float32", (1,)),),
    ),
}
# A step that waits for an engine would hold up the next request, and one part's SAM would hold up every good part.
# Every step that sees pixels has a second instance, so that one huge frame cannot hold it.
INSTANCES = {DETECT: 2, "zoom": 2, "bppc": 2, "outline": 2}

ENSEMBLES = {
    "inspect": (ADMIT, DETECT, "zoom", "bppc", "outline"),
    "dcs": (ADMIT, "ground", DETECT, "zoom", "bppc", "outline"),
    "expert-zoom": (ADMIT, DETECT, "zoom", "outline"),
}
