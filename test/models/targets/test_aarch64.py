"""The variants of AArch64: which one runs, what each computes, and what its loops are made of."""

import numpy as np
import pytest
from c_program import CProgram
from inner_loops import find_loops
from loaded_model import Status
from numpy.lib.stride_tricks import sliding_window_view
from onnx_support import add_weights, assert_same, parse, run_onnxruntime, save
from product_layers import BF16, BYTE_ROWS, INT4, LAYERS, Layer, make_matmul
from support import INCLUDE, SOURCE, execute, inspect, tenon
from toolchains import AARCH64, needs

TARGET = ["--target", AARCH64.triple]
RANDOM = np.random.default_rng(22)
# The variant that each of QEMU's CPUs must get, where an object has them all.
VARIANTS = {"cortex-a53": "baseline", "cortex-a76": "dotprod", "max": "i8mm"}

emulated = needs(AARCH64.compiler, "qemu-aarch64")


def link(model, folder, *flags):
    libraries = [AARCH64.build_runtime(), "-lm", "-static"]
    path = save(model, folder)
    return CProgram(path, folder, *TARGET, *flags, compiler=AARCH64.compiler, libraries=libraries)


def on(cpu):
    return ["qemu-aarch64", "-cpu", cpu]


class Products:
    """One model with an output for each product, and what NumPy gives for them in 64 bits."""

    def __init__(self, kind, make):
        self.kind, self.make = kind, make
        self.ports, self.nodes = [], []
        self.inputs, self.weights, self.expected = {}, {}, []

    def operand(self, array, shape=None, given=True):
        name = f"t{len(self.inputs) + len(self.weights)}"
        (self.inputs if given else self.weights)[name] = array
        if given:
            self.ports.append(f"{self.kind}[{', '.join(map(str, shape or array.shape))}] {name}")
        return name

    def add(self, text, expected):
        self.nodes.append(text.format(y=f"y{len(self.expected)}"))
        self.expected.append(expected.astype(np.int32 if self.kind == "int8" else np.float32))

    def matmul(self, rows, depth, columns, dynamic=False, given=False):
        x, w = self.make(rows, depth), self.make(depth, columns)
        left = self.operand(x, dynamic and [f"rows{len(self.nodes)}", depth])
        op = "MatMulInteger" if self.kind == "int8" else "MatMul"
        self.add(f"{{y}} = {op}({left}, {self.operand(w, given=given)})", x.astype("d") @ w)

    def convolve(self, channels, filters, size, groups=1, stride=1):
        x, w = self.make(1, channels, 7, 9), self.make(filters, channels // groups, size, size)
        padded = np.pad(x[0].astype("d"), [(0, 0), (1, 1), (1, 1)])
        windows = sliding_window_view(padded, (size, size), (1, 2))[:, ::stride, ::stride]
        parts = zip(np.split(windows, groups), np.split(w, groups), strict=True)
        sums = np.concatenate([np.einsum("chwij,fcij->fhw", a, b) for a, b in parts])
        op = "ConvInteger" if self.kind == "int8" else "Conv"
        op += f"<group = {groups}, pads = [1, 1, 1, 1], strides = [{stride}, {stride}]>"
        self.add(f"{{y}} = {op}({self.operand(x)}, {self.operand(w, given=False)})", sums[None])

    def model(self):
        outputs = ", ".join(f"y{number}" for number in range(len(self.expected)))
        text = f"({', '.join(self.ports)}) => ({outputs}) {{ {' '.join(self.nodes)} }}"
        return add_weights(parse(text), self.weights)


def make_products(kind, make):
    """Depths of each remainder that decides how many steps go together, and ragged tiles."""
    products = Products(kind, make)
    products.matmul(13, 48, 37)
    # So many rows have the weights of a product of matrices interleaved ahead.
    products.matmul(61, 40, 53)
    products.matmul(5, 16, 25, dynamic=True)
    products.matmul(7, 22, 16)
    products.matmul(5, 11, 9)
    products.matmul(3, 8, 5)
    products.matmul(1, 40, 50)
    products.matmul(2, 128, 32, dynamic=True)
    products.matmul(9, 24, 20, given=True)
    products.convolve(16, 20, 3)
    products.convolve(3, 8, 3, stride=2)
    products.convolve(16, 24, 1, groups=2)
    products.convolve(24, 24, 3, groups=24)
    return products


def make_bytes(*shape):
    """Half of them are -128, of whose products no two fit 16 bits."""
    values = RANDOM.integers(-128, 128, shape, np.int8)
    return np.where(RANDOM.random(shape) < 0.5, np.int8(-128), values)


def make_short_floats(*shape):
    """These are exact in bf16, and so are their sums in f32."""
    return RANDOM.integers(-64, 64, shape).astype(np.float32) / 4


def assert_gives(program, products, cpu, variant, tolerance=0.0):
    assert program.start(products.inputs, on(cpu)).stdout.strip() == variant
    assert_same(program.outputs_like(products.expected), products.expected, tolerance)


@emulated
def test_each_variant_multiplies_bytes_exactly(tmp_path):
    products = make_products("int8", make_bytes)
    program = link(products.model(), tmp_path)
    for cpu, variant in VARIANTS.items():
        assert_gives(program, products, cpu, variant)


@emulated
@pytest.mark.parametrize("flags", [(), BF16], ids=["f32", "bf16"])
def test_each_variant_multiplies_floats(flags, tmp_path):
    products = make_products("float", make_short_floats)
    program = link(products.model(), tmp_path, "--no-winograd", *flags)
    assert_gives(program, products, "cortex-a76", "baseline")
    assert_gives(program, products, "max", "i8mm" if flags else "baseline")


@emulated
def test_floats_that_are_transposed_or_narrow(tmp_path):
    """As in a backward pass, with a depth that only the call knows."""
    model = parse("""(float[k, 19] a, float[k, 40] b, float[33, k] c, float[7, 24] d) => (x, y, z) {
        x = Gemm<transA = 1>(a, b)
        y = Gemm<transA = 1, transB = 1>(a, c)
        wide = Cast<to = 1>(w)
        z = MatMul(d, wide) }""")
    w = make_short_floats(24, 50).astype(np.float16)
    program = link(add_weights(model, {"w": w}), tmp_path)
    for depth in (1, 301):
        shapes = [(depth, 19), (depth, 40), (33, depth), (7, 24)]
        a, b, c, d = (make_short_floats(*shape) for shape in shapes)
        program.start({"a": a, "b": b, "c": c, "d": d}, on("cortex-a53"))
        expected = [a.T @ b, a.T @ c.T, d @ w]
        assert_same(program.outputs_like(expected), expected)


@emulated
@pytest.mark.parametrize(
    ("kind", "make", "flags"), [("int8", make_bytes, ()), ("float", make_short_floats, BF16)]
)
def test_weights_that_are_laid_out_for_products_of_matrices(kind, make, flags, tmp_path):
    products = make_products(kind, make)
    program = link(products.model(), tmp_path, "--cpu", "neoverse-v1", *flags)
    assert_gives(program, products, "max", "neoverse-v1")


@emulated
@pytest.mark.parametrize(("kind", "depth"), [("int8", 65544), ("float", 12296)])
def test_a_depth_in_blocks(kind, depth, tmp_path):
    make = make_bytes if kind == "int8" else lambda *shape: np.sign(make_short_floats(*shape))
    products = Products(kind, make)
    products.matmul(70, depth, 64)
    program = link(products.model(), tmp_path)
    assert_gives(program, products, "max", "i8mm" if kind == "int8" else "baseline")


def add_codes(products, rows, bits, block, level=4, extreme=False, dynamic=False, zeros=False):
    """Each block of a row has a 127, so that rounding it to bytes changes nothing."""
    depth, columns, number = 3 * block, 21, len(products.nodes)
    x = RANDOM.integers(-127, 128, (rows, depth)).astype(np.float32)
    codes = RANDOM.integers(0, 2**bits, (columns, 3, block))
    if extreme:
        x[0], x[-1], codes[0], codes[1] = 127, -127, 0, 2**bits - 1
    x[:, ::block] = np.where(x[:, ::block] < 0, -127, 127)
    scales = RANDOM.uniform(0.5, 1, (columns, 3)).astype(np.float32)
    packed = (codes.reshape(columns, 3, -1, 8 // bits) << np.arange(0, 8, bits)).sum(-1)
    operands = [products.operand(x, dynamic and [f"rows{number}", depth])]
    operands += [products.operand(w, given=False) for w in (packed.astype(np.uint8), scales)]
    zero = np.full((columns, 3), 2 ** (bits - 1), np.float32)
    if zeros:
        zero = RANDOM.integers(0, 2**bits, zero.shape).astype(np.float32)
        operands.append(products.operand(zero, given=False))
    weights = ((codes - zero[..., None]) * scales[..., None].astype("d")).reshape(columns, depth)
    attributes = f"K = {depth}, N = {columns}, bits = {bits}, block_size = {block}"
    op = f"com.microsoft.MatMulNBits<{attributes}, accuracy_level = {level}>"
    products.add(f"{{y}} = {op}({', '.join(operands)})", x @ weights.T)


@emulated
def test_each_variant_multiplies_weights_in_blocks(tmp_path):
    products = Products("float", None)
    add_codes(products, 7, 4, 32, extreme=True)
    add_codes(products, 6, 4, 16, zeros=True)
    add_codes(products, 11, 4, 64, zeros=True)
    add_codes(products, 2, 4, 128, extreme=True, dynamic=True)
    add_codes(products, 5, 8, 32)
    add_codes(products, 3, 8, 256, extreme=True)
    add_codes(products, 3, 2, 32)
    add_codes(products, 1, 4, 32)
    add_codes(products, 9, 4, 32, level=0)
    add_codes(products, 1, 8, 32, level=0)
    add_codes(products, 3, 2, 16, level=0, zeros=True)
    model = products.model()
    model.opset_import.add(domain="com.microsoft", version=1)
    program = link(model, tmp_path)
    for cpu, variant in VARIANTS.items():
        assert_gives(program, products, cpu, variant, tolerance=1e-6)


@emulated
def test_codes_that_index_a_table(tmp_path):
    model = parse("""(float[5, 128] x) => (y) { y = com.microsoft.MatMulBnb4
        <K = 128, N = 20, block_size = 64, quant_type = 1>(x, codes, largest) }""")
    model.opset_import.add(domain="com.microsoft", version=1)
    codes, largest = RANDOM.integers(0, 256, 1280, np.uint8), RANDOM.random(40, np.float32)
    add_weights(model, {"codes": codes, "largest": largest})
    inputs = {"x": make_short_floats(5, 128)}
    expected = run_onnxruntime(model, inputs)
    program = link(model, tmp_path)
    program.start(inputs, on("cortex-a53"))
    assert_same(program.outputs_like(expected), expected, tolerance=1e-6)


@emulated
def test_a_requantized_convolution_has_the_bytes_of_onnx_runtime(tmp_path):
    model = parse("""(uint8[1, 8, 9, 9] x) => (y)
        <float scale = {0.02}, float coarse = {0.25}, uint8 zero = {121}> {
        h = QLinearConv<pads = [1, 1, 1, 1]>(x, scale, zero, w, scale, zero, coarse, zero)
        y = QLinearConv<group = 24>(h, coarse, zero, d, scale, zero, coarse, zero) }""")
    shapes = {"w": (24, 8, 3, 3), "d": (24, 1, 3, 3), "x": (1, 8, 9, 9)}
    arrays = {name: RANDOM.integers(0, 256, shape, np.uint8) for name, shape in shapes.items()}
    inputs = {"x": arrays.pop("x")}
    expected = run_onnxruntime(add_weights(model, arrays), inputs)
    program = link(model, tmp_path)
    for cpu in VARIANTS:
        program.start(inputs, on(cpu))
        assert_same(program.outputs_like(expected), expected)


def make_small_product():
    products = Products("int8", make_bytes)
    products.matmul(4, 16, 8)
    return products


@emulated
@pytest.mark.parametrize(
    ("wanted", "lacking", "having"),
    [
        ("cortex-a76", "cortex-a72", "neoverse-n1"),
        ("baseline+dotprod", "a64fx", "cortex-a76"),
        ("baseline+fullfp16", "cortex-a53", "a64fx"),
        ("baseline+i8mm", "neoverse-n1", "max"),
        ("baseline+bf16", "neoverse-n1", "max"),
        ("neoverse-v1", "max,sve=off", "max"),
        ("baseline+sve2", "a64fx", "max"),
    ],
)
def test_a_cpu_that_lacks_what_was_named_gets_a_status(wanted, lacking, having, tmp_path):
    products = make_small_product()
    program = link(products.model(), tmp_path, "--cpu", wanted)
    process = program.start(products.inputs, on(lacking), status=Status.UNSUPPORTED_CPU)
    assert "instructions that this CPU lacks" in process.stderr
    assert_gives(program, products, having, wanted)


@emulated
def test_extensions_that_are_not_checked_are_not_used(tmp_path):
    """LLVM would select SHA-3's EOR3, and CSSC's minimum for the bounds of a loop."""
    model = parse("""(int32[64] a, int32[64] b, int32[64] c, int32[n] d) => (y, z) {
        both = BitwiseXor(a, b)  y = BitwiseXor(both, c)  z = Neg(d) }""")
    inputs = {name: RANDOM.integers(0, 2**31, 64, np.int32) for name in "abcd"}
    program = link(model, tmp_path, "--cpu", "baseline+sha3+cssc+mops")
    program.start(inputs, on("cortex-a53"))
    expected = [inputs["a"] ^ inputs["b"] ^ inputs["c"], -inputs["d"]]
    assert_same(program.outputs_like(expected), expected)


@emulated
def test_the_best_of_several_named_cpus_runs(tmp_path):
    products = make_small_product()
    program = link(products.model(), tmp_path, "--cpu", "cortex-a55,neoverse-n2,cortex-a53")
    assert_gives(program, products, "max", "neoverse-n2")
    assert_gives(program, products, "max,sve=off", "cortex-a55")
    assert_gives(program, products, "cortex-a72", "cortex-a53")


@emulated
@pytest.mark.parametrize(("march", "chosen"), [("armv8-a", "2"), ("armv8.2-a+dotprod", "1")])
def test_without_a_system_the_runtime_goes_by_its_own_flags(march, chosen, tmp_path):
    """Even the last variant needs what cannot be checked, and is believed, as is a named one."""
    (tmp_path / "main.cpp").write_text("""#include "runtime/core/Cpu.h"
        #include <cstdio>
        int main() {
          tenon_variant variants[] = {{"first", {TENON_AARCH64_I8MM}},
              {"second", {TENON_AARCH64_DOTPROD}}, {"last", {TENON_AARCH64_BF16}}};
          tenon_module module = {};
          module.variants = variants;
          module.variant_count = 3;
          const char *names[] = {nullptr, "first"};
          for (const char *name : names)
            if (int32_t variant; !tenon::runtime::chooseVariant(module, name, variant))
              printf("%d ", variant);
        }""")
    core = SOURCE / "runtime" / "core"
    sources = [tmp_path / "main.cpp", core / "Cpu.cpp", core / "CpuAArch64.cpp"]
    flags = ["-std=c++20", "-U__linux__", f"-march={march}", f"-I{SOURCE}", f"-I{INCLUDE}"]
    execute(AARCH64.compiler, *flags, *sources, "-static", "-o", tmp_path / "program")
    assert execute(*on("max"), tmp_path / "program").stdout.split() == [chosen, "0"]


@pytest.mark.parametrize(
    ("triple", "flags", "variants"),
    [
        ("aarch64-linux-android", BF16, ["i8mm", "dotprod", "baseline"]),
        ("aarch64-pc-windows-msvc", (), ["dotprod", "baseline"]),
        ("aarch64-pc-windows-msvc", BF16, ["i8mm", "dotprod", "baseline"]),
        ("arm64-apple-macos11", BF16, ["dotprod", "baseline"]),
    ],
)
def test_a_system_gets_only_what_is_faster_on_its_cpus(triple, flags, variants, tmp_path):
    model = parse("""(int8[64, 64] a, float[64, 64] x) => (y, z) {
        y = MatMulInteger(a, b)  z = MatMul(x, w) }""")
    add_weights(model, {"b": make_bytes(64, 64), "w": make_short_floats(64, 64)})
    assert inspect(save(model, tmp_path), "--target", triple, *flags)["variants"] == variants


@pytest.mark.parametrize(
    ("layer", "variants"),
    [
        ("f32 matmul", ["baseline"]),
        ("int8 depthwise", ["baseline"]),
        ("bf16 matmul", ["i8mm", "baseline"]),
        ("int8, one row", ["dotprod", "baseline"]),
        ("int8 matmul", ["i8mm", "dotprod", "baseline"]),
        ("int8 x 4-bit matmul", ["i8mm", "dotprod", "baseline"]),
    ],
)
def test_portable_has_the_variants_that_gain_and_one_copy_of_the_weights(layer, variants, tmp_path):
    path, flags = save(LAYERS[layer].make(), tmp_path), [*TARGET, *LAYERS[layer].flags]
    portable = inspect(path, *flags)
    assert portable["variants"] == variants
    assert portable["weight_bytes"] == inspect(path, *flags, "--cpu", "baseline")["weight_bytes"]


# Each of a dynamic number of rows has addresses of its own.
DYNAMIC = {
    "int8, any rows": Layer(lambda: make_matmul("int8", "rows")),
    "4-bit, any rows": Layer(lambda: make_matmul("float", "rows"), INT4 + BYTE_ROWS),
}


@pytest.mark.parametrize("name", LAYERS | DYNAMIC)
def test_inner_loops_do_not_spill(name, tmp_path):
    layer = (LAYERS | DYNAMIC)[name]
    path = save(layer.make(), tmp_path)
    for cpu in ("portable", "neoverse-v1"):
        flags = [*TARGET, "--cpu", cpu, *layer.flags]
        loops = find_loops(tenon("compile", path, *flags, "--emit", "asm").stdout)
        products = r"fmla|sdot|bfdot|\w+mmla|smull|smlal"
        inner = [loop for loop in loops if loop.count(products) >= 8]
        assert inner
        assert [loop.spills for loop in inner if loop.spills] == []
