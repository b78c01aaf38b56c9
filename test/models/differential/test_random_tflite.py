"""Random TFLite graphs against LiteRT's reference kernels."""

import itertools

import pytest
from support import list_seeds, run_model
from tflite_graphs import generate
from tflite_support import assert_matches, run_litert


def find_runnable(seed, folder):
    """LiteRT lacks some types and empty outputs, so a seed stands for its first graph that runs."""
    for attempt in itertools.count():
        generator = generate(1000 * seed + attempt)
        path = generator.model.save(folder)
        try:
            return generator, path, run_litert(path, generator.graph.feeds)
        except (RuntimeError, ValueError):
            continue


@pytest.mark.parametrize("seed", list_seeds(80))
def test_graph(seed, tmp_path):
    generator, path, expected = find_runnable(seed, tmp_path)
    graph = generator.graph
    results = run_model(path, graph.feeds, tmp_path, "--cpu", "native")
    for actual, wanted, steps, tensor in zip(
        results, expected, generator.steps, graph.stored.outputs, strict=True
    ):
        assert_matches([actual], [wanted], 1e-5, steps, [graph.stored.tensors[tensor].name])
