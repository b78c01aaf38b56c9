"""What the conformance cases leave out: dynamic extents and unusual attributes, at many sizes."""

import itertools

import numpy as np
import onnx
import pytest
from onnx_support import assert_same, parse, run, run_onnxruntime, save, write_data_set
from support import run_model, tenon

IMAGE = ("N", 4, "H", "W")
SIZES = [{"N": 1, "H": 5, "W": 6}, {"N": 2, "H": 8, "W": 7}, {"N": 3, "H": 7, "W": 13}]
END = 2**63 - 1


def ints(*values):
    return np.array(values, np.int64)


def floats(*values):
    return np.array(values, np.float32)


def weights(*shape):
    return np.random.default_rng(0).standard_normal(shape, dtype=np.float32)


def case(body, opset=21, outputs="y", **values):
    """A tuple among `values` is the shape of a float input, and an array is an initializer."""
    values = values if any(isinstance(v, tuple) for v in values.values()) else {"x": IMAGE} | values
    label = " ".join(body.split()) + "".join(
        f" {name}={value.tolist()}"
        for name, value in values.items()
        if isinstance(value, np.ndarray) and value.size <= 8
    )
    return pytest.param(body, opset, outputs.split(), values, id=label)


def views():
    yield case("y = Reshape(x, s)", s=ints(0, 2, -1))
    yield case("y = Flatten<axis = -1>(x)")
    yield case("y = Tile(x, r)", r=ints(2, 1, 3, 1))
    yield case("y = Gather<axis = 3>(x, i)", i=ints(-1, -3))
    yield case("y = Gather<axis = 2>(x, i)", i=ints(3, 0, -1))
    yield case("y, z = Split<axis = 3, num_outputs = 2>(x)", outputs="y z")
    yield case("s = Shape(x)  y = Expand(w, s)", w=weights(4, 1, 1))
    yield case("s = Shape<start = 2>(x)  t = Mul(s, k)  y = ConstantOfShape(t)", k=ints(2, 3))
    yield case("n = Size(x)  y = Range(n, a, d)", a=np.array(3), d=np.array(-7))
    yield case("y = CenterCropPad<axes = [2, 3]>(x, s)", s=ints(6, 9))
    yield case("y = Trilu<upper = 0>(x, k)", k=np.array(-1))
    bounds = [(1, END, 2), (-3, 7, 1), (6, -1, 1), (-1, -END, -2), (7, 1, -3), (-9, -2, 1)]
    for start, end, step in bounds:
        yield case("y = Slice(x, s, e, a, d)", s=ints(start), e=ints(end), a=ints(-1), d=ints(step))
    yield case(
        "s = Shape<start = 2, end = 3>(x)  b = Sub(s, k)  y = Slice(x, b, s, a)",
        k=ints(7),
        a=ints(3),
    )
    for mode in ["constant", "edge", "reflect", "wrap"]:
        yield case(f'y = Pad<mode = "{mode}">(x, p)', p=ints(0, 0, 2, 0, 0, 1, 1, 3))
    yield case("y = Pad(x, p)", p=ints(0, 0, -1, 2, 0, 0, 2, -3))


def windows():
    paddings = ["pads = [1, 0, 2, 1]", 'auto_pad = "SAME_UPPER"', 'auto_pad = "SAME_LOWER"']
    for padding in paddings:
        common = f"strides = [2, 3], {padding}"
        yield case(f"y = Conv<{common}, group = 2>(x, w, b)", w=weights(6, 2, 3, 4), b=weights(6))
        yield case(f"y = ConvTranspose<{common}, group = 2>(x, w)", w=weights(4, 3, 3, 4))
        yield case(f"y = AveragePool<{common}, kernel_shape = [3, 3]>(x)")
        yield case(f"y, i = MaxPool<{common}, kernel_shape = [3, 3]>(x)", outputs="y i")
    for extra in ["strides = [1, 1]", "strides = [2, 3], output_padding = [1, 2]"]:
        yield case(
            f"y = ConvTranspose<dilations = [2, 3], {extra}>(x, w, b)",
            w=weights(4, 3, 3, 2),
            b=weights(3),
        )
    rounding = "kernel_shape = [3, 2], strides = [2, 3], pads = [1, 1, 1, 1], ceil_mode = 1"
    yield case(f"y = MaxPool<{rounding}>(x)")
    yield case(f"y = AveragePool<{rounding}>(x)")
    yield case(f"y = AveragePool<{rounding}, count_include_pad = 1>(x)")
    yield case("y = LpPool<kernel_shape = [2, 2], p = 3>(x)")
    yield case("y = GlobalAveragePool(x)")
    yield case("y = GlobalLpPool(x)")
    yield case("y = LRN<size = 3, alpha = 0.5>(x)")


def resizes():
    mappings = ["half_pixel", "pytorch_half_pixel", "asymmetric", "align_corners"]
    for mode, mapping in itertools.product(["nearest", "linear", "cubic"], mappings):
        attributes = f'mode = "{mode}", coordinate_transformation_mode = "{mapping}"'
        yield case(f'y = Resize<{attributes}>(x, "", s)', s=floats(1, 1, 2, 4))
        if mode != "nearest":
            yield case(
                f'y = Resize<{attributes}>(x, "", "", s)', x=(1, 2, "H", "W"), s=ints(1, 2, 9, 4)
            )
    yield case('y = Resize<nearest_mode = "floor">(x, "", s)', s=floats(1, 1, 1.25, 0.5))
    yield case('y = Resize<mode = "linear", antialias = 1>(x, "", s)', s=floats(1, 1, 0.5, 0.25))
    yield case("y = Upsample(x, s)", opset=9, s=floats(1, 1, 2, 3))
    yield case('y = Resize<mode = "linear">(x, s)', opset=10, s=floats(1, 1, 2, 1.5))
    for mode, padding in itertools.product(
        ["nearest", "linear"], ["zeros", "border", "reflection"]
    ):
        attributes = f'mode = "{mode}", padding_mode = "{padding}"'
        yield case(f"y = GridSample<{attributes}>(x, g)", x=IMAGE, g=("N", 3, "H", 2))


def contractions():
    for equation in ["...ij,...kj->...ik", "nchw,ncxw->xn", "abcd,abcd->", "nchw,mchw"]:
        yield case(f'y = Einsum<equation = "{equation}">(x, x)')
    yield case(
        'y = Einsum<equation = "iij,jk,k->i">(a, b, c)', a=("H", "H", 3), b=(3, "W"), c=("W",)
    )
    yield case(
        "y = Gemm<transA = 1, alpha = 0.5, beta = 2.0>(a, b, c)",
        a=("H", "N"),
        b=("H", "W"),
        c=("N", 1),
    )
    yield case("y = ArgMin<axis = 3, keepdims = 0>(x)")
    yield case("y = Hardmax<axis = 2>(x)", opset=11)
    yield case("y = InstanceNormalization(x, s, b)", s=weights(4), b=weights(4))
    yield case("y = GroupNormalization<num_groups = 2>(x, s, b)", s=weights(4), b=weights(4))
    keys = ("N", 2, "W", 8)
    yield case("y = Attention(q, k, v)", opset=23, q=("N", 4, "H", 8), k=keys, v=keys)
    yield case("y = DFT(x)", x=("N", 512, 2))
    yield case("y = DFT<inverse = 1>(x)", x=("N", 256, 2))
    yield case("y = STFT(x, s, w)", x=("N", 700, 1), s=np.array(100), w=weights(256))


def algorithms():
    for flags in ["exclusive = 0", "exclusive = 1, reverse = 1"]:
        yield case(f"y = CumSum<{flags}>(x, a)", a=np.array(-1))
        yield case(f"f = Flatten(x)  y = CumSum<{flags}>(f, a)", a=np.array(1))
    for count, largest in [(1, 1), (5, 0), (100, 1), (100, 0)]:
        yield case(
            f"f = Flatten(x)  tied = Round(f)  y, i = TopK<largest = {largest}>(tied, k)",
            outputs="y i",
            k=ints(count),
        )
    yield case("y, i = TopK(x, k)", outputs="y i", x=("N", 77), k=ints(77))
    yield case("y = Det(x)", x=("N", "H", "H"))
    yield case(
        "i = ArgMax<axis = 1>(x)  u = ReduceMin(x, a)  y = ScatterElements<axis = 1>(x, i, u)",
        a=ints(1),
    )
    yield case(
        'y = ScatterND<reduction = "add">(x, i, u)',
        x=("H", "W"),
        u=(3, "W"),
        i=ints([1], [-1], [1]),
    )
    yield case("y = Swish<alpha = 0.5>(x)", opset=24)


def recurrences():
    for layer, gates, states in [("RNN", 1, "h"), ("GRU", 3, "h"), ("LSTM", 4, "h c")]:
        initial = ", ".join(f"{state}0" for state in states.split())
        variant = {
            "RNN": "clip = 0.5",
            "GRU": "linear_before_reset = 1",
            "LSTM": "input_forget = 1",
        }
        for direction, sides, extra in [
            ("forward", 1, variant[layer]),
            ("reverse", 1, "layout = 0"),
            ("bidirectional", 2, "clip = 2.0"),
        ]:
            yield case(
                f"""top = ArgMax<keepdims = 0>(order)  count = Add(top, one)
                n = Cast<to = 6>(count)
                y, {", ".join(states.split())} = {layer}<hidden_size = 3, direction = "{direction}",
                  {extra}>(x, w, r, b, n, {initial})""",
                outputs=f"y {states}",
                x=("W", "N", 5),
                order=("W", "N"),
                one=np.array(1),
                w=weights(sides, gates * 3, 5),
                r=weights(sides, gates * 3, 3),
                b=weights(sides, gates * 6),
                **{f"{state}0": (sides, "N", 3) for state in states.split()},
            )
    yield case(
        """y = GRU<hidden_size = 3, activations = ["HardSigmoid", "LeakyRelu"],
          activation_alpha = [0.3, 0.1], activation_beta = [0.4]>(x, w, r)""",
        x=(1, "N", 5),
        w=weights(1, 9, 5),
        r=weights(1, 9, 3),
    )


def control_flow():
    matrix, zero, yes = {"x": ("H", "W")}, np.array(0), np.array(True)
    rows = "shape = Shape(x)  n = Gather(shape, zero)"
    yield case(
        """total = ReduceSum(x)  c = Less(total, zero)
        y = If<then_branch = a () => (float[] p) { p = Exp(x) },
               else_branch = b () => (float[] q) { q = Mul(x, total) }>(c)""",
        zero=floats(0),
    )
    yield case(
        f"""{rows}  start = ReduceMax(x, front)
        y, z = Loop<body = b (int64 i, bool go, float[] sum)
                    => (bool on, float[] next, float[] row) {{
          on = Identity(go)  row = Gather(x, i)
          from = Unsqueeze(i, front)  to = Add(from, one)  same = Slice(x, from, to, front)
          next = Add(sum, same)
        }}>(n, yes, start)""",
        outputs="y z",
        **matrix,
        zero=zero,
        yes=yes,
        front=ints(0),
        one=ints(1),
    )
    yield case(
        """y = Loop<body = b (int64 i, bool go, float[] value) => (bool on, float[] next) {
          next = Add(value, value)  top = ReduceMax<keepdims = 0>(next)  on = Less(top, limit)
        }>(n, yes, x)""",
        **matrix,
        n=np.array(20),
        yes=yes,
        limit=np.array(100, np.float32),
    )
    yield case(
        """empty = SequenceEmpty()
        all = Loop<body = b (int64 i, bool go, seq(float[]) list)
                   => (bool on, seq(float[]) longer) {
          on = Identity(go)  row = Gather(x, i)  longer = SequenceInsert(list, row)
        }>(n, yes, empty)
        y = ConcatFromSequence<axis = 0>(all)""",
        **matrix,
        n=np.array(3),
        yes=yes,
    )
    yield case(
        """y, z = Scan<num_scan_inputs = 1, scan_input_axes = [1], scan_input_directions = [1],
          scan_output_axes = [-1], scan_output_directions = [1],
          body = b (float[] sum, float[] column) => (float[] next, float[] item) {
            next = Add(sum, column)  item = Neg(next)
        }>(start, x)""",
        outputs="y z",
        **matrix,
        start=("H",),
    )


CASES = [views, windows, resizes, contractions, algorithms, recurrences, control_flow]


@pytest.mark.parametrize("engine", [["--reference"], []], ids=["reference", "compiled"])
@pytest.mark.parametrize(
    ("body", "opset", "outputs", "values"), [each for group in CASES for each in group()]
)
def test_matches_onnxruntime(body, opset, outputs, values, engine, tmp_path):
    model = parse(f"() => () {{ {body} }}", opset)
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in outputs)
    shapes = {name: value for name, value in values.items() if isinstance(value, tuple)}
    for name, value in values.items():
        if name in shapes:
            model.graph.input.append(
                onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, value)
            )
        else:
            model.graph.initializer.append(onnx.numpy_helper.from_array(value, name))

    random = np.random.default_rng(1)
    for number, sizes in enumerate(SIZES):
        inputs = {
            name: random.standard_normal([sizes.get(e, e) for e in shape], dtype=np.float32)
            for name, shape in shapes.items()
        }
        write_data_set(tmp_path, number, inputs.values(), run_onnxruntime(model, inputs))
    tenon("check", save(model, tmp_path), "--data", tmp_path, *engine)


@pytest.mark.parametrize("length", [1, 2, 131, 400, 2 * 131, 20000])
def test_fourier_transform_of_any_length(length, tmp_path):
    model = parse(
        f"""(double[N, {length}, 1] x) => (double[N, K, 2] y, double[N, {length}, 1] z) {{
          n = Constant<value_int = {length}>()
          y = DFT<onesided = 1>(x)
          z = DFT<onesided = 1, inverse = 1>(y, n)
        }}"""
    )
    signal = np.random.default_rng(0).standard_normal((2, length, 1))
    spectrum = np.fft.rfft(signal, axis=1)
    expected = [np.concatenate([spectrum.real, spectrum.imag], axis=2), signal]
    assert_same(run(model, [signal], tmp_path), expected, tolerance=1e-12)


@pytest.mark.parametrize("mode", ["reflect", "wrap"])
def test_padding_longer_than_the_input(mode, tmp_path):
    model = parse(
        f"""(float[3] x) => (float[15] y) <int64[2] p = {{7, 5}}> {{
          y = Pad<mode = "{mode}">(x, p)
        }}"""
    )
    x = floats(1, 2, 3)
    assert_same(run(model, [x], tmp_path), [np.pad(x, (7, 5), mode)])


@pytest.mark.parametrize("flags", [[], ["--reference"], ["--grad", "x"]], ids=" ".join)
def test_regions_are_pooled_wherever_they_lie(flags, tmp_path):
    model = parse(
        """(float[N, 3, H, W] x, float[R, 5] regions) => (float[R, 3, 2, 3] y) {
          y = MaxRoiPool<pooled_shape = [2, 3], spatial_scale = 0.5>(x, regions)
        }"""
    )
    random = np.random.default_rng(0)
    x = random.standard_normal((2, 3, 9, 14), dtype=np.float32)
    # Some are inside out, some reach past the image, and some corners lie halfway between pixels.
    regions = np.hstack([random.integers(0, 2, (40, 1)), random.integers(-8, 36, (40, 4))])
    inputs = {"x": x, "regions": regions.astype(np.float32)}
    actual = run_model(save(model, tmp_path), inputs, tmp_path, *flags)
    assert_same(actual, run_onnxruntime(model, inputs))


def test_padding_of_no_axes(tmp_path):
    model = parse("(float[N] x) => (float[N] y) <int64[0] none = {}> { y = Pad(x, none, , none) }")
    assert_same(run(model, [floats(1, 2)], tmp_path), [floats(1, 2)])


def test_a_branch_may_list_its_weights_as_inputs(tmp_path):
    model = parse(
        """(float[N] x, bool c) => (float[N] y) {
          y = If(c) <then_branch = a (float w) => (float[N] t) <float w = {2}> { t = Add(x, w) },
                     else_branch = b () => (float[N] e) { e = Neg(x) }>
        }""",
        opset=8,
    )
    assert_same(run(model, [floats(1, 2), np.array(True)], tmp_path), [floats(3, 4)])
