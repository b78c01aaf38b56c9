"""`./dev bench operators` keeps working. Nothing here looks at its times."""

import sys

import pytest
from onnx_support import open_session
from support import SOURCE, execute

BENCH = SOURCE / "test" / "bench"


@pytest.fixture
def sweep(monkeypatch):
    monkeypatch.syspath_prepend(BENCH)
    return __import__("sweep")


def test_it_checks_times_and_sums_up():
    arguments = ["linear_tiny", "movement/non*o", "--seconds=0", "--rounds=1", "--cpu-time"]
    report = execute(sys.executable, BENCH / "run.py", "operators", *arguments).stdout
    assert "| products/linear_tiny |" in report and "| movement/nonzero |" in report
    assert "Static, 2 cases: a geometric mean" in report and "Dynamic against static" in report


def test_a_case_has_a_static_and_a_dynamic_form(sweep):
    case = sweep.case(
        "a", "t = Add(x, w); y = Mul(t, k)", x="f32[n=5,3] in 1..2", w="const f32[3]", k=0.5
    )
    tensors = sweep.make_tensors(case)
    x, w = tensors["x"].values, tensors["w"].values
    assert 1 <= x.min() < x.max() <= 2
    for is_dynamic, shape in (False, [5, 3]), (True, ["n", 3]):
        session = open_session(sweep.make_model(case, tensors, is_dynamic))
        assert [port.shape for port in session.get_inputs()] == [shape]
        assert (session.run(["y"], {"x": x})[0] == (x + w) * 0.5).all()
