from flawscope.serving.backends import EngineBackend


class TritonPythonModel(EngineBackend):
    pass
