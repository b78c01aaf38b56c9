"""Products of bytes and of bf16, in every form that a CPU may get, against the evaluator."""

from dataclasses import replace

import numpy as np
import pytest
from machines import on_machines
from onnx import TensorProto, helper, numpy_helper
from onnx_support import assert_same, run_onnxruntime, save
from support import inspect, run_model, tenon
from toolchains import host_has, on_x86

U8, I8 = np.uint8, np.int8


class Cases:
    """One model with an output for each case, since compiling it is what takes the time."""

    def __init__(self):
        self.random = np.random.default_rng(0)
        self.graph = helper.make_graph([], "cases", [], [])
        self.inputs = {}

    def constant(self, array):
        name = f"constant{len(self.graph.initializer)}"
        self.graph.initializer.append(numpy_helper.from_array(np.asarray(array), name))
        return name

    def input(self, array, shape=None):
        name, array = f"input{len(self.inputs)}", np.asarray(array)
        kind = helper.np_dtype_to_tensor_dtype(array.dtype)
        self.graph.input.append(helper.make_tensor_value_info(name, kind, shape or array.shape))
        self.inputs[name] = array
        return name

    def node(self, op, *inputs, **attributes):
        name = f"{op}{len(self.graph.node)}"
        self.graph.node.append(helper.make_node(op, inputs, [name], name, **attributes))
        return name

    def output(self, op, *inputs, **attributes):
        self.graph.output.add().name = self.node(op, *inputs, **attributes)

    def uniform(self, dtype, *shape):
        limits = np.iinfo(dtype)
        return self.random.integers(limits.min, limits.max, shape, dtype, endpoint=True)

    def extreme(self, dtype, *shape):
        limits = np.iinfo(dtype)
        return self.random.choice(np.array([limits.min, limits.max], dtype), shape)

    def trained(self, *shape, spread=8):
        """Mostly small, with a few as large as can be."""
        weights = np.clip(np.rint(self.random.normal(0, spread, shape)), -128, 127).astype(I8)
        return np.where(self.random.random(shape) < 0.002, self.extreme(I8, *shape), weights)

    def floats(self, *shape):
        return self.random.standard_normal(shape, np.float32)

    def model(self):
        return helper.make_model(
            self.graph, ir_version=10, opset_imports=[helper.make_opsetid("", 21)]
        )


def make_integer_cases():
    c = Cases()
    constant, given, uniform = c.constant, c.input, c.uniform

    # Weights that allow short sums, with the inputs that take those furthest either way.
    for spread, depth, columns in [(4, 128, 40), (12, 64, 16), (24, 60, 7)]:
        weights = c.trained(depth, columns, spread=spread)
        worst = np.vstack([weights.T[:5] > 0, weights.T[:5] < 0, np.ones((1, depth))]) * 255
        rows = np.vstack([worst.astype(U8), uniform(U8, 6, depth)])
        c.output("MatMulInteger", given(rows), constant(weights), constant(U8(131)))
    # Each half of a lane is exactly at the limit of a run of eight, or one past it.
    limit = np.full((32, 16), 16, I8)
    limit[:4, :8], limit[:, 1::2] = [[15], [16], [15], [16]], -limit[:, 1::2]
    for weights in (limit, np.clip(limit, -15, 15)):
        rows = np.vstack([np.zeros((4, 32), U8), np.full((5, 32), 255, U8)])
        c.output("MatMulInteger", given(rows), constant(weights))
    c.output("MatMulInteger", given(uniform(I8, 1, 96)), constant(c.trained(96, 50)))

    # Weights that would saturate, odd depths, and every kind of zero point.
    c.output("MatMulInteger", given(c.extreme(U8, 7, 37)), constant(c.extreme(I8, 37, 19)))
    c.output(
        "MatMulInteger",
        given(uniform(I8, 2, 5, 3), [2, "rows", 3]),
        constant(uniform(U8, 3, 21)),
        given(I8(-7)),
        constant(uniform(U8, 21)),
    )
    c.output(
        "MatMulInteger",
        given(uniform(U8, 2, 9, 13), [2, 9, "depth"]),
        given(uniform(U8, 2, 13, 27), [2, "depth", "columns"]),
        given(uniform(U8, 9)),
        given(U8(200)),
    )
    c.output("MatMulInteger", constant(uniform(I8, 6, 8)), given(uniform(I8, 8, 32)))
    c.output("MatMulInteger", given(uniform(U8, 5, 40)), constant(uniform(I8, 40, 1)), given(U8(3)))

    def convolve(x, weights, *zero_points, **attributes):
        c.output("ConvInteger", x, weights, *zero_points, **attributes)

    same = {"pads": [1, 1, 1, 1]}
    image = given(uniform(I8, 1, 3, 13, 11), [1, 3, "height", "width"])
    convolve(image, constant(c.trained(16, 3, 7, 7)), constant(I8(5)), pads=[3] * 4, strides=[2, 2])
    convolve(image, constant(uniform(I8, 9, 3, 3, 3)), given(I8(-128)), dilations=[2, 2], **same)
    convolve(given(uniform(U8, 2, 1, 9, 8)), constant(uniform(U8, 12, 1, 5, 3)), constant(U8(9)),
             constant(U8(120)), **same)  # fmt: skip
    planes = given(uniform(U8, 1, 32, 6, 5))
    convolve(planes, constant(c.trained(24, 32, 3, 3)), constant(U8(255)), **same)
    convolve(planes, constant(c.trained(40, 16, 3, 1)), constant(U8(1)), group=2, **same)
    convolve(planes, constant(uniform(U8, 64, 2, 2, 2)), "", constant(uniform(U8, 64)), group=16)
    convolve(planes, constant(uniform(U8, 32, 1, 3, 3)), constant(U8(77)), constant(U8(99)),
             group=32, **same)  # fmt: skip
    convolve(given(uniform(I8, 1, 7, 10)), given(uniform(U8, 5, 7, 3)), given(I8(3)), given(U8(8)),
             pads=[2, 0])  # fmt: skip
    return c


def make_float_cases():
    """The values are exact in bf16, and so are the sums in f32."""
    c = Cases()

    def exact(*shape):
        return c.uniform(I8, *shape).astype(np.float32) / 4

    c.output("MatMul", c.input(exact(13, 64), ["rows", 64]), c.constant(exact(64, 40)))
    c.output("MatMul", c.input(exact(1, 7)), c.constant(exact(7, 33)))
    c.output("Conv", c.input(exact(1, 3, 9, 9)), c.constant(exact(20, 3, 3, 3)), pads=[1] * 4)
    c.output("Conv", c.input(exact(1, 6, 5, 5)), c.constant(exact(16, 3, 1, 2)), group=2)
    return c


FLAVOURS = {
    "integers": (make_integer_cases, []),
    "bf16": (make_float_cases, ["--precision", "bf16"]),
}


@pytest.fixture(scope="module", params=FLAVOURS)
def problem(request, tmp_path_factory):
    make, flags = FLAVOURS[request.param]
    cases, folder = make(), tmp_path_factory.mktemp(request.param)
    path = save(cases.model(), folder)
    return path, flags, cases.inputs, run_model(path, cases.inputs, folder, "--reference")


@pytest.mark.parametrize(
    "flags",
    [
        "--threads 3",
        "--vector-bytes 64",
        "--vector-bytes 64 --emulate-dots",
        pytest.param("--cpu baseline", marks=on_x86),
    ],
)
def test_each_form_is_exact(problem, flags, tmp_path):
    path, own, inputs, expected = problem
    assert_same(run_model(path, inputs, tmp_path, "--verify-each", *own, *flags.split()), expected)


@on_x86
def test_each_variant_of_a_portable_object_is_exact(problem, tmp_path):
    path, flags, inputs, expected = problem
    library = tmp_path / "model.so"
    tenon("compile", path, *flags, "-o", library)
    extra = (
        {"avx512bf16": "avx512_bf16"}
        if flags
        else {"avx512vnni": "avx512_vnni", "avxvnni": "avx_vnni"}
    )
    variants = {"baseline": "sse2", "avx2": "avx2", "avx512": "avx512vl", **extra}
    assert set(inspect(library)["variants"]) == set(variants)
    for variant, feature in variants.items():
        if host_has(feature):
            assert_same(run_model(library, inputs, tmp_path, "--variant", variant), expected)


@on_machines("aarch64", "wasm32")
def test_machines_without_dot_products_are_exact(problem, machine, tmp_path):
    path, flags, inputs, expected = problem
    assert_same(machine.run(path, inputs, expected, tmp_path, *flags), expected)


@on_machines("aarch64")
def test_the_dot_products_of_aarch64_are_exact(problem, machine, tmp_path):
    path, flags, inputs, expected = problem
    machine = replace(
        machine, cpu="baseline+dotprod+bf16", emulator=["qemu-aarch64", "-cpu", "max"]
    )
    assert_same(machine.run(path, inputs, expected, tmp_path, *flags), expected)


def test_a_chain_of_products_runs_in_bands(tmp_path):
    c = Cases()
    x, first, second = c.uniform(U8, 2000, 32), c.trained(32, 512), c.trained(512, 16)
    hidden = c.node("MatMulInteger", c.input(x), c.constant(first))
    c.output("MatMulInteger", c.node("Cast", hidden, to=TensorProto.UINT8), c.constant(second))
    path = save(c.model(), tmp_path)
    expected = (x.astype(np.int32) @ first).astype(U8).astype(np.int32) @ second
    assert_same(run_model(path, [x], tmp_path, "--verify-each"), [expected])
    steps = inspect(path, "--cpu", "native")["steps"]
    assert any("loop" in step["scope"] for step in steps)


def to_bf16(array):
    bits = array.view(np.uint32)
    return ((bits + 0x7FFF + (bits >> 16 & 1)) & 0xFFFF0000).view(np.float32)


def test_bf16_rounds_both_operands_to_nearest_even(tmp_path):
    c = Cases()
    x, weights = c.floats(9, 50), c.floats(50, 24)
    c.output("MatMul", c.input(x), c.constant(weights))
    path = save(c.model(), tmp_path)
    for flags in ([], ["-O0"], ["--emulate-dots"]):
        actual = run_model(path, [x], tmp_path, "--precision", "bf16", *flags)
        assert_same(actual, [to_bf16(x) @ to_bf16(weights)], tolerance=1e-6)
    tenon("check", path, "--precision", "bf16")


def test_bf16_rounds_products_with_their_weights_on_the_left(tmp_path):
    def build(prepare):
        c = Cases()

        def weights(*shape):
            return c.constant(prepare(c.floats(*shape)))

        c.output("MatMul", weights(9, 50), c.input(c.floats(3, 50, 24), ["n", 50, 24]))
        # Layout makes this one its weights times a matrix of patches.
        c.output("Conv", c.input(c.floats(1, 3, 96, 96)), weights(64, 3, 3, 3), pads=[1] * 4)
        return c.model(), c.inputs

    model, inputs = build(np.asarray)
    path = save(model, tmp_path)
    steps = inspect(path, "--precision", "bf16")["steps"]
    assert sum("matmul" in step["ops"] for step in steps) == 2
    expected = run_onnxruntime(build(to_bf16)[0], {k: to_bf16(x) for k, x in inputs.items()})
    for flags in ([], ["-O0"], ["--emulate-dots"]):
        actual = run_model(path, list(inputs.values()), tmp_path, "--precision", "bf16", *flags)
        assert_same(actual, expected, tolerance=1e-6)


@pytest.mark.parametrize("dtype", [I8, U8])
def test_weights_alone_stay_bytes(dtype, tmp_path):
    c = Cases()

    def weights(*shape, axis):
        scales = np.abs(c.floats(shape[axis]))
        zero_points = c.uniform(U8, shape[axis]) if dtype == U8 else np.zeros(shape[axis], I8)
        parts = map(c.constant, [c.uniform(dtype, *shape), scales, zero_points])
        return c.node("DequantizeLinear", *parts, axis=axis)

    c.output("Gemm", c.input(c.floats(3, 256)), weights(128, 256, axis=0), transB=1)
    c.output("Conv", c.input(c.floats(1, 32, 6, 6)), weights(64, 32, 3, 3, axis=0), pads=[1] * 4)
    table = weights(500, 64, axis=0)
    c.output("Gather", table, c.input(np.array([[3, 499, -1]])))
    path = save(c.model(), tmp_path)
    assert_same(
        run_model(path, c.inputs, tmp_path), run_onnxruntime(path, c.inputs), tolerance=1e-5
    )
    count = 128 * 256 + 64 * 32 * 9 + 500 * 64
    assert inspect(path)["weight_bytes"] < 1.1 * count
