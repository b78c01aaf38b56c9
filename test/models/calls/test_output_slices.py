"""--output-tensor with slices and patterns, against NumPy's slices of ONNX Runtime's results."""

import json

import numpy as np
import pytest
from loaded_model import CallError, LoadedModel, guarded
from onnx_support import add_weights, assert_same, parse, run_onnxruntime, save
from support import INCLUDE, execute, inspect, run_model, tenon

RANDOM = np.random.default_rng(19)
WIDTH, WORDS = 64, 200


def normal(*shape):
    return RANDOM.standard_normal(shape, np.float32)


def choose(*names):
    return [f"--output-tensor={name}" for name in names]


def take(array, subscript):
    return np.asarray(eval(f"array{subscript}", {"array": array}))


SUBSCRIPTS = [
    *("[:,-1:]", "[:, -1]", "[0]", "[-2,1,3]", "[...,::2]", "[None,...,None,2]", "[:,::-1]"),
    *("[:,1:-1,-3:]", "[::-1,4:0:-2]", "[:,-99::-1]", "[:,99:]", "[:,:2,]", "[...]", "[:,-3::2]"),
]


def test_subscripts_are_those_of_numpy(tmp_path):
    model = parse("(float[b, t, 6] x) => (float[] y) { y = Neg(x) }")
    flags = choose(*(f"y{subscript}" for subscript in SUBSCRIPTS))
    compiled = LoadedModel(save(model, tmp_path), tmp_path, *flags)
    for shape in [(2, 2, 6), (3, 7, 6)]:
        x = normal(*shape)
        assert_same(compiled(x), [take(-x, subscript) for subscript in SUBSCRIPTS])
    with pytest.raises(CallError, match="SHAPE_MISMATCH.*index -2 is outside axis 0"):
        compiled(normal(1, 3, 6))


FLATTEN = "rows = Reshape(normed, flat)"
UNFLATTEN = """outer = Shape<end = 2>(x)
    shape = Concat<axis = 0>(outer, words)
    product = Reshape(sums, shape)"""
HEADS = {
    "matmul": "product = MatMul(normed, w)",
    "gemm": f"{FLATTEN} sums = Gemm(rows, w, bias) {UNFLATTEN}",
    "dequantized": "real = DequantizeLinear(bytes, scales) product = MatMul(normed, real)",
    "dequantized by blocks": """real = DequantizeLinear<axis = 0, block_size = 32>(bytes, grid)
        product = MatMul(normed, real)""",
    "dynamically quantized": """codes, scale, zero = DynamicQuantizeLinear(normed)
        sums = MatMulInteger(codes, bytes, zero)
        real = Cast<to = 1>(sums)
        factor = Mul(scale, scales)
        product = Mul(real, factor)""",
    "rounded by blocks": f"""blocks = Reshape(normed, blocked)
        sizes = Abs(blocks)
        largest = ReduceMax(sizes, last)
        ratios = Div(blocks, largest)
        codes = Round(ratios)
        rounded = Mul(codes, largest)
        rows = Reshape(rounded, flat)
        sums = MatMul(rows, w) {UNFLATTEN}""",
    "branches": """total = ReduceSum<keepdims = 0>(x)
        flag = Cast<to = 9>(total)
        product = If(flag) <
            then_branch = one() => (float[] a) { a = MatMul(normed, w) },
            else_branch = other() => (float[] b) { b = MatMul(x, w) }>""",
}


def build_head(name):
    text = f"""(float[b, t, {WIDTH}] x) => (float[] logits)
      <int64[2] flat = {{-1, {WIDTH}}}, int64[1] words = {{{WORDS}}}, int64[1] last = {{-1}},
       int64[3] blocked = {{-1, 2, 32}}> {{
        bent = Tanh(x)
        hidden = Add(x, bent)
        normed = LayerNormalization(hidden, gain)
        {HEADS[name]}
        logits = Add(product, bias)
    }}"""
    weights = {
        "gain": normal(WIDTH),
        "bias": normal(WORDS),
        "w": normal(WIDTH, WORDS),
        "bytes": RANDOM.integers(-63, 64, (WIDTH, WORDS), np.int8),
        "scales": normal(WORDS) ** 2 + 1,
        "grid": normal(2, WORDS) ** 2 + 1,
    }
    return add_weights(parse(text), weights)


def count_work(path, folder, x, *flags):
    np.save(folder / "x.npy", x)
    flags = [*flags, "--input", folder / "x.npy", "--profile", "--json", "--iterations", 1]
    steps = json.loads(tenon("bench", path, *flags).stdout)["profile"]
    return sum(step["flops"] for step in steps if {"matmul", "contract"} & set(step["ops"]))


@pytest.mark.parametrize("head", HEADS)
def test_a_head_is_computed_for_the_last_position(head, tmp_path):
    model = build_head(head)
    path = save(model, tmp_path)
    compiled = LoadedModel(path, tmp_path, *choose("logits[:,-1:]"))
    for shape in [(1, 1), (3, 9), (2, 0)][: 2 if head == "dynamically quantized" else 3]:
        x = normal(*shape, WIDTH)
        expected = run_onnxruntime(model, {"x": x})[0] if x.size else normal(*shape, WORDS)
        assert_same(compiled(x), [expected[:, -1:]], 1e-5)
    work = count_work(path, tmp_path, normal(3, 50, WIDTH), *choose("logits[:,-1]"))
    assert 1 <= work / (2 * 3 * WIDTH * WORDS) < 2


@pytest.mark.parametrize("head", ["gemm", "dequantized by blocks", "branches"])
@pytest.mark.parametrize(
    "outputs", [["logits[1:,::-2,3:90:5]"], ["logits[:,-1,:7]", "logits[:,-1,5:]", "hidden[:,0]"]]
)
def test_other_slices_of_a_head(head, outputs, tmp_path):
    model, x = build_head(head), normal(3, 6, WIDTH)
    whole = {"logits": run_onnxruntime(model, {"x": x})[0], "hidden": x + np.tanh(x)}
    actual = run_model(save(model, tmp_path), [x], tmp_path, *choose(*outputs))
    assert_same(actual, [take(whole[name[:6]], name[6:]) for name in outputs], 1e-5)


def test_a_slice_enters_branches_that_disagree_on_an_extent(tmp_path):
    text = f"""(float[1, t, {WIDTH}] x, bool twice) => (float[] logits) {{
        logits = If(twice) <
            then_branch = one() => (float[] a) {{
                both = Concat<axis = 1>(x, x)
                a = MatMul(both, w)
            }},
            else_branch = other() => (float[] b) {{ b = MatMul(x, w) }}>
    }}"""
    x, w = normal(1, 30, WIDTH), normal(WIDTH, WORDS)
    path, flags = save(add_weights(parse(text), {"w": w}), tmp_path), choose("logits[:,-1:]")
    compiled = LoadedModel(path, tmp_path, *flags)
    for twice in (False, True):
        assert_same(compiled(x, np.array(twice)), [x[:, -1:] @ w], 1e-5)
    assert 1 <= count_work(path, tmp_path, x, *flags) / (2 * WIDTH * WORDS) < 2


def test_an_index_is_checked_against_a_size_before_anything_reads_there(tmp_path):
    text = """(float[n] x, int64[1] end) => (float[] y) <int64[1] start = {0}> {
        bent = Tanh(x)
        y = Slice(bent, start, end)
    }"""
    compiled = LoadedModel(save(parse(text), tmp_path), tmp_path, *choose("y[1000]"))
    x = normal(1001)
    assert_same(compiled(x, np.int64([1001])), [np.asarray(np.tanh(x[1000]))], 1e-5)
    with pytest.raises(CallError, match="index 1000 is outside axis 0"):
        compiled(guarded(x[:3]), np.int64([3]))


NAMED = """(float[4] x, float[4] sum) => (float[] "out.0", float[] "out.1", float[] next_sum) {
    "out.inner" = Neg(x)
    "x[0]" = Abs(x)
    "a*/b" = Relu(x)
    "a/b" = Sign(x)
    "out.0" = Add("out.inner", sum)
    "out.1" = Add("x[0]", "a*/b")
    next_sum = Add(sum, x)
}"""


@pytest.mark.parametrize(
    ("given", "names"),
    [
        (["out.*"], ["out.0", "out.1"]),
        (["out.*[1:]", "*.1", "out.1"], ["out.0[1:]", "out.1[1:]", "out.1"]),
        (["*inner", "a*b"], ["out.inner", "a*/b", "a/b"]),
        (["a*/b", "x[0]", "x[0][0]", "x[1]"], ["a*/b", "x[0]", "x[0][0]", "x[1]"]),
        (["*"], ["out.0", "out.1"]),
        (["next_sum[:2]"], ["next_sum[:2]"]),
    ],
)
def test_patterns_and_exact_names_leave_states_alone(given, names, tmp_path):
    found = inspect(save(parse(NAMED), tmp_path), "--state", "sum=next_sum", *choose(*given))
    assert [output["name"] for output in found["outputs"]] == names
    assert [state["name"] for state in found["states"]] == ["sum"]


def test_an_exact_name_wins_and_stays_text_in_the_header(tmp_path):
    path, x = save(parse(NAMED), tmp_path), normal(4)
    flags = choose("x[0]", "x[1]", "a*/b[::-1]", "a*/b[::1]")
    positive = np.maximum(x, 0)
    expected = [np.abs(x), np.asarray(x[1]), positive[::-1], positive]
    assert_same(run_model(path, [x, x], tmp_path, *flags), expected)
    tenon("compile", path, "--cpu", "native", "-o", tmp_path / "net.o", *flags)
    execute("cc", "-fsyntax-only", "-Werror", "-I", INCLUDE, "-xc", tmp_path / "net.h")


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("z[0]", '"z", which is not a tensor'),
        ("z*[0]", '"z*", which matches no tensor'),
        ("x[4]", "index 4 is outside axis 0, which has extent 4"),
        ("x[0,0]", "it indexes 2 axes, but the tensor is f32[4]"),
        ("x[::0]", "the step on axis 0 is 0"),
        ("x[...,...]", 'only one "..."'),
        ("x[1:2:3:4]", '"1:2:3:4" is not an integer'),
        ("x[]", '"" is not an integer'),
    ],
)
def test_a_bad_subscript_is_explained(name, message, tmp_path):
    assert message in tenon("inspect", save(parse(NAMED), tmp_path), *choose(name), status=1).stderr
