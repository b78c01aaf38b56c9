"""Tensors of more than 2^32 elements, in a few MiB of memory. An input is mostly pages that nobody
has written, and an output mostly one chunk that is mapped again and again. Only the rows around
2^31, 2^32 and both ends are real, and an index that wrapped would miss them."""

import ctypes
import math
import mmap
import os

import numpy as np
import pytest
from loaded_model import CallError, LoadedModel
from onnx_support import parse, save
from support import node, write_graph

ROWS, COLUMNS = 2**16 + 4, 2**16
PROBES = [0, 1, 2**15 - 1, 2**15, 2**16 - 1, 2**16, ROWS - 2, ROWS - 1]
CHUNK = 2**20
MAP_FIXED, MAP_NORESERVE = 0x10, 0x4000

static_and_dynamic = pytest.mark.parametrize("rows", [ROWS, "rows"])


def reserve(shape, dtype):
    size = math.prod(shape) * np.dtype(dtype).itemsize
    memory = mmap.mmap(-1, size, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | MAP_NORESERVE)
    return np.frombuffer(memory, dtype).reshape(shape)


def make_source(dtype):
    source = reserve((ROWS, COLUMNS), dtype)
    source[PROBES] = np.random.default_rng(0).integers(1, 100, (len(PROBES), COLUMNS))
    return source


@pytest.fixture(scope="module")
def source():
    return make_source(np.uint8)


@pytest.fixture(scope="module")
def shared_sink():
    sink = reserve((ROWS, COLUMNS), np.uint8)
    real = {row * COLUMNS // CHUNK for row in PROBES}
    chunk = os.memfd_create("chunk")
    os.ftruncate(chunk, CHUNK)
    map_again = ctypes.CDLL(None).mmap
    map_again.restype = ctypes.c_void_p
    map_again.argtypes = [ctypes.c_void_p, ctypes.c_size_t, *[ctypes.c_int] * 3, ctypes.c_long]
    flags = mmap.MAP_SHARED | mmap.MAP_POPULATE | MAP_FIXED
    for number in set(range(sink.nbytes // CHUNK)) - real:
        address = sink.ctypes.data + number * CHUNK
        assert (
            map_again(address, CHUNK, mmap.PROT_READ | mmap.PROT_WRITE, flags, chunk, 0) == address
        )
    os.close(chunk)
    return sink


@pytest.fixture
def sink(shared_sink):
    shared_sink[PROBES] = 0xAA
    return shared_sink


def load(folder, inputs, nodes, outputs="y"):
    return LoadedModel(write_graph(folder / "graph.json", inputs, nodes, outputs.split()), folder)


def assert_equal(actual, expected):
    for have, want in zip(actual, expected, strict=True):
        np.testing.assert_array_equal(have, want)


@static_and_dynamic
def test_views_gathers_and_reductions_read_far_elements(rows, source, tmp_path):
    model = load(
        tmp_path,
        {"x": ("u8", [rows, COLUMNS]), "at": ("i64", [64]), "which": ("i32", [len(PROBES)])},
        [
            node(
                "slice", "x", "tail", starts=[f"{rows} - 1", 0], shape=[6, COLUMNS], steps=[-1, 1]
            ),
            node("slice", "x", "strip", starts=[0, 7], shape=[rows, 19]),
            node("transpose", "strip", "columns", permutation=[1, 0]),
            node("reduce", "strip", "peaks", function="max", axes=[0]),
            node("concat", "strip strip", "joined", axis=1),
            node("reshape", "x", "flat", shape=[f"{rows} * {COLUMNS}"]),
            node("take", "flat at", "elements", axis=0),
            node("take", "x which", "taken", axis=0),
            node("pool", "x", "pooled", function="max", window=[2, 3], strides=[2**15, 5]),
        ],
        "tail columns peaks joined elements taken pooled",
    )
    at = np.array([row * COLUMNS + 999 * step for row in PROBES for step in range(8)])
    at[::3] -= source.size
    which = np.array(PROBES[::-1], np.int32)
    strip = source[:, 7:26].copy()
    windows = np.lib.stride_tricks.sliding_window_view(source, (2, 3))[:: 2**15, ::5]
    expected = [source[:-7:-1], strip.T, strip.max(0, keepdims=True), np.hstack([strip, strip])]
    expected += [source.reshape(-1)[at], source[which], windows.max((2, 3))]
    assert_equal(model(source, at, which), expected)

    at[5] = source.size
    with pytest.raises(CallError, match=f"index {source.size} is out of range"):
        model(source, at, which)


@static_and_dynamic
def test_products_read_far_elements(rows, tmp_path):
    model = load(
        tmp_path,
        {"x": ("f32", [rows, COLUMNS]), "w": ("f32", [2, 2, 16, 32])},
        [
            node("slice", "x", "some", starts=[0, 0], shape=[17, 64], steps=[2**12, 1]),
            node("reshape", "w", "matrix", shape=[64, 32]),
            node("matmul", "some matrix", "product"),
            node("transpose", "some", "turned", permutation=[1, 0]),
            node("matmul", "turned some", "gram"),
            node("reshape", "x", "image", shape=[1, rows, COLUMNS // 16, 16]),
            node("conv", "image w", "convolved", strides=[2**15, 256]),
        ],
        "product gram convolved",
    )
    x = make_source(np.float32)
    w = np.random.default_rng(1).integers(-4, 4, (2, 2, 16, 32)).astype(np.float32)
    some = x[:: 2**12, :64]
    windows = np.lib.stride_tricks.sliding_window_view(x.reshape(ROWS, -1, 16), (2, 2), (0, 1))
    convolved = np.einsum("hwcij,ijcf->hwf", windows[:: 2**15, ::256], w)
    assert_equal(model(x, w), [some @ w.reshape(64, 32), some.T @ some, convolved[None]])


@static_and_dynamic
def test_elementwise_work_writes_every_element(rows, source, sink, tmp_path):
    nodes = [node("add", "x bias", "y")]
    model = load(tmp_path, {"x": ("u8", [rows, COLUMNS]), "bias": ("u8", [])}, nodes)
    model.call([source, np.array(3, np.uint8)], [sink])
    assert_equal(sink[PROBES], source[PROBES] + 3)


@static_and_dynamic
def test_a_transpose_of_a_concat_writes_every_element(rows, source, sink, tmp_path):
    nodes = [
        node("split", "x", "left right", axis=1),
        node("concat", "right left", "swapped", axis=1),
        node("reshape", "swapped", "halves", shape=[rows, 2, COLUMNS // 2]),
        node("transpose", "halves", "y", permutation=[0, 2, 1]),
    ]
    load(tmp_path, {"x": ("u8", [rows, COLUMNS])}, nodes).call(
        [source], [sink.reshape(ROWS, -1, 2)]
    )
    assert_equal([sink[PROBES, 1::2], sink[PROBES, ::2]], np.hsplit(source[PROBES], 2))


@static_and_dynamic
def test_a_scatter_writes_far_elements(rows, source, sink, tmp_path):
    inputs = {"x": ("u8", [rows, COLUMNS]), "new": ("u8", [8]), "at": ("i64", [8])}
    nodes = [
        node("reshape", "x", "flat", shape=[f"{rows} * {COLUMNS}"]),
        node("scatter", "flat new at", "y", axes=[-1]),
    ]
    new = np.arange(200, 208, dtype=np.uint8)
    at = np.array(PROBES) * COLUMNS + 5
    load(tmp_path, inputs, nodes).call([source, new, at], [sink.reshape(-1)])
    expected = source[PROBES]
    expected[:, 5] = new
    assert_equal(sink[PROBES], expected)


@static_and_dynamic
def test_a_matmul_writes_more_than_2_to_the_31_elements(rows, sink, tmp_path):
    inputs = {"a": ("f16", [rows, 2]), "b": ("f16", [2, COLUMNS // 2])}
    a, b = (
        np.random.default_rng(0).integers(0, 30, shape).astype(np.float16)
        for shape in [(ROWS, 2), (2, COLUMNS // 2)]
    )
    load(tmp_path, inputs, [node("matmul", "a b", "y")]).call([a, b], [sink.view(np.float16)])
    assert_equal(sink[PROBES].view(np.float16), a[PROBES] @ b)


@pytest.mark.parametrize("length", [ROWS * COLUMNS, "length"])
def test_the_position_of_a_maximum_has_64_bits(length, source, tmp_path):
    text = f"(uint8[{length}] x) => (int64 y) {{ y = ArgMax<keepdims = 0>(x) }}"
    model = LoadedModel(save(parse(text), tmp_path), tmp_path)
    flat, position = source.reshape(-1), 2**32 + 77
    flat[position] = 120
    assert model(flat) == [position]


def test_the_runtime_copies_views_with_huge_strides(source, tmp_path):
    model = load(tmp_path, {"x": ("u8", [40, 3])}, [node("not", "x", "y")])
    target = reserve((ROWS, COLUMNS), np.uint8)
    model.call([source[:: 2**15, :40].T], [target[2**16 :: -(2**15), :80:2].T])
    assert_equal(target[2**16 :: -(2**15), :80:2], ~source[:: 2**15, :40])
