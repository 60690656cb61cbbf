"""Serving the pipeline through Triton: its tensors, configs and Python backends, and launching the server."""
