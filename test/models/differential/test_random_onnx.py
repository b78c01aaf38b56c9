"""Random ONNX graphs against ONNX Runtime, which shares no code with Tenon."""

import numpy as np
import pytest
from onnx_graphs import generate
from onnx_support import save
from support import list_seeds, run_model


def compare(graph, folder, *flags, subscripts=None):
    inputs = {x.name: x.values for x in graph.inputs}
    results = run_model(save(graph.finish(), folder), inputs, folder, "--cpu", "native", *flags)
    graph.check(results, subscripts)


@pytest.mark.parametrize("seed", list_seeds(80))
def test_graph(seed, tmp_path):
    compare(generate(seed), tmp_path)


SLICES = {
    ":": np.s_[:],
    "-1:": np.s_[-1:],
    ":2": np.s_[:2],
    "1::2": np.s_[1::2],
    "::-1": np.s_[::-1],
}


@pytest.mark.parametrize("seed", list_seeds(20))
def test_slices_of_the_outputs(seed, tmp_path):
    graph, random = generate(seed), np.random.default_rng(seed)
    texts = {y.name: random.choice(list(SLICES), y.values.ndim) for y in graph.outputs}
    flags = [
        f"--output-tensor={y.name}[{','.join([*texts[y.name], '...'])}]" for y in graph.outputs
    ]
    subscripts = {name: tuple(map(SLICES.get, axes)) for name, axes in texts.items()}
    compare(graph, tmp_path, *flags, subscripts=subscripts)
