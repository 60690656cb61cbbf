from flawscope import pipeline
from flawscope.images import read_pages
from flawscope.serving.backends import StepBackend, Tensors, pack


class TritonPythonModel(StepBackend):
    def answer(self, inputs: Tensors, wanted: list[str]) -> Tensors:
        calibration, name = self.calibration(inputs), "The image"
        return pack(pipeline.detect(read_pages(inputs["IMAGE"].item(), name), name, calibration, self.engine))
