"""The decompositions of sorting, scans and suppression, which only a GPU runs."""

import pytest
from algorithm_graph import write_algorithms
from gpu_support import DEVICES, find_drivers
from onnx_support import assert_same
from support import run_model

find_drivers()


@pytest.mark.parametrize("device", DEVICES)
def test_the_algorithms_match_the_reference(device, tmp_path):
    graph, inputs = write_algorithms(tmp_path, boxes=200)
    expected = run_model(graph, inputs, tmp_path, "--reference")
    assert_same(run_model(graph, inputs, tmp_path, "--device", device), expected)
