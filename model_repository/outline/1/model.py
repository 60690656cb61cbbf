import json

import numpy as np

from flawscope.calibration.artifact import Calibration
from flawscope.inference import pipeline
from flawscope.runtimes.engine import Engines
from flawscope.serving.backends import StepBackend, Tensors, strings, unpack


class TritonPythonModel(StepBackend):
    def step(self, inputs: Tensors, calibration: Calibration, engines: Engines) -> Tensors:
        result = pipeline.outline(unpack(inputs), calibration, engines)
        return {
            "VERDICT": strings(result.verdict.encode()),
            "SCORE": np.array([result.score], np.float32),
            "REPORT": strings(json.dumps(result.summary()).encode()),
            "MASK": result.mask[:0, :0] if result.verdict == "pass" else result.mask,
            "ANOMALY_MAP": result.anomaly_map,
        }
