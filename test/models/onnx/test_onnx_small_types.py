"""Floats of 4 to 8 bits, integers of 2 and 4, and packed blocks, at every code and every tie."""

import itertools

import ml_dtypes
import numpy as np
import onnx
import pytest
from node_cases import as_bytes
from onnx import TensorProto, helper, numpy_helper
from onnx.reference import ReferenceEvaluator
from onnx_support import add_weights, assert_same, each_engine, parse, run, run_onnxruntime, save
from support import run_model, tenon

FLOATS = (
    "float8e4m3fn float8e4m3fnuz float8e5m2 float8e5m2fnuz float4e2m1 float6e2m3 float6e3m2".split()
)
INTEGERS = ["int4", "uint4", "int2", "uint2"]
TYPES = [*FLOATS, "float8e8m0", *INTEGERS]


def number(name):
    return getattr(TensorProto, name.upper())


def dtype_of(name):
    return helper.tensor_dtype_to_np_dtype(number(name))


def list_values(name):
    """One for each code."""
    bits = (ml_dtypes.iinfo if name in INTEGERS else ml_dtypes.finfo)(dtype_of(name)).bits
    return np.arange(1 << bits, dtype=np.uint8).view(dtype_of(name))


def with_neighbours(points):
    with np.errstate(over="ignore"):
        points = np.float32(points)
        return np.concatenate([points, np.nextafter(points, np.inf), np.nextafter(points, -np.inf)])


def build(inputs, nodes, opset=28):
    """Each of `nodes` makes an output, whose type is left for the reader to infer."""
    body = " ".join(f"y{position} = {node}" for position, node in enumerate(nodes))
    outputs = ", ".join(f"y{position}" for position in range(len(nodes)))
    return parse(f"({inputs}) => ({outputs}) {{ {body} }}", opset)


def assert_same_bits(actual, expected):
    """It tells the zeros apart, but not the NaNs."""
    assert_same(actual, expected)
    for have, want in zip(actual, expected, strict=True):
        np.testing.assert_array_equal(np.signbit(have[want == 0]), np.signbit(want[want == 0]))


@each_engine
def test_every_code_is_read(engine, tmp_path):
    inputs = ", ".join(f"{name}[n{k}] x{k}" for k, name in enumerate(TYPES))
    model = build(inputs, [f"Cast<to = 1>(x{k})" for k in range(len(TYPES))])
    values = [list_values(name) for name in TYPES]
    actual = run(model, [as_bytes(x) for x in values], tmp_path, engine)
    assert_same_bits(actual, [x.astype(np.float32) for x in values])


@each_engine
def test_floats_round_as_onnx_does_at_every_tie(engine, tmp_path):
    points = [np.inf, -np.inf, np.nan, 1e-42, 1e38, -1e38]
    for name in FLOATS:
        values = np.unique(list_values(name).astype(np.float64))
        values = values[np.isfinite(values)]
        beyond = 2 * values[-1] - values[-2]
        values = np.concatenate([[-beyond], values, [beyond]])
        points += [*values, *(values[1:] + values[:-1]) / 2]
    x = np.append(with_neighbours(points), np.float32(-0.0))
    casts = [f"Cast<to = {number(n)}, saturate = {s}>(x)" for n in FLOATS for s in (0, 1)]
    model = build("float[n] x", casts)
    with np.errstate(all="ignore"):
        expected = ReferenceEvaluator(model).run(None, {"x": x})
    assert_same(run(model, [x], tmp_path, engine), [as_bytes(y) for y in expected])


@each_engine
def test_powers_and_integers_round_as_onnxruntime_does(engine, tmp_path):
    powers = 2.0 ** np.arange(-129, 128)
    x = with_neighbours([*powers, *powers * 1.5, 0, -1, np.inf, np.nan])
    whole = with_neighbours([0, 0.25, 0.5, 1, 1.25])
    signed = with_neighbours(np.arange(-16, 15) / 2)
    modes = itertools.product((0, 1), ("up", "down", "nearest"))
    casts = [f'Cast<to = 24, saturate = {s}, round_mode = "{mode}">(x)' for s, mode in modes]
    casts += [f"Cast<to = {number(name)}>({source})" for name in INTEGERS for source in "wi"]
    casts.append("Cast<to = 22>(s)")
    body = " ".join(f"t{k} = {cast} y{k} = Cast<to = 1>(t{k})" for k, cast in enumerate(casts))
    outputs = ", ".join(f"float[?] y{k}" for k in range(len(casts)))
    model = parse(
        f"(float[n] x, float[m] w, float[j] s, int64[k] i) => ({outputs}) {{ {body} }}", 25
    )
    inputs = {"x": x, "w": whole, "s": signed, "i": np.arange(-300, 300, 7)}
    assert_same(run(model, inputs, tmp_path, engine), run_onnxruntime(model, inputs))


@pytest.mark.parametrize("storage", ["raw", "list", "external", "attribute"])
def test_weights_are_unpacked(storage, tmp_path):
    model = build("", [f"Cast<to = 1>(w{k})" for k in range(len(TYPES))])
    # An odd count leaves the last byte half empty.
    weights = [
        np.resize(list_values(name)[::-1][4:] if name in FLOATS else list_values(name), (3, 5))
        for name in TYPES
    ]
    for k, (name, values) in enumerate(zip(TYPES, weights, strict=True)):
        tensor = numpy_helper.from_array(values, f"w{k}")
        if storage == "list":
            tensor.int32_data.extend(
                as_bytes(values).ravel() if "float6" in name else tensor.raw_data
            )
            tensor.ClearField("raw_data")
        if storage == "attribute":
            model.graph.node.insert(0, helper.make_node("Constant", [], [f"w{k}"], value=tensor))
        else:
            model.graph.initializer.append(tensor)
    path = tmp_path / "model.onnx"
    onnx.save(model, path, save_as_external_data=storage == "external", size_threshold=0)
    assert_same_bits(run_model(path, [], tmp_path), [w.astype(np.float32) for w in weights])


@pytest.mark.parametrize("name", ["float8e4m3fn", "float8e5m2fnuz", "float4e2m1", *INTEGERS])
def test_a_quantized_layer_of_any_batch(name, tmp_path):
    model = parse(
        """(float[n, 12] x) => (float[n, 5] y, q) {
          q = QuantizeLinear(x, scales, zeros)
          moved = Transpose(q)
          back = DequantizeLinear<axis = 0>(moved, scales, zeros)
          rows = Transpose(back)
          weights = DequantizeLinear<axis = 0, block_size = 8>(w, blocks)
          y = MatMul(rows, weights)
        }""",
        25,
    )
    random = np.random.default_rng(0)
    values = list_values(name)
    values = values[np.isfinite(values.astype(np.float32))]
    weights = {
        "scales": random.uniform(0.01, 1, 12).astype(np.float32),
        "zeros": random.choice(values, 12) if name in INTEGERS else np.zeros(12, values.dtype),
        "w": random.choice(values, (12, 5)),
        "blocks": random.uniform(0.1, 1, (2, 5)).astype(np.float32),
    }
    add_weights(model, weights)
    tenon("compile", save(model, tmp_path), "--cpu", "native", "-o", tmp_path / "model.so")
    for batch in (1, 37):
        x = random.normal(0, 4, (batch, 12)).astype(np.float32)
        y, q = ReferenceEvaluator(model).run(None, {"x": x})
        assert_same(run_model(tmp_path / "model.so", [x], tmp_path), [y, as_bytes(q)], 1e-5)


def test_a_type_survives_moves_branches_and_loops(tmp_path):
    model = parse(
        """(float8e5m2[4] x, float[4] wide, bool c, int64 n)
           => (padded, chosen, carried, like, filled, bits, product)
           <int64[2] pads = {1, 2}, int64[1] shape = {3}, int64[2] square = {2, 2},
            float one = {1}, float8e5m2 zero = {0}> {
          padded = Pad(x, pads)
          chosen = If(c) <then_branch = a () => (t) { t = Identity(x) },
                          else_branch = b () => (e) { e = CastLike(wide, x) }>
          carried = Loop(n, , x) <body = turn (i, go, before) => (go_on, after) {
            go_on = Identity(go)
            f = Cast<to = 1>(before)
            sum = Add(f, wide)
            after = CastLike(sum, before)
          }>
          like = CastLike(wide, carried)
          filled = ConstantOfShape<value = float8e4m3fn[1] {60}>(shape)
          bits = BitCast<to = 17>(x)
          m = Reshape(x, square)
          product = QLinearMatMul(m, one, zero, m, one, zero, one, zero)
        }""",
        26,
    )
    kind = ml_dtypes.float8_e5m2
    x, wide = np.array([1, -3, 0.25, 12], kind), np.float32([0.3, 1.7, -9.1, 100])
    carried = x
    for _ in range(3):
        carried = (carried.astype(np.float32) + wide).astype(kind)
    square = x.astype(np.float32).reshape(2, 2)
    rounded, product = wide.astype(kind), (square @ square).astype(kind)
    expected = [np.pad(x, (1, 2)), rounded, carried, rounded, np.uint8([60] * 3), x, product]
    actual = run(model, [as_bytes(x), wide, np.array(False), np.array(3)], tmp_path)
    assert_same(actual, [as_bytes(y) for y in expected])


def test_too_few_bytes_are_refused(tmp_path):
    model = add_weights(build("", ["Cast<to = 1>(w)"]), {"w": np.zeros(5, ml_dtypes.int4)})
    model.graph.initializer[0].raw_data = b"12"
    refusal = tenon("inspect", save(model, tmp_path), status=1).stderr
    assert "as the bytes of int4[5], u8[3] needs 3 bytes but has 2" in refusal


# The elements and the bytes of a block.
BLOCKS = {
    "q1_0": (128, 18),
    "q2_0": (64, 18),
    "q4_0": (32, 18),
    "q4_1": (32, 20),
    "q5_0": (32, 22),
    "q5_1": (32, 24),
    "q8_0": (32, 34),
    "q8_1": (32, 36),
    "q2_k": (256, 84),
    "q3_k": (256, 110),
    "q4_k": (256, 144),
    "q5_k": (256, 176),
    "q6_k": (256, 210),
    "q8_k": (256, 292),
    "iq4_nl": (32, 18),
    "iq4_xs": (256, 136),
    "tq1_0": (256, 54),
    "tq2_0": (256, 66),
    "mxfp4": (32, 17),
    "nvfp4": (64, 36),
}


def test_packed_blocks_of_random_bytes(tmp_path):
    random, count = np.random.default_rng(0), 300
    nodes = [
        f'DequantizePacked<format = "gguf:{name}", output_dtype = 1, '
        f"shape = [{count // 2}, {2 * elements}]>({name})"
        for name, (elements, _) in BLOCKS.items()
    ]
    model = build(", ".join(f"uint8[?] {name}" for name in BLOCKS), nodes, 29)
    inputs = {n: random.integers(0, 256, count * size, np.uint8) for n, (_, size) in BLOCKS.items()}
    with np.errstate(all="ignore"):
        expected = ReferenceEvaluator(model).run(None, inputs)
    # Each product of an f16 and a few small integers is exact, so a fused sum changes nothing.
    assert_same(run(model, inputs, tmp_path), expected)


@pytest.mark.parametrize(
    "attributes, message",
    [
        ('format = "gguf:iq2_s", shape = [256]', 'is "gguf:iq2_s" but must be one of'),
        ('format = "gguf:q4_0", shape = [2, 16]', "rows are whole blocks of 32"),
        ('format = "gguf:q4_0", shape = [64]', "it is given 18 bytes, but the shape takes 36"),
    ],
)
def test_wrong_blocks_are_refused(attributes, message, tmp_path):
    model = build("uint8[18] x", [f"DequantizePacked<{attributes}>(x)"], 29)
    assert message in tenon("inspect", save(model, tmp_path), status=1).stderr
