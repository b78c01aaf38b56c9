"""TFLite's operators that draw from the context. test_tflite_operators.py has the generator of
bits, whose results are LiteRT's own."""

import numpy as np
import pytest
from loaded_model import LoadedModel
from random_support import assert_counts, assert_distributed, assert_independent, normal_share
from support import tenon
from tflite_control_cases import handle
from tflite_support import Model, run_litert

COUNT = 20_000
LOGITS = np.float32([[0, 1, -np.inf, 2], [3, 3, 3, 0]])


@pytest.mark.parametrize("engine", ["tenon", "litert"])
def test_distributions_and_seeds(engine, tmp_path):
    """What holds for LiteRT holds for Tenon, with shapes that are data."""
    model = Model()
    g = model.main
    shape, count = g.input(np.int32([4, COUNT // 4])), g.input(np.array(COUNT, np.int32))
    for seed2 in 2, 2, 3:
        g.show("RANDOM_UNIFORM", shape, to=np.float32, seed=1, seed2=seed2)
    g.show("RANDOM_STANDARD_NORMAL", shape, to=np.float32, seed=4)
    g.show("MULTINOMIAL", g.input(LOGITS, dynamic=[0]), count, to=np.int64, seed=5)
    for _ in range(2):
        g.show("RANDOM_UNIFORM", shape, to=np.float32)
    path = model.save(tmp_path)
    first, same, other, normal, classes, *unseeded = (
        run_litert(path, g.feeds) if engine == "litert" else LoadedModel(path, tmp_path)(*g.feeds)
    )
    assert (first.shape, classes.shape, classes.dtype) == ((4, COUNT // 4), (2, COUNT), np.int64)
    np.testing.assert_array_equal(first, same)
    assert (unseeded[0] != unseeded[1]).any()
    assert_independent([first, other, normal])
    assert_distributed(first, lambda x: x)
    assert_distributed(normal, normal_share)
    for row, weights in zip(classes, np.exp(LOGITS.astype(np.float64)), strict=True):
        assert_counts(row, weights / weights.sum())


def test_a_variable_gathers_noise(tmp_path):
    model = Model()
    g, start = model.main, model.graph()
    start.multiple("ASSIGN_VARIABLE", [handle(start, "total"), np.zeros(8, np.float32)], [])
    g.multiple("CALL_ONCE", [], [], initSubgraphIndex=start.index)
    variable, noise = handle(g, "total"), g.show("RANDOM_UNIFORM", [8], to=np.float32)
    total = g.show("ADD", g.op("READ_VARIABLE", variable, to=np.float32), noise)
    g.multiple("ASSIGN_VARIABLE", [variable, total], [])
    compiled = LoadedModel(model.save(tmp_path), tmp_path)
    (first, _), (second, both) = compiled(), compiled()
    assert (first != second).all()
    np.testing.assert_array_equal(both, first + second)


@pytest.mark.parametrize(
    "state, kind, shape, algorithm, message",
    [
        (np.uint64([1, 2, 3]), np.uint32, [4], 2, "must be u64[2]"),
        (np.int32([1, 2]), np.uint32, [4], 1, "must be u64[2]"),
        (np.uint64([1, 2]), np.float32, [4], 1, "32 or 64 bits, not f32"),
        (np.uint64([1, 2]), np.uint32, [-4], 1, "negative"),
        (np.uint64([1, 2]), np.uint32, [4], 9, "no algorithm 9"),
    ],
)
def test_a_damaged_generator_of_bits(state, kind, shape, algorithm, message, tmp_path):
    model = Model()
    g = model.main
    _, bits = g.multiple(
        "STABLEHLO_RNG_BIT_GENERATOR", [g.input(state)], [np.uint64, kind], algorithm=algorithm
    )
    bits.stored.shape = shape
    g.output(bits)
    assert message in tenon("inspect", model.save(tmp_path), status=1).stderr
