import json

import numpy as np

from flawscope import pipeline
from flawscope.serving.backends import StepBackend, Tensors, strings, unpack


class TritonPythonModel(StepBackend):
    def answer(self, inputs: Tensors, wanted: list[str]) -> Tensors:
        result = pipeline.outline(unpack(inputs), self.calibration(inputs), self.engine)
        return {
            "VERDICT": strings(result.verdict.encode()),
            "SCORE": np.array([result.score], np.float32),
            "REPORT": strings(json.dumps(result.summary()).encode()),
            "MASK": result.mask[:0, :0] if result.verdict == "pass" else result.mask,
            "ANOMALY_MAP": result.anomaly_map,
        }
