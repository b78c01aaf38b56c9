"""The graph files in golden/ mean what they meant when they were written."""

import json
import math
import re

import numpy as np
import pytest
from support import GOLDEN, SOURCE, convert, run_model, tenon


def golden_results(x, ids):
    w = np.array([[1, -2], [0.5, 3], [-1, 0.25], [2, 1]], np.float16)
    n = len(x)
    joined = np.concatenate([np.arctan2(x[:, 1:], x[:, :1]), x @ w], axis=1)
    padded = np.pad(x, [(0, 1), (2, 0)], constant_values=-3)[:, :-1]
    tall = np.maximum(padded[:-1], padded[1:])
    return [
        joined - np.log(np.exp(joined).sum(1, keepdims=True)),
        x / np.sqrt((x * x).mean(1, keepdims=True) + 0.125),
        x[:, ids],
        w[ids].T,
        x.T[3::-2, 1::2],
        np.maximum(tall[:, 0:3:2], tall[:, 2:5:2]),
        (x[:, :2] * np.float32([1, 2]) + x[:, 2:] * np.float32([-1, 0.5]))[None],
        x.sum(1),
        (np.arange(n)[:, None] * [n, 2]).astype(np.uint16),
        np.stack([x[:, :1] + 1j * x[:, 1:]] * 2),
        ids,
    ]


@pytest.mark.parametrize("flags", [[], ["--reference"]], ids=["compiled", "reference"])
@pytest.mark.parametrize("form", ["json", "tenon"])
@pytest.mark.parametrize("converted", [None, "json", "tenon"])
def test_version_1_keeps_its_meaning(tmp_path, form, converted, flags):
    model = GOLDEN / f"version_1.{form}"
    if converted:
        model = convert(model, tmp_path / f"converted.{converted}")
    inputs = [np.random.default_rng(0).normal(size=(5, 4)).astype("f"), np.int32([3, -3, 0])]
    outputs = run_model(model, inputs, tmp_path, *flags)
    for actual, expected in zip(outputs, golden_results(*inputs), strict=True):
        np.testing.assert_allclose(actual, expected, rtol=1e-5, atol=1e-6, strict=True)
    assert "101 rows are too many" in tenon("check", model, "--dim", "n=101", status=1).stderr


@pytest.mark.parametrize("flags", [[], ["--reference"]], ids=["compiled", "reference"])
@pytest.mark.parametrize("form", ["json", "tenon"])
def test_version_1_control_flow_keeps_its_meaning(tmp_path, form, flags):
    model = GOLDEN / f"version_1_control_flow.{form}"
    x, ids = np.float32([1, 2, 3, 4, 5]), np.int32([4, -2, 4])
    for flag, sums in (True, [5, 11, 14]), (False, [5, 8, 9]):
        outputs = run_model(model, [x, ids, np.array(flag)], tmp_path, *flags)
        assert [output.ravel().tolist() for output in outputs] == [
            sums[-1:],
            sums,
            [1, 2, 3, 2, 13],
            [1, 2, 3, -2, 4],
        ]
    error = tenon("check", model, "--dim", "n=6", "--dim", "m=4", status=1).stderr
    assert 'node "item" (slice): in some iteration the slice reaches outside axis 0' in error


def apply_functions(x, y, i, j, z):
    """By the name of each output of version_1_functions."""
    same = "floor ceil round trunc isnan isinf expm1 log1p sqrt exp log sin cos tan sinh cosh tanh"
    inverse = "asin acos atan asinh acosh atanh"
    unary = {name: getattr(np, name) for name in f"{same} {inverse} sign abs".split()}
    unary |= {"neg": np.negative, "sigmoid": lambda x: 1 / (1 + np.exp(-x))}
    unary["erf"] = lambda x: np.float32([math.erf(value) for value in x])
    results = {name: function(x) for name, function in unary.items()}
    results |= {"lt": x < y, "le": x <= y, "gt": x > y, "ge": x >= y, "eq": x == y, "ne": x != y}
    results |= {"add": x + y, "sub": x - y, "mul": x * y, "div": x / y, "pow": x**y, "mod": x % y}
    results |= {"min": np.minimum(x, y), "max": np.maximum(x, y), "rem": np.fmod(x, y)}
    results |= {"hypot": np.hypot(x, y), "copysign": np.copysign(x, y)}
    results |= {"not": ~i, "and": i & j, "or": i | j, "xor": i ^ j}
    results |= {"real": z.real, "imag": z.imag, "conj": z.conj()}
    return results | {"select": np.where(x < y, x, y), "bitcast": x.view(np.uint32)}


INTEGERS = ["i8", "i16", "i32", "i64", "u8", "u16", "u32", "u64"]
LIMITS = {name: np.iinfo(f"{name[0]}{int(name[1:]) // 8}") for name in INTEGERS}
SPELLED_OUT = {
    "shl": np.int8([-28, 0, 100, 0]),
    "shr": np.int8([-2, -1, 100, 0]),
    "mulfixed": np.int8([0, 1, 0, 78]),
    "integer_div": np.int8([-3, -128, 0, 1]),
    "integer_rem": np.int8([-1, 0, 0, 0]),
    "integer_mod": np.int8([1, 0, 0, 0]),
    **{name: np.array([kind.min, kind.max], kind.dtype) for name, kind in LIMITS.items()},
    "bool": np.array([True, False]),
    "f16": np.float16([0.5, -np.inf]),
    "widened": np.float32([1.5, 256]),
    "f32": np.float32([0.1, np.nan]),
    "f64": np.float64([0.1, 1e300]),
    "complex64": np.complex64([1 + 2j, 3 - 4j]),
    "complex128": np.complex128([0.1 + 2j, 3 - 4j]),
    "head": np.float32([-0.75, 0.5, 2.5]),
    "doubled": np.array(24),
    "history": np.int64([3, 6, 12]),
}


@pytest.mark.parametrize(
    "form, converted, flags",
    [("tenon", None, []), ("tenon", "json", ["--reference"]), ("json", "tenon", ["--reference"])],
)
def test_version_1_functions_keep_their_meaning(tmp_path, form, converted, flags):
    x, y = np.float32([-0.75, 0.5, 2.5, np.inf]), np.float32([2, 0.5, -2, np.nan])
    i, j = np.int8([-7, -128, 100, 100]), np.int8([2, -1, 0, 100])
    z = np.complex64([1 + 2j, -3j])
    model = GOLDEN / f"version_1_functions.{form}"
    names = json.loads(model.with_suffix(".json").read_text())["outputs"]
    if converted:
        model = convert(model, tmp_path / f"converted.{converted}")
    outputs = run_model(model, [x, y, i, j, z, np.array(3)], tmp_path, *flags)
    with np.errstate(all="ignore"):
        computed = apply_functions(x, y, i, j, z)
    for name, actual in zip(names, outputs, strict=True):
        if name in SPELLED_OUT or actual.dtype.kind != "f":
            expected = (computed | SPELLED_OUT)[name]
            np.testing.assert_array_equal(actual, expected, name, strict=True)
        else:
            np.testing.assert_allclose(actual, computed[name], 1e-6, err_msg=name, strict=True)


@pytest.mark.parametrize("flags", [[], ["--reference"]], ids=["compiled", "reference"])
@pytest.mark.parametrize("form", ["json", "tenon"])
def test_version_2_attention_keeps_its_meaning(tmp_path, form, flags):
    random = np.random.default_rng(0)
    q, k, v = (random.normal(size=shape).astype("f") for shape in [(4, 6, 2), (2, 6, 2), (2, 6, 3)])
    expected = np.zeros((4, 6, 3))
    for head, row in np.ndindex(4, 6):
        seen = slice(max(row - 3, 0), row)
        weights = np.exp(0.5 - np.tanh(0.5 * k[head // 2, seen] @ q[head, row]))
        expected[head, row] = (weights / weights.sum()) @ v[head // 2, seen]
    (actual,) = run_model(GOLDEN / f"version_2_attention.{form}", [q, k, v], tmp_path, *flags)
    np.testing.assert_allclose(actual, expected, atol=1e-6)


@pytest.mark.parametrize("flags", [[], ["--reference"]], ids=["compiled", "reference"])
@pytest.mark.parametrize("form", ["json", "tenon"])
def test_version_2_sizes_keep_their_meaning(tmp_path, form, flags):
    for x in np.float32([3, 1, 4, 1, 5]), np.float32([9]):
        (y,) = run_model(GOLDEN / f"version_2_sizes.{form}", [x, np.array(4)], tmp_path, *flags)
        np.testing.assert_array_equal(y, np.tile(x[:-2], (4, 1)), strict=True)


@pytest.mark.parametrize("flags", [[], ["--reference"]], ids=["compiled", "reference"])
@pytest.mark.parametrize("form", ["json", "tenon"])
def test_version_2_algorithms_keep_their_meaning(tmp_path, form, flags):
    scores = np.float32([[[3, 1, 4, 1, 5]]])
    boxes = np.float32([[[left, 0, left + 4, 1] for left in (0, 10, 1, 30, 20)]])
    model = GOLDEN / f"version_2_algorithms.{form}"
    assert [y.ravel().tolist() for y in run_model(model, [scores, boxes], tmp_path, *flags)] == [
        [1, 3, 0, 2, 4],
        [4, 2],
        [3, 3, 4, 4, 5],
        [11, 10, 6, 5, 0],
        [4, 2, 1, -1],
        [4, 2, -1, -1, -1],
    ]


@pytest.mark.parametrize("flags", [[], ["--reference"]], ids=["compiled", "reference"])
@pytest.mark.parametrize("form", ["json", "tenon"])
def test_version_2_functions_keep_their_meaning(tmp_path, form, flags):
    x, y = (
        [-(2**31), 2**31 - 1, 1, -1, 123456789],
        [-(2**31), -(2**31), -(2**31), -(2**31), 987654321],
    )
    model = GOLDEN / f"version_2_functions.{form}"
    (high,) = run_model(model, [np.int32(x), np.int32(y)], tmp_path, *flags)
    assert high.tolist() == [(a * b + 2**31) >> 32 for a, b in zip(x, y, strict=True)]


@pytest.mark.parametrize(
    "name", ["version_1", "version_1_control_flow", "version_2_attention", "version_2_extern"]
)
def test_converting_again_changes_nothing(tmp_path, name):
    first = convert(GOLDEN / f"{name}.tenon", tmp_path / "first.tenon")
    second = convert(convert(first, tmp_path / "text.json"), tmp_path / "second.tenon")
    assert first.read_bytes() == second.read_bytes()


def test_every_op_is_in_a_golden_file():
    manual = (SOURCE / "docs" / "graph-format.md").read_text()
    tables = manual[manual.index("<!-- The tables") : manual.index("<!-- End")]
    documented = re.findall(r"`(\w+)`", "".join(re.findall(r"^\|[^|]*", tables, re.MULTILINE)))
    stored = "".join(path.read_text() for path in GOLDEN.glob("*.json"))
    assert set(documented) == set(re.findall(r'"op": "(\w+)"', stored))
