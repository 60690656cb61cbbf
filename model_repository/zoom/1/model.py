from flawscope import pipeline
from flawscope.calibration import Calibration
from flawscope.runtimes.engine import Engines
from flawscope.serving.backends import StepBackend, Tensors, pack, unpack


class TritonPythonModel(StepBackend):
    def step(self, inputs: Tensors, calibration: Calibration, engines: Engines) -> Tensors:
        return pack(pipeline.zoom(unpack(inputs), calibration, engines))
