"""Random ONNX graphs against ONNX Runtime, which shares no code with Tenon."""

import numpy as np
import pytest
from onnx_graphs import generate
from onnx_support import save
from support import list_seeds, run_model


@pytest.mark.parametrize("seed", list_seeds(80))
def test_graph(seed, tmp_path):
    graph = generate(seed)
    inputs = {x.name: x.values for x in graph.inputs}
    results = run_model(save(graph.finish(), tmp_path), inputs, tmp_path, "--cpu", "native")
    for actual, y in zip(results, graph.outputs, strict=True):
        sizes = np.abs(y.values[np.isfinite(y.values)].astype(float))
        # One huge element must not excuse the others.
        slack = 0 if y.exact else 3e-5 * np.clip(sizes.max(initial=0), 1, 100)
        relative = 0 if y.exact else 1e-4
        np.testing.assert_allclose(actual, y.values, relative, slack, err_msg=y.name, strict=True)
