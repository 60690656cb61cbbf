"""One script for each network, from its torch weights to a checked ONNX graph. They run in a child process."""
