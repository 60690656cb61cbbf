from flawscope import pipeline
from flawscope.serving.backends import StepBackend, Tensors, pack, unpack


class TritonPythonModel(StepBackend):
    def answer(self, inputs: Tensors, wanted: list[str]) -> Tensors:
        return pack(pipeline.zoom(unpack(inputs), self.calibration(inputs), self.engine))
