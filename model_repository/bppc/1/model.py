from flawscope.calibration.artifact import Calibration
from flawscope.inference import pipeline
from flawscope.runtimes.engine import Engines
from flawscope.serving.backends import StepBackend, Tensors, pack, unpack


class TritonPythonModel(StepBackend):
    def step(self, inputs: Tensors, calibration: Calibration, engines: Engines) -> Tensors:
        return pack(pipeline.prompt(unpack(inputs), calibration.metadata, engines))
