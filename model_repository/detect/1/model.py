import numpy as np

from flawscope.calibration.artifact import Calibration
from flawscope.inference import pipeline
from flawscope.runtimes.engine import Engines
from flawscope.serving.backends import StepBackend, Tensors, pack, pages


class TritonPythonModel(StepBackend):
    def step(self, inputs: Tensors, calibration: Calibration, engines: Engines) -> Tensors:
        boxes = [np.frombuffer(page, np.float32).reshape(-1, 4) for page in inputs.get("BOXES", ())]
        findings = pipeline.detect(*pages(inputs), calibration, engines, boxes or None)
        return {**pack(findings), "ORIGINAL": inputs["IMAGE"]}
