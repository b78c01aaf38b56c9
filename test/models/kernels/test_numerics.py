"""Fourier transforms of awkward lengths, determinants, sampling, folding, and scatters in place."""

import numpy as np
import pytest
from loaded_model import LoadedModel, guarded
from onnx_support import assert_same, parse, run_onnxruntime, save
from support import inspect, tenon


def check_transform(model, length, inverse, tolerance, dtype="f"):
    x = np.random.default_rng(length).normal(size=(3, length, 2)).astype(dtype)
    expected = (np.fft.ifft if inverse else np.fft.fft)(x.astype(float) @ [1, 1j])
    expected = np.stack([expected.real, expected.imag], axis=-1).astype(dtype)
    assert_same(model(guarded(x)), [expected], tolerance)


@pytest.mark.parametrize(
    ("length", "inverse"), [(263, 1), (4093, 0), (2 * 3 * 1009, 0), (65537, 1)]
)
def test_a_transform_with_a_large_prime_factor_is_small(length, inverse, tmp_path):
    shape = f"float[3,{length},2]"
    model = parse(f"({shape} x) => ({shape} y) {{ y = DFT<inverse = {inverse}>(x) }}")
    check_transform(LoadedModel(save(model, tmp_path), tmp_path), length, inverse, 3e-6)
    assert (tmp_path / "model.o").stat().st_size < 400_000 + 40 * length


@pytest.mark.parametrize(
    ("name", "inverse", "tolerance"), [("float", 0, 3e-6), ("double", 1, 1e-14)]
)
def test_a_transform_of_any_length(name, inverse, tolerance, tmp_path):
    model = parse(f"({name}[b,n,2] x) => ({name}[b,n,2] y) {{ y = DFT<inverse = {inverse}>(x) }}")
    compiled = LoadedModel(save(model, tmp_path), tmp_path)
    for length in 1, 2, 8, 9, 17, 33, 100, 129, 1000, 2049, 40_009:
        check_transform(compiled, length, inverse, tolerance, name[0])


@pytest.mark.parametrize("sizes", [[1], [2], [16], [17], [0, 1, 3, 16, 32, 75]], ids=str)
def test_determinants(sizes, tmp_path):
    size = sizes[0] if len(sizes) == 1 else "n"
    model = parse(f"(double[b,{size},{size}] x) => (double[b] y) {{ y = Det(x) }}")
    compiled, random = LoadedModel(save(model, tmp_path), tmp_path), np.random.default_rng(0)
    for n in sizes:
        x = random.normal(size=(21, n, n))
        x[0], x[1] = np.eye(n)[random.permutation(n)], np.eye(n)[::-1]
        x[2, :, :1] = x[3, -1:] = 0
        x[4, :1, -1:] = np.nan
        with np.errstate(invalid="ignore"):
            np.testing.assert_allclose(compiled(x)[0], np.linalg.det(x), rtol=1e-10)


def test_a_determinant_eliminates_in_place(tmp_path):
    model = parse("(float[b,n,n] x) => (float[b] y) { y = Det(x) }")
    steps = inspect(save(model, tmp_path))["steps"]
    panels = [step["ops"] for step in steps if step["shape"] == "f32[b, 16, n]"]
    # One copy takes a panel out of its matrix, and none brings it back after each row.
    assert panels.count(["copy"]) == 1 < len(panels)


@pytest.mark.parametrize("extents", ["12,13", "h,w"])
def test_many_channels_are_sampled_in_rows(extents, tmp_path):
    model = parse(
        f"""(float[2,19,{extents}] x, float[2,{extents},2] grid) => (float[2,19,{extents}] y) {{
        y = GridSample(x, grid) }}"""
    )
    random = np.random.default_rng(0)
    inputs = {"x": random.random((2, 19, 12, 13), "f")}
    inputs["grid"] = random.random((2, 12, 13, 2), "f") * 3 - 1.5
    path = save(model, tmp_path)
    actual = LoadedModel(path, tmp_path)(*map(guarded, inputs.values()))
    assert_same(actual, run_onnxruntime(model, inputs), 1e-5)
    assert [s["shape"][-3:] for s in inspect(path)["steps"] if "gather" in s["ops"]] == ["19]"]


@pytest.mark.parametrize(
    ("image", "block", "strides", "dilations", "pads"),
    [
        ([70, 64], [40, 32], [16, 32], [1, 1], [1, 0, 3, 0]),
        ([9, 11], [2, 3], [5, 2], [1, 3], [0, 2, 4, 1]),
        ([1500], [1100], [1], [1], [0, 0]),
        ([5, 4, 6], [3, 1, 2], [1, 2**30, 2], [1, 1, 2], [1, 0, 0, 1, 0, 0]),
    ],
)
def test_blocks_of_any_size_fold_in_a_few_kernels(image, block, strides, dilations, pads, tmp_path):
    rank = len(image)
    model = parse(
        f"""(float[n,c,p] x) => (float[n,2,{str(image)[1:]} y) {{
        image = Constant<value_ints = {image}>()  block = Constant<value_ints = {block}>()
        y = Col2Im<strides = {strides}, dilations = {dilations}, pads = {pads}>(
            x, image, block) }}"""
    )
    room = np.add(image, pads[:rank]) + pads[rank:] - (np.array(block) - 1) * dilations - 1
    shape = 3, 2 * np.prod(block), np.prod(room // strides + 1)
    x = np.random.default_rng(0).integers(-9, 9, shape).astype("f")
    path = save(model, tmp_path)
    padded = np.zeros((3, 2, *np.add(image, pads[:rank]) + pads[rank:]), "f")
    blocks = x.reshape(3, 2, *block, *room // strides + 1)
    for tap in np.ndindex(*block):
        starts = np.multiply(tap, dilations)
        padded[..., *map(slice, starts, starts + room + 1, strides)] += blocks[:, :, *tap]
    expected = padded[..., *map(slice, pads[:rank], np.add(pads[:rank], image))]
    assert_same(LoadedModel(path, tmp_path)(guarded(x)), [expected])
    assert inspect(path)["kernel_count"] <= 4 * rank


LOOP = """(float[4000,8] x, int64[6,1,1] places, int64 count) => (float[4000,8] y, float[k,1,8] all)
    <bool always = {{1}}, int64[1,1] first = {{0}}, int64 two = {{2}}> {{
    y, all = Loop(count, always, x) <body = step (int64 i, bool go, float[4000,8] old) =>
        (bool again, float[4000,8] new, float[1,8] item) {{
        again = Identity(go)  where = Gather(places, i)  {} }}> }}"""
SEEN = "row = GatherND(old, where)  twice = Add(row, row) "


@pytest.mark.parametrize(
    ("body", "is_in_place"),
    [
        # The item is wanted after the row has changed.
        (SEEN + "new = ScatterND(old, where, twice)  item = Neg(row)", True),
        (SEEN + "new = ScatterND(old, where, twice)  item = GatherND(new, first)", True),
        (
            SEEN
            + """mid = ScatterND(old, first, twice)  item = GatherND(mid, where)
            new = ScatterND<reduction = "add">(mid, where, item)""",
            True,
        ),
        (
            SEEN
            + """new = Loop(two, always, old) <body = inner (int64 j, bool on, float[4000,8] a) =>
                (bool more, float[4000,8] b) {
                more = Identity(on)  b = ScatterND<reduction = "add">(a, where, twice) }>
            item = Neg(row)""",
            True,
        ),
        (SEEN + "new = ScatterND(old, first, twice)  item = GatherND(old, first)", False),
    ],
    ids=["read_before", "read_after", "twice", "nested", "old_read_after"],
)
def test_a_scatter_into_a_carried_value(body, is_in_place, tmp_path):
    model = parse(LOOP.format(body))
    inputs = {
        "x": np.random.default_rng(0).integers(-9, 9, (4000, 8)).astype("f"),
        "places": np.int64([5, 0, 5, -1, 0, 7]).reshape(6, 1, 1),
        "count": np.array(6),
    }
    path = save(model, tmp_path)
    assert_same(LoadedModel(path, tmp_path)(*inputs.values()), run_onnxruntime(model, inputs))
    buffers = [
        line
        for line in tenon("compile", path, "--emit", "fuse").stdout.splitlines()
        if "tenon.buffer" in line and "[4000, 8]" in line
    ]
    assert (len(buffers) == 1) == is_in_place


@pytest.mark.parametrize(
    ("source", "outputs", "is_in_place"),
    [
        ("whole = Softmax(x)", "", True),
        ("z = Softmax(x)  whole = Transpose(z)", ", float[64,64] z", False),
        ("z = MatMul(x, x)  a, b = Split<num_outputs = 2>(z)  c = Softmax(a) "
         "whole = Concat<axis = 0>(c, b)  d = Exp(c)", ", float[32,64] d", False),
    ],
    ids=["alone", "viewed", "joined"],
)  # fmt: skip
def test_a_scatter_into_a_result(source, outputs, is_in_place, tmp_path):
    model = parse(
        f"""(float[64,64] x, int64[2,1] where, float[2,64] rows) => (float[64,64] y{outputs}) {{
        {source}  y = ScatterND(whole, where, rows) }}"""
    )
    random = np.random.default_rng(0)
    inputs = {"x": random.random((64, 64), "f"), "where": np.int64([[3], [40]])}
    inputs["rows"] = random.random((2, 64), "f")
    path = save(model, tmp_path)
    actual = LoadedModel(path, tmp_path)(*inputs.values())
    assert_same(actual, run_onnxruntime(model, inputs), 1e-5)
    if is_in_place:
        assert len(inspect(path)["steps"]) == 2


def test_gelu_with_tanh_keeps_its_digits_below_zero(tmp_path):
    model = parse('(float[n] x) => (float[n] y) { y = Gelu<approximate = "tanh">(x) }')
    compiled = LoadedModel(save(model, tmp_path), tmp_path)
    sizes = np.concatenate([np.linspace(0, 12, 50_001), np.geomspace(1e-44, 3e38, 2000), [np.inf]])
    x = np.concatenate([sizes, -sizes, [np.nan]]).astype(np.float32)
    wide = x.astype(np.float64)
    with np.errstate(all="ignore"):
        y = np.sqrt(2 / np.pi) * (wide + 0.044715 * wide**3)
        # 1 + tanh(y), in a form that does not cancel.
        expected = wide / 2 * np.where(y < 0, np.exp(y) / np.cosh(y.clip(-700)), 1 + np.tanh(y))
    (found,) = compiled(x)
    finite = np.isfinite(x)
    np.testing.assert_array_equal(found[~finite], expected[~finite])
    # Below zero, the exponential magnifies the rounding of its argument.
    ulps = 5 + 8 * np.maximum(-y[finite], 0)
    limit = np.abs(expected[finite]) * ulps * 2.0**-23 + 2.0**-144
    assert (np.abs(found[finite] - expected[finite]) <= limit).all()
