"""anomalib's AnomalyDINO, in a venv of its own. Each line "FORM PATH" on standard input is answered with seconds."""

import os
import sys
import tempfile
import time

os.environ["CI"] = "true"  # which switches OpenVINO's telemetry off
answers = os.fdopen(os.dup(1), "w", buffering=1)
os.dup2(2, 1)  # The libraries print.

if __name__ == "__main__":
    import cv2
    import torch
    from anomalib.data.utils import read_image
    from anomalib.deploy import OpenVINOInferencer
    from anomalib.models import AnomalyDINO
    from PIL import Image

    torch.set_grad_enabled(False)
    preparing = AnomalyDINO.configure_pre_processor(image_size=(448, 448))
    peer = AnomalyDINO(pre_processor=preparing, post_processor=False, evaluator=False, visualizer=False)

    def in_torch(path: str) -> object:
        return peer.model(preparing.transform(read_image(path, as_tensor=True).unsqueeze(0)))

    peer.train()  # In this mode a call stores the image's patches.
    for reference in sys.argv[1:]:
        in_torch(reference)
    peer.fit()
    peer.eval()
    with tempfile.TemporaryDirectory() as scratch:
        size = Image.open(sys.argv[1]).size
        graph = peer.to_openvino(scratch, input_size=size[::-1])
        exported = OpenVINOInferencer(graph, device="CPU", config={"CACHE_DIR": ""})

    def in_openvino(path: str) -> object:
        """The export takes one size."""
        image = read_image(path)
        return exported.predict(image if image.shape[1::-1] == size else cv2.resize(image, size))

    forms = {"torch": in_torch, "openvino": in_openvino}
    for line in sys.stdin:
        form, path = line.rstrip("\n").split(" ", 1)
        start = time.perf_counter()
        forms[form](path)
        print(time.perf_counter() - start, file=answers)
