"""Defaults that the library and the command line share. It imports nothing, so `--help` stays quick."""

PRESET = "fast"
FALSE_REJECT_RATE = 0.05
SHOTS = 4
GRPC_PORT, HTTP_PORT, METRICS_PORT = 8001, 8000, 8002
