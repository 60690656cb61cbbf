from flawscope import pipeline
from flawscope.serving.backends import StepBackend, Tensors, pack, unpack


class TritonPythonModel(StepBackend):
    def answer(self, inputs: Tensors, wanted: list[str]) -> Tensors:
        return pack(pipeline.prompt(unpack(inputs), self.calibration(inputs).facts, self.engine))
