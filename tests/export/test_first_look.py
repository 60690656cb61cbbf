"""The graphs that ship in the package, against the functions that they are exported from."""

from collections import Counter
from functools import cache

import numpy as np
import onnx
import pytest
from helpers import plate

from flawscope.export import first_look
from flawscope.inference import graphs, pipeline
from flawscope.runtimes.graphs import built_in_file
from flawscope.runtimes.onnxruntime import OnnxRuntimeEngine, ort
from flawscope.runtimes.resident import Resident
from flawscope.runtimes.target import choose

STALE = "Run `python -m flawscope.export.first_look`."
examples = cache(first_look.examples)


@pytest.mark.parametrize("name", graphs.GRAPHS)
@pytest.mark.parametrize(
    "sizes", [((900, 900, 3), (32, 32), 14, 384, 4), ((20, 31), (2, 3), 8, 32, 2), ((300, 500), (39, 61), 16, 64, 1)]
)
def test_a_shipped_graph_computes_what_its_function_does_at_any_size(name, sizes):
    inputs = examples(*sizes)[name]
    expected = graphs.GRAPHS[name](**inputs)
    found = map(np.asarray, graphs.run(choose().engine, name, *expected, **inputs))
    for ours, theirs in zip(found, expected.values(), strict=True):
        assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype), STALE
        # A few values round the other way, or have two neighbours that tie.
        assert np.isclose(ours, theirs, 1e-3, 1e-4).mean() > 0.99, STALE


def test_export_gives_the_shipped_graph_and_leaves_no_path_in_it(tmp_path):
    first_look.write("surface", examples(*first_look.TRACED)["surface"], fresh := tmp_path / "surface.onnx")
    inputs = examples((20, 31), (2, 3), 8, 32, 2)["surface"]
    ours, shipped = (OnnxRuntimeEngine(x).run(inputs, ["heat"])[0] for x in (fresh, built_in_file("surface")))
    np.testing.assert_allclose(ours, shipped, atol=1e-6)
    for graph in (fresh, *map(built_in_file, graphs.GRAPHS)):
        onnx.checker.check_model(graph)
        assert b".py" not in graph.read_bytes()


def test_of_a_clean_part_the_host_reads_only_small_maps_and_the_bank_goes_to_the_device_once(inspector, monkeypatch):
    calibration, answers, sent = inspector.calibration, [], Counter()
    encoder = calibration.metadata.preset.encoder
    on_device = OnnxRuntimeEngine(inspector.target.graph_file(encoder), resident=True)

    class Watched:
        def __init__(self, network):
            self.engine = on_device if network == encoder else inspector.engines(network)

        def run(self, inputs, outputs):
            answers.extend(found := self.engine.run(inputs, outputs))
            return found

    def send(array, *where, usual=ort.OrtValue.ortvalue_from_numpy):
        sent[array.shape] += 1
        return usual(array, *where)

    monkeypatch.setattr(ort.OrtValue, "ortvalue_from_numpy", send)
    for _ in range(2):
        answers.clear()
        assert pipeline.inspect([plate(50)], "it", calibration, Watched).verdict == "pass"
    assert all(isinstance(each, Resident) for each in answers)
    read = sum(each.host.nbytes for each in answers if each.host is not None)
    assert 0 < read < 200_000 < 2_000_000 < sum(np.asarray(each).nbytes for each in answers)
    assert sent[(*plate(50).shape, 1)] == 2 > sent[calibration.fitted.memory.descriptors.shape]
