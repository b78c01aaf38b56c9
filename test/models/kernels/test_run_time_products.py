"""Products whose operands both arrive at run time, and large transpositions."""

import numpy as np
import pytest
from loaded_model import TYPES, LoadedModel, guarded
from onnx_support import assert_same, parse, run, save
from support import inspect, tenon

each_width = pytest.mark.parametrize("width", [16, 32, 64])
NAMES = {"f16": "float16", "f32": "float", "f64": "double", "i32": "int32"}


def whole_numbers(shape, seed, type="f32"):
    """So small that sums are exact in any order."""
    return np.random.default_rng(seed).integers(-2, 3, shape).astype(TYPES[type])


def einsum(equation, extents, type="f32"):
    """An axis that `extents` lacks is dynamic."""
    a, b, y = (
        f"{NAMES[type]}[{','.join(str(extents.get(label, label)) for label in term)}]"
        for term in equation.replace("->", ",").split(",")
    )
    return parse(f'({a} x, {b} z) => ({y} y) {{ y = Einsum<equation = "{equation}">(x, z) }}')


def check(compiled, equation, extents, type="f32"):
    terms = equation.split("->")[0].split(",")
    x, z = (
        whole_numbers([extents[c] for c in term], seed, type) for seed, term in enumerate(terms)
    )
    expected = np.einsum(equation, x.astype(float), z.astype(float), optimize=True)
    assert_same(compiled(guarded(x), guarded(z)), [np.asarray(expected).astype(x.dtype)])


# Around the edges of tiles, of vectors, of blocks of depth and of blocks of rows.
SIZES = [
    (1, 1, 1),
    (1, 300, 131),
    (2, 16, 3),
    (3, 0, 5),
    (7, 129, 64),
    (13, 15, 81),
    (401, 515, 70),
    (0, 4, 4),
    (5, 700, 400),
]


@each_width
@pytest.mark.parametrize("equation", ["mk,kn->mn", "mk,nk->mn", "km,nk->mn"])
def test_a_dynamic_matrix_is_staged(equation, width, tmp_path):
    path = save(einsum(equation, {}), tmp_path)
    assert "depth_block" in tenon("compile", path, "--emit", "schedule").stdout
    compiled = LoadedModel(path, tmp_path, "--vector-bytes", width)
    for sizes in SIZES:
        check(compiled, equation, dict(zip("mkn", sizes, strict=True)))


@pytest.mark.parametrize("type", ["f16", "f32", "f64"])
@pytest.mark.parametrize("equation", ["bmk,bkn->bmn", "bmk,bnk->bmn"])
def test_a_static_matrix_with_ragged_edges_is_staged(equation, type, tmp_path):
    extents = {"b": 2, "m": 203, "k": 301, "n": 531}
    path = save(einsum(equation, extents, type), tmp_path)
    assert "depth_block" in tenon("compile", path, "--emit", "schedule").stdout
    check(LoadedModel(path, tmp_path), equation, extents, type)


@pytest.mark.parametrize("equation", ["ab,cd,bc->ad", "ab,bc,cd,d->a", "a,bc,ac,bb->c"])
def test_einsum_takes_its_smallest_products_first(equation, tmp_path):
    terms, size = equation.split("->")[0].split(","), 40
    ports = ", ".join(f"float{[size] * len(term)} x{n}" for n, term in enumerate(terms))
    names = ", ".join(f"x{n}" for n in range(len(terms)))
    path = save(
        parse(f'({ports}) => (y) {{ y = Einsum<equation = "{equation}">({names}) }}'), tmp_path
    )
    flops = sum(step["flops"] for step in inspect(path)["steps"])
    assert flops <= (4 * size**3 if equation.endswith("ad") else 6 * size**2)
    inputs = [whole_numbers([size] * len(term), seed) for seed, term in enumerate(terms)]
    assert_same(LoadedModel(path, tmp_path)(*inputs), [np.einsum(equation, *inputs)])


def test_a_gram_matrix_of_any_depth_is_staged(tmp_path):
    extents = {"m": 70, "n": 100}
    path = save(einsum("km,kn->mn", extents), tmp_path)
    assert "depth_block" in tenon("compile", path, "--emit", "schedule").stdout
    compiled = LoadedModel(path, tmp_path)
    for depth in 0, 3, 1000:
        check(compiled, "km,kn->mn", extents | {"k": depth})


def test_queries_need_no_copy_of_what_they_search(tmp_path):
    path = save(einsum("mk,nk->mn", {"k": 384, "n": 65536}), tmp_path)
    assert inspect(path)["arena"]["size"] == 0


@pytest.mark.parametrize(
    ("equation", "extents", "type"),
    [
        ("mk,kn->mn", {"m": 16, "n": 16}, "f32"),
        ("km,kn->mn", {"m": 5, "n": 37}, "f16"),
        ("bmk,bnk->bmn", {"b": 2, "m": 7, "n": 20}, "f64"),
        ("k,k->", {}, "f32"),
        ("mk,kn->mn", {"m": 3, "n": 4}, "i32"),
    ],
)
def test_a_deep_product_is_a_batch_of_chunks(equation, extents, type, tmp_path):
    for fixed, depths in ({}, [0, 5, 1024, 9001]), ({"k": 9001}, [9001]):
        folder = tmp_path / str(len(depths))
        folder.mkdir()
        path = save(einsum(equation, extents | fixed, type), folder)
        assert "1024" in tenon("compile", path, "--emit", "layout").stdout
        compiled = LoadedModel(path, folder)
        for depth in depths:
            check(compiled, equation, extents | {"k": depth}, type)


def test_the_chunks_of_a_deep_product_have_the_same_bits_on_any_threads(tmp_path):
    model = einsum("mk,kn->mn", {"m": 8, "n": 8})
    random = np.random.default_rng(0)
    x, z = random.random((8, 100_003), np.float32), random.random((100_003, 8), np.float32)
    results = [run(model, [x, z], tmp_path, "--threads", threads) for threads in (1, 3)]
    assert_same(*results)
    assert_same(results[0], [(x.astype(float) @ z).astype(np.float32)], 1e-6)


@pytest.mark.parametrize("width", [16, 64])
@pytest.mark.parametrize(
    ("shape", "order"),
    [
        (["a", "b", 8], [2, 0, 1]),
        ([24, "a", "b"], [1, 2, 0]),
        (["a", 3, "b"], [2, 1, 0]),
        ([32, 32, 2, 2, 20], [4, 0, 2, 1, 3]),
        ([20, 2, 1024], [1, 2, 0]),
    ],
)
def test_a_large_transposition_goes_in_blocks(shape, order, width, tmp_path):
    axes = ",".join(map(str, shape))
    model = parse(f"(float[{axes}] x) => (y) {{ y = Transpose<perm = {order}>(x) }}")
    compiled = LoadedModel(save(model, tmp_path), tmp_path, "--vector-bytes", width)
    for sizes in {"a": 1, "b": 1}, {"a": 3, "b": 1031}, {"a": 300, "b": 17}:
        real = [sizes.get(extent, extent) for extent in shape]
        x = np.arange(np.prod(real), dtype=np.float32).reshape(real)
        assert_same(compiled(guarded(x)), [x.transpose(order)])
