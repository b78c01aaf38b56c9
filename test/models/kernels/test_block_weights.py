"""Weights that stay packed in blocks, in each form of the tiles, against NumPy and ONNX Runtime."""

from dataclasses import replace

import numpy as np
import pytest
from loaded_model import CallError, LoadedModel, guarded
from machines import on_machines
from onnx import TensorProto, helper, numpy_helper
from onnx_support import add_weights, assert_same, parse, run, run_onnxruntime, save
from support import inspect, run_model, tenon
from toolchains import on_x86

RANDOM = np.random.default_rng(19)


def normal(*shape):
    return RANDOM.standard_normal(shape, np.float32)


def pack(codes, bits):
    each = 8 // bits
    codes = np.pad(codes, [(0, 0)] * (codes.ndim - 1) + [(0, -codes.shape[-1] % each)])
    parts = codes.reshape(*codes.shape[:-1], -1, each) << np.arange(0, 8, bits)
    return parts.sum(-1).astype(np.uint8)


def round_by_blocks(x, block):
    padded = np.pad(x, [(0, 0)] * (x.ndim - 1) + [(0, -x.shape[-1] % block)])
    blocks = padded.reshape(*x.shape[:-1], padded.shape[-1] // block, block)
    largest = np.abs(blocks).max(-1, keepdims=True)
    codes = np.round(blocks * (np.float32(127) / np.where(largest == 0, 1, largest)))
    return (codes * (largest / 127.0)).reshape(padded.shape)[..., : x.shape[-1]]


class Products:
    """A model with a MatMulNBits for each call of `add`, and what it must give."""

    def __init__(self):
        self.graph = helper.make_graph([], "products", [], [])
        self.inputs, self.expected = [], []

    def constant(self, array):
        name = f"w{len(self.graph.initializer)}"
        self.graph.initializer.append(numpy_helper.from_array(array, name))
        return name

    def add(self, rows, depth, columns, bits, block, level, zero_points=None, dynamic=False):
        blocks = -(-depth // block)
        codes = RANDOM.integers(0, 2**bits, (columns, blocks, block))
        scales, zeros = normal(columns, blocks), np.full((columns, blocks), 2 ** (bits - 1))
        names = [self.constant(pack(codes, bits)), self.constant(scales)]
        if zero_points:
            zeros = RANDOM.integers(0, 2**bits, zeros.shape)
            if zero_points == "real":
                zeros = (zeros + normal(*zeros.shape)).astype(np.float32)
            names.append(self.constant(zeros if zero_points == "real" else pack(zeros, bits)))
        x, name = normal(*rows, depth), f"x{len(self.inputs)}"
        x[..., :block] *= len(self.inputs) % 2  # Every other has a block of zeros.
        shape = [f"{name}_{axis}" if dynamic else n for axis, n in enumerate(rows)] + [depth]
        self.graph.input.append(helper.make_tensor_value_info(name, TensorProto.FLOAT, shape))
        self.graph.output.add(name=f"y{name}")
        attributes = {"K": depth, "N": columns, "bits": bits, "block_size": block}
        self.graph.node.append(
            helper.make_node(
                "MatMulNBits",
                [name, *names],
                [f"y{name}"],
                domain="com.microsoft",
                accuracy_level=level,
                **attributes,
            )
        )
        weights = (codes - zeros[..., None].astype(np.float64)) * scales[..., None]
        factor = round_by_blocks(x, block) if level == 4 else x
        self.inputs.append(x)
        self.expected.append((factor @ weights.reshape(columns, -1)[:, :depth].T).astype("f"))
        return self

    def model(self):
        return microsoft(helper.make_model(self.graph, ir_version=10))


def microsoft(model):
    del model.opset_import[:]
    model.opset_import.extend(
        [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
    )
    return model


@pytest.fixture(scope="module")
def products(tmp_path_factory):
    cases = Products()
    for level in (0, 4):
        cases.add([1], 96, 75, 4, 32, level, dynamic=True)
        cases.add([2, 7], 100, 19, 4, 16, level, "packed")
        cases.add([1], 256, 33, 2, 128, level, "packed")
        cases.add([5], 72, 16, 8, 64, level, "real" if level else None)
    cases.add([3], 64, 5, 8, 32, 4)
    return save(cases.model(), tmp_path_factory.mktemp("products")), cases.inputs, cases.expected


@pytest.mark.parametrize(
    "flags", ["--threads 3", "--vector-bytes 64 --emulate-dots", "-O0", "--reference"]
)
def test_each_form(products, flags, tmp_path):
    path, inputs, expected = products
    checks = [] if flags == "--reference" else ["--verify-each"]
    assert_same(run_model(path, inputs, tmp_path, *checks, *flags.split()), expected, 1e-5)


@on_x86
def test_each_variant_of_a_portable_object(products, tmp_path):
    path, inputs, expected = products
    compiled = LoadedModel(path, tmp_path, cpu="portable")
    variants = ["baseline", "avx2", "avxvnni", "avx512", "avx512vnni"]
    for _ in filter(compiled.use_variant, variants):
        assert_same(compiled(*map(guarded, inputs)), expected, 1e-5)


@on_machines("aarch64")
@pytest.mark.parametrize("cpu", ["baseline", "baseline+dotprod"])
def test_aarch64(products, cpu, machine, tmp_path):
    path, inputs, expected = products
    machine = replace(machine, cpu=cpu, emulator=["qemu-aarch64", "-cpu", "max"])
    inputs = {f"x{position}": x for position, x in enumerate(inputs)}
    assert_same(machine.run(path, inputs, expected, tmp_path), expected, 1e-5)


@pytest.mark.parametrize("bits, level", [(2, 0), (4, 0), (4, 4), (8, 4)])
def test_weights_stay_packed_for_any_number_of_rows(bits, level, tmp_path):
    model = Products().add([1], 512, 208, bits, 32, level, "packed", dynamic=True).model()
    path = save(model, tmp_path)
    described = inspect(path)
    assert described["weight_bytes"] < 512 * 208 * (bits / 8 + 5.1 / 32)
    assert f"{'i8' if level else 'f32'} x u{bits}" in [
        step["factors"] for step in described["steps"]
    ]
    compiled = LoadedModel(path, tmp_path)
    assert compiled(normal(0, 512))[0].shape == (0, 208)
    model.graph.node[0].attribute.remove(helper.make_attribute("accuracy_level", level))
    for rows in (1, 2, 3, 29, 300):
        x = normal(rows, 512)
        expected = run_onnxruntime(
            model, {"x0": round_by_blocks(x, 32).astype("f") if level else x}
        )
        assert_same(compiled(guarded(x)), expected, 1e-5)


def test_a_nan_spoils_only_its_row(tmp_path):
    cases = Products().add([4], 64, 20, 4, 32, 4)
    cases.inputs[0][2, 40] = np.nan
    cases.expected[0][2] = np.nan
    assert_same(run(cases.model(), cases.inputs, tmp_path), cases.expected, 1e-5)


def test_bytes_are_allowed_by_a_flag_too(tmp_path):
    cases = Products().add([3], 80, 20, 4, 16, 4)
    model = cases.model()
    model.graph.node[0].attribute.remove(helper.make_attribute("accuracy_level", 4))
    assert_same(run(model, cases.inputs, tmp_path, "--precision", "int8"), cases.expected, 1e-5)
    assert any(
        s["in_integers"] and s["factors"]
        for s in inspect(save(model, tmp_path), "--precision", "int8")["steps"]
    )


def test_gradients_pass_through_unrounded(tmp_path):
    tenon("check", save(Products().add([3], 64, 20, 4, 32, 4).model(), tmp_path), "--grad", "x0")


@pytest.mark.parametrize("kind", ["float", "float16"])
@pytest.mark.parametrize("block", [32, 0])
def test_dequantize_linear_of_int4(block, kind, tmp_path):
    model = parse(f"""({kind}[rows, 120] x) => (y) {{
        w = DequantizeLinear<axis = {0 if block else 1}, block_size = {block}>(codes, scales)
        y = MatMul(x, w) }}""")
    dtype = np.float32 if kind == "float" else np.float16
    codes = RANDOM.integers(-8, 8, (120, 400))
    model.graph.initializer.append(
        helper.make_tensor("codes", TensorProto.INT4, codes.shape, codes.ravel())
    )
    scales = normal(4 if block else 1, 400).astype(dtype)
    add_weights(model, {"scales": scales if block else scales[0]})
    assert inspect(save(model, tmp_path))["weight_bytes"] < 128 * 400 * 0.65
    x = normal(7, 120).astype(dtype)
    expected = x.astype("d") @ (codes * np.repeat(scales.astype("d"), block or 120, 0)[:120])
    assert_same(
        run(model, [x], tmp_path), [expected.astype(dtype)], 1e-5 if kind == "float" else 1e-3
    )


@pytest.mark.parametrize("quant_type", [0, 1])
@pytest.mark.parametrize("depth, transposed", [(128, 1), (100, 1), (128, 0)])
def test_bitsandbytes(depth, transposed, quant_type, tmp_path):
    width = depth if transposed else 50
    model = microsoft(
        parse(f"""(float[rows, {width}] x) => (y) {{
        y = com.microsoft.MatMulBnb4<K = {depth}, N = 50, block_size = 64, transB = {transposed},
                                     quant_type = {quant_type}>(x, codes, largest) }}""")
    )
    codes = RANDOM.integers(0, 256, depth * 25).astype(np.uint8)
    add_weights(model, {"codes": codes, "largest": abs(normal(-(-depth * 50 // 64)))})
    compiled = LoadedModel(save(model, tmp_path), tmp_path, cpu="portable")
    # ONNX Runtime's CPU kernel transposes whatever transB says, so it only gives the weights.
    model.graph.node[0].attribute.remove(helper.make_attribute("transB", transposed))
    model.graph.input[0].type.tensor_type.shape.dim[1].dim_value = depth
    (weights,) = run_onnxruntime(model, {"x": np.eye(depth, dtype="f")})
    for _ in filter(compiled.use_variant, [None, "baseline", "avx2"]):
        for x in normal(1, width), normal(9, width):
            assert_same(compiled(x), [x @ (weights if transposed else weights.T)], 1e-5)
    if depth == 128 and transposed:
        assert inspect(tmp_path / "model.onnx")["weight_bytes"] < 64 * 128 * 0.6


@pytest.mark.parametrize("bits, has_zeros", [(4, False), (4, True), (2, True), (8, False)])
def test_a_tied_table_is_stored_once(bits, has_zeros, tmp_path):
    zeros = ", zeros" * has_zeros
    model = microsoft(
        parse(f"""(int64[2, n] x) => (e, y) <int64[2] flat = {{1000, -1}}> {{
        table = Reshape(codes, flat)
        e = com.microsoft.GatherBlockQuantized<bits = {bits}, block_size = 32>(
            table, x, scales{zeros})
        y = com.microsoft.MatMulNBits<K = 96, N = 1000, bits = {bits}, block_size = 32>(
            e, codes, scales{zeros})
        }}""")
    )
    weights = {
        "codes": pack(RANDOM.integers(0, 2**bits, (1000, 3, 32)), bits),
        "scales": normal(1000, 3),
    }
    if has_zeros:
        weights["zeros"] = pack(RANDOM.integers(0, 2**bits, (1000, 3)), bits)
    add_weights(model, weights)
    assert inspect(save(model, tmp_path))["weight_bytes"] < 1.1 * sum(
        w.nbytes for w in weights.values()
    )
    x = np.int64([[0, 999, 17, -1], [-1000, 1000, -1001, 512]])
    assert_same(run(model, [x], tmp_path), run_onnxruntime(model, {"x": x}), 1e-5)


def test_a_packed_table_checks_its_indices(tmp_path):
    model = parse("""(int64[n] x) => (y) {
        table = DequantizeLinear<axis = 1, block_size = 16>(codes, scales)
        y = Gather(table, x) }""")
    add_weights(
        model, {"codes": RANDOM.integers(-128, 128, (21, 40)).astype("b"), "scales": normal(21, 3)}
    )
    compiled, x = LoadedModel(save(model, tmp_path), tmp_path), np.int64([20, -21, 3])
    assert_same(compiled(x), run_onnxruntime(model, {"x": x}))
    for bad in (21, -22):
        with pytest.raises(
            CallError, match=f"index {bad} is out of range for an axis of extent 21"
        ):
            compiled(np.int64([bad]))


@pytest.mark.parametrize(
    "change, message",
    [
        ({"bits": 3}, "must have 2, 4 or 8"),
        ({"block_size": 0}, 'the attribute "block_size" is 0'),
        ({"N": 21}, "reshape"),
        ({"K": 63}, "K is 63"),
    ],
)
def test_attributes_that_do_not_fit(change, message, tmp_path):
    model = Products().add([3], 64, 20, 4, 32, 4).model()
    for attribute in model.graph.node[0].attribute:
        attribute.i = change.get(attribute.name, attribute.i)
    assert message in tenon("inspect", save(model, tmp_path), status=1).stderr


# --quantize.


def language_model(dtype):
    kind = "float16" if dtype == np.float16 else "float"
    model = parse(f"""(int64[n] x) => ({kind}[n, 700] y) {{
        e = Gather(table, x)
        h = Gemm<transB = 1>(e, up, bias)
        r = Relu(h)
        d = MatMul(r, down)
        head = Transpose(table)
        y = MatMul(d, head) }}""")
    shapes = {"table": (700, 256), "up": (1000, 256), "bias": (1000,), "down": (1000, 256)}
    add_weights(
        model, {name: (normal(*shape) / 16).astype(dtype) for name, shape in shapes.items()}
    )
    return model


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize("kind, bits, error", [("int4", 4, 0.13), ("int8", 8, 0.012)])
def test_quantizing_a_float_model(kind, bits, error, dtype, tmp_path):
    model, x = language_model(dtype), np.arange(0, 700, 7)
    path, flags = save(model, tmp_path), ["--quantize", kind]
    layers = (1008 * 256 + 256 * 1024) * (bits + 0.5) / 8
    assert inspect(path, *flags)["weight_bytes"] < layers + 704 * 256 * 8.5 / 8 + 4200
    (expected,) = run_onnxruntime(model, {"x": x})
    for more in [], ["--precision", "int8"]:
        (actual,) = run_model(path, [x], tmp_path, *flags, *more)
        assert np.linalg.norm((actual - expected).astype("f")) < (
            error + 0.005 * bool(more)
        ) * np.linalg.norm(expected.astype("f"))


def test_large_weights_are_nearer_than_by_a_plain_rounding(tmp_path):
    weights = RANDOM.standard_t(5, (256, 64)).astype("f")
    weights[:32, 0], weights[32:64, 0] = 0, 1e-30
    model = parse("(float[256, 256] x) => (y) { y = MatMul(x, w) }")
    add_weights(model, {"w": weights})
    (rounded,) = run(model, [np.eye(256, dtype="f")], tmp_path, "--quantize", "int4")
    np.testing.assert_allclose(rounded[:64, 0], weights[:64, 0], rtol=0.01)
    # The extreme of each block becomes -8, as in llama.cpp's Q4_0.
    blocks = weights[:, 1:].T.reshape(-1, 32)
    scales = np.take_along_axis(blocks, abs(blocks).argmax(1)[:, None], 1) / -8
    plain = np.clip(np.round(blocks / scales), -8, 7) * scales
    errors = (rounded - weights)[:, 1:].T.reshape(-1, 32)
    assert np.linalg.norm(errors * blocks) < np.linalg.norm((plain - blocks) * blocks)


def test_a_weight_that_is_not_finite_stays_as_it_is(tmp_path):
    weights = normal(64, 32)
    weights[3, 3] = np.inf
    model, x = parse("(float[2, 64] x) => (y) { y = MatMul(x, w) }"), normal(2, 64)
    add_weights(model, {"w": weights})
    assert_same(run(model, [x], tmp_path, "--quantize", "int4"), [x @ weights], 1e-5)


# Each weight once.


def test_branches_share_their_weights(tmp_path):
    model = parse("""(float[n, 200] x, bool flag) => (y) {
        y = If(flag) <then_branch = a() => (p) { p = MatMul(x, w) },
                      else_branch = b() => (q) { r = Relu(x)  q = MatMul(r, same) }> }""")
    weights, x = normal(200, 320), normal(3, 200)
    add_weights(model, {"w": weights, "same": weights})
    assert inspect(save(model, tmp_path))["weight_bytes"] < 1.01 * weights.nbytes
    assert_same(run(model, [x, np.array(False)], tmp_path), [np.maximum(x, 0) @ weights], 1e-5)


@pytest.mark.parametrize("kind", ["float", "float16"])
def test_weights_of_f16_are_widened_as_they_are_read(kind, tmp_path):
    model = parse(f"({kind}[n, 200] x) => (y) {{ wide = CastLike(w, x)  y = MatMul(x, wide) }}")
    weights = normal(200, 320).astype(np.float16)
    add_weights(model, {"w": weights})
    described = inspect(save(model, tmp_path))
    assert described["weight_bytes"] < 1.01 * weights.nbytes
    assert "f32 x f16" in [step["factors"] for step in described["steps"]]
    x = normal(13, 200).astype("f" if kind == "float" else "e")
    expected = (x.astype("d") @ weights).astype(x.dtype)
    assert_same(run(model, [x], tmp_path), [expected], 1e-5 if kind == "float" else 1e-3)
