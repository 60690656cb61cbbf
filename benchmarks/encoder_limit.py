"""How near `fast`'s INT8 encoder comes to the rate of one large matrix product, on a CPU with bf16 and VNNI."""

import numpy as np
from timing import seconds

from flawscope.models.presets import PRESETS
from flawscope.runtimes.openvino import ov
from flawscope.runtimes.target import choose

SIDE, TOKENS, WIDTH, BLOCKS = 2048, 1024, 384, 9


if __name__ == "__main__":
    square = np.random.default_rng(0).random((SIDE, SIDE), np.float32)
    given = ov.opset13.parameter(square.shape, np.float32)
    model = ov.Model([ov.opset13.matmul(given, ov.opset13.constant(square), False, True)], [given])
    product = ov.Core().compile_model(model, "CPU", {"INFERENCE_PRECISION_HINT": "bf16"}).create_infer_request()
    encoder = choose("openvino", "int8").engine(PRESETS["fast"].encoder)
    inputs = {"pixels": np.zeros((1, 448, 448, 3), np.uint8), "kept": np.arange(TOKENS - 1)[None]}
    works = (lambda: product.infer([square], True, True), lambda: encoder.run(inputs, ["stages"]))
    plain, encoding = np.median([list(map(seconds, works)) for _ in range(30)], axis=0)
    linear, attention = TOKENS * 12 * WIDTH**2, 2 * TOKENS**2 * WIDTH
    # An INT8 instruction does twice a bf16 one's multiplications. The first block and attention are bf16.
    limit = (linear * (1 + (BLOCKS - 1) / 2) + BLOCKS * attention) * plain / SIDE**3
    print(f"bf16: {SIDE**3 / plain / 1e9:.0f} GMAC/s. At that rate the encoder's products take {1000 * limit:.0f} ms.")
    print(f"It takes {1000 * encoding:.0f} ms with nothing skipped, which is {limit / encoding:.0%} of the limit.")
