"""Sizes that nothing in the graph bounds, on both GPU backends, against ONNX Runtime."""

import os

import numpy as np
import pytest
from gpu_support import DEVICES, find_drivers
from loaded_model import CallError, LoadedModel
from onnx_support import assert_same, open_session, parse, save, write_data_set
from support import tenon

find_drivers()

each_device = pytest.mark.parametrize("device", DEVICES)
RANDOM = np.random.default_rng(0)

# Two outputs live in the context, in different arenas, and one goes to the caller.
STRETCH = parse("""(float[n, 3] x, int64[2] times, int64 count) => (y, total, steps)
    <int64 zero = {0}, int64 one = {1}> {
    tiled = Tile(x, times)
    y = Softmax<axis = 0>(tiled)
    total = ReduceL1(y)
    steps = Range(zero, count, one) }""")


def stretch(rows, times, count):
    return [RANDOM.standard_normal((rows, 3), np.float32), np.int64(times), np.array(count)]


def expect(model, inputs):
    names = [entry.name for entry in model.graph.input]
    return open_session(model).run(None, dict(zip(names, inputs, strict=True)))


@each_device
def test_a_context_grows_and_shrinks(device, tmp_path):
    compiled = LoadedModel(save(STRETCH, tmp_path), tmp_path, "--device", device)
    with pytest.raises(CallError, match=r'DEVICE_ERROR: node "tiled".*binds at most'):
        compiled(*stretch(2, [2**30, 2**20], 1))
    for call in (2, [3, 1], 5), (40, [50, 2], 0), (1, [1, 0], 70000), (2, [3, 1], 5):
        inputs = stretch(*call)
        assert_same(compiled(*inputs), expect(STRETCH, inputs), 1e-4)


@each_device
def test_an_arena_that_grows_in_each_iteration(device, tmp_path):
    model = parse("""(int64 count) => (y) <bool yes = {1}, int64 one = {1}, int64 zero = {0}> {
        end, y = Loop(count, yes, one) <body = b(int64 i, bool c, int64 n) => (go, next, sum) {
            all = Range(zero, n, one)
            sums = CumSum(all, zero)
            sum = ReduceSum<keepdims = 0>(sums)
            next = Add(n, n)
            go = Identity(c) }> }""")
    compiled = LoadedModel(save(model, tmp_path), tmp_path, "--device", device)
    for count in np.array(4), np.array(10):
        assert_same(compiled(count), expect(model, [count]))


def test_an_arena_that_is_split_over_buffers(tmp_path):
    inputs = stretch(10, [30, 1], 400)
    write_data_set(tmp_path, 0, inputs, expect(STRETCH, inputs))
    limits = {"TENON_GPU_LIMITS": "buffer_size=4096,binding_size=4096"}
    flags = ["--device", "webgpu", "--data", tmp_path, "-O0"]
    tenon("check", save(STRETCH, tmp_path), *flags, env=os.environ | limits)
