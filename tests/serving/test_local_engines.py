from flawscope.models.presets import PRESETS
from flawscope.runtimes.target import Target
from flawscope.serving import local_engines


def test_a_step_loads_an_engine_once_and_drops_it_when_another_precision_has_taken_over(monkeypatch):
    now, (old, new), encoder = [0], (Target("openvino", x) for x in ("int8", "fp32")), PRESETS["fast"].encoder
    monkeypatch.setattr(local_engines.time, "monotonic", lambda: now[0])
    monkeypatch.setattr(Target, "engine", lambda target, _: (target.precision, now[0]))
    engines, found = local_engines.LocalEngines(), []
    for now[0], target in [(0, old), (500, old), (510, new), (520, old), (600, new), (601, old)]:
        found.append(engines.get(target, encoder)[1])
    assert found == [0, 0, 510, 0, 510, 601]
