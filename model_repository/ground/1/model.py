from flawscope import pipeline
from flawscope.serving.backends import StepBackend, Tensors, strings


class TritonPythonModel(StepBackend):
    def answer(self, inputs: Tensors, wanted: list[str]) -> Tensors:
        calibration = self.calibration(inputs)
        boxes = pipeline.ground(*self.pages(inputs), calibration, self.engine)
        return {"BOXES": strings(*(page.tobytes() for page in boxes))}
