import numpy as np

from flawscope import pipeline
from flawscope.serving.backends import StepBackend, Tensors, pack


class TritonPythonModel(StepBackend):
    def answer(self, inputs: Tensors, wanted: list[str]) -> Tensors:
        calibration = self.calibration(inputs)
        boxes = [np.frombuffer(page, np.float32).reshape(-1, 4) for page in inputs.get("BOXES", ())]
        return pack(pipeline.detect(*self.pages(inputs), calibration, self.engine, boxes or None))
