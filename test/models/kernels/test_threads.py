"""Work that threads divide by iterations or by chunks: right, and the same bits for any count."""

import numpy as np
import pytest
from onnx_support import add_weights, assert_same, parse, run_onnxruntime, save
from python_support import tenon as package
from support import inspect, tenon

RANDOM = np.random.default_rng(3)


def sample(*shape):
    return RANDOM.normal(size=shape).astype(np.float32)


def load_for_each_count(path, *flags):
    tenon("compile", path, "--cpu=native", "-o", path.with_suffix(".so"), *flags)
    return [package.load(path.with_suffix(".so"), threads=count) for count in (1, 2, 3, 7)]


def run_on_each(models, *inputs):
    first, *others = (model(*inputs) for model in models)
    assert all(other.tobytes() == first.tobytes() for other in others)
    return first


def has_parallel_loop(path):
    return "{parallel}" in tenon("compile", path, "--emit", "fuse").stdout


def test_bands_of_a_perceptron(tmp_path):
    model = parse("""(float[rows,24] x) => (float[rows,24] y) {
        h = MatMul(x, a)  r = Tanh(h)  y = MatMul(r, b) }""")
    add_weights(model, {"a": sample(24, 700), "b": sample(700, 24)})
    path = save(model, tmp_path)
    assert has_parallel_loop(path)
    models = load_for_each_count(path)
    for rows in (0, 100, 1000, 5003):
        x = sample(rows, 24)
        assert_same([run_on_each(models, x)], run_onnxruntime(model, {"x": x}), 1e-5)


@pytest.mark.parametrize("shape", ["5,2,1500,16", "batch,2,length,16"])
def test_nested_bands_of_causal_attention(shape, tmp_path):
    text = f"(float[{shape}] q) => (float[{shape}] y) {{ y = Attention<is_causal = 1>(q, q, q) }}"
    model = parse(text, opset=23)
    path = save(model, tmp_path)
    assert has_parallel_loop(path)
    q = sample(5, 2, 1500, 16)
    assert_same([run_on_each(load_for_each_count(path), q)], run_onnxruntime(model, {"q": q}), 1e-5)


def test_a_scan_without_state_names_its_first_bad_index(tmp_path):
    model = parse("""(float[50,512] table, int64[steps,40] ids) => (float[steps,512] y) {
        y = Scan<num_scan_inputs = 1, body = step (int64[40] row) => (float[512] total) {
            rows = Gather(table, row)  squares = Mul(rows, rows)
            first = Constant<value_ints = [0]>()
            total = ReduceSum<keepdims = 0>(squares, first) }>(ids) }""")
    path = save(model, tmp_path)
    assert has_parallel_loop(path)
    models, table, ids = (
        load_for_each_count(path),
        sample(50, 512),
        RANDOM.integers(0, 50, (300, 40)),
    )
    assert_same([run_on_each(models, table, ids)], [(table[ids] ** 2).sum(1)], 1e-6)
    ids[[70, 71, 299], 0] = 51, 52, 53
    for each in models:
        with pytest.raises(IndexError, match="index 51 "):
            each(table, ids)


@pytest.mark.parametrize(
    ("operator", "dtype", "shape", "axes"),
    [
        ("Sum", np.float32, (1_000_003,), (0,)),
        ("Max", np.float32, (2, 300_001), (0, 1)),
        ("Sum", np.float32, (1201, 1030), (0,)),
        ("Sum", np.float16, (3, 61, 59, 32), (0, 1, 2)),
        ("Min", np.int64, (3, 70_001, 2), (1,)),
        ("Sum", np.int32, (97, 5, 2003), (0, 2)),
    ],
)
@pytest.mark.parametrize("is_dynamic", [False, True])
def test_long_reductions_go_by_chunks(operator, dtype, shape, axes, is_dynamic, tmp_path):
    name = {np.float32: "float"}.get(dtype, dtype.__name__)
    longest = int(np.argmax(shape))
    extents = ["n" if is_dynamic and axis == longest else str(n) for axis, n in enumerate(shape)]
    kept = ",".join("1" if axis in axes else extent for axis, extent in enumerate(extents))
    model = parse(f"""({name}[{",".join(extents)}] x) => ({name}[{kept}] y) {{
        y = Reduce{operator}(x, axes) }}""")
    path = save(add_weights(model, {"axes": np.array(axes)}), tmp_path)
    flags = [f"--typical-dim=n={shape[longest]}"] * is_dynamic
    assert inspect(path, *flags)["scaling"][0]["serial_share"] < 0.2
    models = load_for_each_count(path, *flags)
    for length in (shape[longest], 1, 37)[: 1 + 2 * is_dynamic]:
        x = (RANDOM.normal(size=shape).take(range(length), longest) * 9).astype(dtype)
        wide = x.astype(np.float64 if x.dtype.kind == "f" else dtype)
        expected = getattr(np, operator.lower())(wide, axes, keepdims=True).astype(dtype)
        assert_same([run_on_each(models, x)], [expected], 1e-3 if dtype == np.float16 else 1e-5)


def test_inspect_tells_what_threads_cannot_share(tmp_path):
    def scale(shape):
        model = parse(f"(float[{shape}] x) => (float[{shape}] y) {{ y = Softmax(x) }}")
        return inspect(save(model, tmp_path))["scaling"]

    one_row, many_rows = scale("1,1000000"), scale("1024,1000")
    assert [row["threads"] for row in many_rows] == [16, 64]
    assert [row["serial_share"] for row in one_row + many_rows] == [1, 1, 0, 0]
    assert one_row[0]["speedup"] <= 1 < 15 < many_rows[0]["speedup"] <= 16
    assert many_rows[0]["barriers"] == 1
    assert (
        "16 threads  serial share 0.0%, barriers 1"
        in tenon("inspect", tmp_path / "model.onnx").stdout
    )


def test_inspect_counts_the_shares_of_a_sliding_kernel(tmp_path):
    model = parse(
        """(float[1,78,32,16] x) => (float[1,16,2,16] y) { planes = Transpose<perm = [0,3,1,2]>(x)
        sums = Conv<group = 16>(planes, w)  y = Transpose<perm = [0,2,3,1]>(sums) }"""
    )
    path = save(add_weights(model, {"w": sample(16, 1, 63, 31)}), tmp_path)
    # Its 512 results would be three register tiles of a matmul, but each row is a share.
    assert inspect(path)["scaling"][0]["speedup"] > 3


def test_shares_that_end_among_short_rows(tmp_path):
    text = """(float[b,n,k] x, float[b,1,k] scale, float[b,n,j] y) => (float[b,n,all] z) {
        scaled = Mul (x, scale)
        z = Concat <axis = 2> (scaled, y)
    }"""
    models = load_for_each_count(save(parse(text), tmp_path))
    for k, j in (1, 1), (2, 1), (3, 4):
        x, scale, y = sample(5, 40_009, k), sample(5, 1, k), sample(5, 40_009, j)
        assert_same([run_on_each(models, x, scale, y)], [np.concatenate([x * scale, y], 2)])
