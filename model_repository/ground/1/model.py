from flawscope.calibration.artifact import Calibration
from flawscope.inference import pipeline
from flawscope.runtimes.engine import Engines
from flawscope.serving.backends import StepBackend, Tensors, pages, strings


class TritonPythonModel(StepBackend):
    def step(self, inputs: Tensors, calibration: Calibration, engines: Engines) -> Tensors:
        boxes = pipeline.ground(*pages(inputs), calibration, engines)
        return {"BOXES": strings(*(page.tobytes() for page in boxes))}
