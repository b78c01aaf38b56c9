"""What a graph itself says of its gradients: the rule for ties, and which weights are learnt."""

import numpy as np
import pytest
from gradient_support import run_gradients
from onnx_support import add_weights, parse, save
from support import GOLDEN, convert, inspect, node, write_graph

AT_THE_TIE = [np.float32([-1, 0, 1])]


def find_slopes(model, folder):
    return run_gradients(model, AT_THE_TIE, folder, ["x"])[1][0].tolist()


def list_targets(model, pattern):
    gradients = inspect(model, "--grad", pattern)["backward"]["outputs"]
    return {gradient["name"].removeprefix("grad_") for gradient in gradients}


@pytest.mark.parametrize("converted", [None, "json", "tenon"])
@pytest.mark.parametrize(("origin", "slope"), [("Relu", 0), ("", 0), ("Max", 0.5)])
def test_version_1_keeps_its_rule_for_ties(origin, slope, converted, tmp_path):
    zero = {"name": "zero", "type": "f32", "shape": [], "values": [0], "weight": False}
    nodes = [node("max", "x zero", "y", origin=origin)]
    model = write_graph(tmp_path / "old.json", {"x": ("f32", [3])}, nodes, ["y"], [zero])
    if converted:
        model = convert(model, tmp_path / f"new.{converted}")
    assert find_slopes(model, tmp_path) == [0, slope, 1]


@pytest.mark.parametrize("form", ["json", "tenon"])
def test_version_2_keeps_its_meaning(form, tmp_path):
    model = GOLDEN / f"version_2.{form}"
    assert find_slopes(model, tmp_path) == [0, 1, 6]
    assert list_targets(model, "@weights") == {"scale"}


@pytest.mark.parametrize("form", ["onnx", "tenon"])
def test_running_statistics_are_learnt_only_by_name(form, tmp_path):
    proto = parse("(float[2, 3] x) => (y) { y = BatchNormalization(x, n_s, n_b, n_m, n_v) }")
    weights = {f"n_{letter}": np.float32([1, 2, 3]) for letter in "sbmv"}
    model = save(add_weights(proto, weights), tmp_path)
    if form == "tenon":
        model = convert(model, tmp_path / "model.tenon")
    assert list_targets(model, "@weights") == list_targets(model, "n_*") == {"n_s", "n_b"}
    assert list_targets(model, "n_m") == {"n_m"}
