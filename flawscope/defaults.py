"""Defaults that the library and the command line share. It imports nothing, so `--help` stays quick."""

PRESET = "fast"
FALSE_REJECT_RATE = 0.05
SHOTS = 4
GRPC_PORT, HTTP_PORT, METRICS_PORT = 8001, 8000, 8002
MAX_QUEUE = 32
IMAGE_BUDGET_GB = 10.0
RECORDS_VARIABLE, IMAGE_BUDGET_VARIABLE = "FLAWSCOPE_RECORDS", "FLAWSCOPE_IMAGE_BUDGET_GB"
