"""Running ONNX graphs. The pipeline sees only `Engine`."""
