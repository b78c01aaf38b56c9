"""Sizes that nothing in the graph bounds, and loops whose shapes change, against ONNX Runtime."""

import re

import numpy as np
import pytest
from gpu_support import DEVICES, find_drivers
from loaded_model import CallError, LoadedModel
from onnx_support import add_weights, assert_same, open_session, parse, run, save
from support import build_program, convert, execute, inspect, run_model, tenon

RANDOM = np.random.default_rng(6)
each_level = pytest.mark.parametrize("flags", [[], ["-O0"]], ids=["optimized", "O0"])
NUMBERS = """<int64 zero = {0}, int64 one = {1}, int64[1] first = {0}, int64[1] second = {1},
    int64[1] last = {-1}, bool yes = {1}, float half = {0.5}>"""


def normal(*shape):
    return RANDOM.standard_normal(shape, np.float32)


def build(ports, body, opset=21):
    return parse(f"{ports} {NUMBERS} {{ {body} }}", opset)


def compare(model, calls, folder, *flags):
    """One context makes each call, and the evaluator and a stored graph the last."""
    path = save(model, folder)
    session, compiled = open_session(model), LoadedModel(path, folder, *flags)
    names = [entry.name for entry in session.get_inputs()]
    for inputs in calls:
        inputs = [np.asarray(array) for array in inputs]
        expected = session.run(None, dict(zip(names, inputs, strict=True)))
        assert_same(compiled(*inputs), expected, 1e-5)
    assert_same(run(model, inputs, folder, "--reference"), expected, 1e-5)
    assert_same(run_model(convert(path, folder / "stored.tenon"), inputs, folder), expected, 1e-5)
    return compiled


# As in text-to-speech: each token lasts as many frames as the model says.
REGULATOR = build(
    "(float[n, 8] x, int64[n] durations) => (float[frames, 8] y, float[1, 8] total)",
    """ends = CumSum(durations, zero)
    count = ReduceSum<keepdims = 0>(durations)
    frames = Range(zero, count, one)
    column = Unsqueeze(frames, second)
    starts = Sub(ends, durations)
    before = Less(column, ends)
    after = GreaterOrEqual(column, starts)
    inside = And(before, after)
    path = Cast<to = 1>(inside)
    spread = MatMul(path, x)
    y = Tanh(spread)
    total = ReduceMax(y, first)""",
)
SENTENCES = [(normal(len(d), 8), np.int64(d)) for d in ([2, 0, 3], [0], [900] * 40, [1, 5])]


@each_level
def test_a_length_that_the_model_predicts(flags, tmp_path):
    compare(REGULATOR, SENTENCES, tmp_path, *flags)
    outputs = inspect(tmp_path / "model.onnx")["outputs"]
    assert [output.get("in_context", False) for output in outputs] == [True, False]


SHAPES = [np.int64(shape) for shape in ([2, 12], [-1, 3], [0, -1], [24, 1])]
OPERATORS = {
    "Reshape": ("int64[2]", "y = Reshape(x, a)", SHAPES),
    "Expand": ("int64[3]", "y = Expand(x, a)", [np.int64([5, 1, 1]), np.int64([0, 4, 6])]),
    "Tile": ("int64[2]", "y = Tile(x, a)", [np.int64([3, 2]), np.int64([1, 40])]),
    "Pad": ("int64[4]", "y = Pad(x, a)", [np.int64([1, 0, 2, 30]), np.int64([-1, 2, 0, -3])]),
    "Split": ("int64[2]", "z, y = Split<axis = 1>(x, a)", [np.int64([1, 5]), np.int64([6, 0])]),
    "ConstantOfShape": ("int64[2]", "y = ConstantOfShape(a)", [np.int64([3, 70])]),
    "Range": ("float", "y = Range(a, half, a)", [np.float32(0.07), np.float32(-1)]),
    "sizes": ("int64[2]", 'y = Resize<mode = "linear">(x, , , a)', [np.int64([9, 2]), SHAPES[0]]),
    **{
        f"scales {attributes}": (
            "float[2]",
            f"y = Resize<{attributes}>(x, , a)",
            [np.float32([1.7, 0.4]), np.float32([0.3, 5 / 3]), np.float32([2, 1])],
        )
        for attributes in [
            'mode = "nearest"',
            'mode = "nearest", coordinate_transformation_mode = "asymmetric", '
            'nearest_mode = "floor"',
            'mode = "linear", coordinate_transformation_mode = "pytorch_half_pixel"',
            'mode = "linear", coordinate_transformation_mode = "half_pixel_symmetric"',
            'mode = "linear", coordinate_transformation_mode = "align_corners"',
            'mode = "linear", antialias = 1',
            'mode = "cubic"',
        ]
    },
}


@pytest.mark.parametrize("name", OPERATORS)
def test_an_input_that_decides_a_shape(name, tmp_path):
    kind, body, values = OPERATORS[name]
    model = build(f"(float[rows, 6] x, {kind} a) => (y)", body)
    compare(model, [(normal(4, 6), value) for value in values], tmp_path)


@pytest.mark.parametrize("mode", ["constant", "edge", "reflect", "wrap"])
def test_data_pad_every_axis(mode, tmp_path):
    model = build("(float[n, 3, h, 20] x, int64[8] a) => (y)", f'y = Pad<mode = "{mode}">(x, a)')
    path = save(model, tmp_path)
    # Sums for extents would multiply out to hundreds of terms in each address.
    assert tenon("compile", path, "--cpu", "native", "--emit", "loops").stdout.count("\n") < 4000
    compiled, x = LoadedModel(path, tmp_path), normal(2, 3, 4, 20)
    for low, high in [
        ([0, 0, 0, 0], [0, 0, 0, 0]),
        ([1, 0, 2, 3], [0, 2, 1, 17]),
        ([3, 7, 0, 45], [0, 1, 9, 0]),
        ([-1, 1, -2, 4], [2, -1, -1, -5]),
        ([0, -3, 0, 1], [0, 0, 0, 1]),
    ]:
        kept = x[tuple(map(slice, -np.minimum(low, 0), x.shape + np.minimum(high, 0)))]
        expected = np.pad(kept, np.maximum([low, high], 0).T, mode)
        np.testing.assert_array_equal(compiled(x, np.int64(low + high))[0], expected)
    with pytest.raises(CallError, match="padding leaves axis 1 with extent -1"):
        compiled(x, np.int64([0, -2, 0, 0, 0, -2, 0, 0]))
    if mode != "constant":
        with pytest.raises(CallError, match="axis 1 is empty, and so has no border"):
            compiled(x, np.int64([0, -3, 0, 0, 0, 1, 0, 0]))


@pytest.mark.parametrize("mode", ["constant", "edge"])
def test_clamped_pads_on_every_axis_keep_their_limits(mode, tmp_path):
    body = f'b = Clip(a, zero, one) y = Pad<mode = "{mode}">(x, b)'
    model = build("(float[2, 3, 4] x, int64[6] a) => (y)", body)
    compare(model, [(normal(2, 3, 4), np.int64([5, 0, 1, -2, 1, 9]))], tmp_path)
    assert not inspect(tmp_path / "model.onnx")["outputs"][0].get("in_context")


def test_antialiasing_of_a_dynamic_picture(tmp_path):
    body = """sizes = Constant<value = int64[4] {1, 2, 5, 7}>()
        y = Resize<mode = "linear", antialias = 1>(x, , , sizes)"""
    calls = [[normal(1, 2, *shape)] for shape in [(40, 33), (3, 7), (6, 100)]]
    compare(build("(float[1, 2, h, w] x) => (y)", body), calls, tmp_path)


def test_an_extent_that_is_worked_out_in_floats(tmp_path):
    body = """tokens = Shape(x)
        real = Cast<to = 1>(tokens)
        root = Sqrt(real)
        side = Cast<to = 7>(root)
        square = Concat<axis = 0>(side, side)
        y = Reshape(x, square)"""
    compiled = compare(build("(float[n] x) => (y)", body), [[normal(n)] for n in (49, 1)], tmp_path)
    with pytest.raises(CallError, match="they hold 50 and 49 elements"):
        compiled(normal(50))


@each_level
def test_branches_that_size_their_results(flags, tmp_path):
    body = """y = If(flag) <
        then_branch = a() => (int64[] up) { up = Range(zero, n, one) },
        else_branch = b() => (int64[] twice) {
            counts = Unsqueeze(n, first)
            pair = Concat<axis = 0>(first, last)
            twice = Tile(pair, counts) }>"""
    calls = [(flag, np.int64(n)) for n in (3, 0, 500) for flag in (True, False)]
    compare(build("(bool flag, int64 n) => (y)", body), [*calls, (True, -4)], tmp_path, *flags)


LOOPS = {
    "scan without a count": """start = Greater(half, limit)
        end, y = Loop(, start, x) <body = b(int64 i, bool c, float[n] h) => (go, next, item) {
            next = Mul(h, half)
            item = Neg(next)
            size = ReduceL1<keepdims = 0>(next)
            go = Greater(size, limit) }>""",
    "count that is data": """inverse = Reciprocal(limit)
        count = Cast<to = 7>(inverse)
        end, y = Loop(count, , x) <body = b(int64[1] i, bool c, float[n] h) => (go, next, item) {
            step = Cast<to = 1>(i)
            next = Add(h, step)
            item = Identity(next)
            go = Identity(c) }>""",
    "tensor that grows": """most = Constant<value = int64 {30}>()
        y = Loop(most, yes, x) <body = b(int64 i, bool c, float[t] h) => (go, longer) {
            mean = ReduceMean(h)
            new = Mul(mean, half)
            longer = Concat<axis = 0>(h, new, new)
            size = ReduceL1<keepdims = 0>(new)
            go = Greater(size, limit) }>""",
    "tensors that grow until they stop": """start = Greater(half, limit)
        y, other = Loop(, start, x, x) <
            body = b(int64 i, bool c, float[t] h, float[u] g) => (go, longer, twice) {
            step = Cast<to = 1>(i)
            new = ReduceMax(g)
            moved = Add(new, step)
            longer = Concat<axis = 0>(h, moved)
            twice = Concat<axis = 0>(g, new, new)
            far = Constant<value = float {3}>()
            size = Mul(step, limit)
            go = Less(size, far) }>""",
    "tensor that doubles": """inverse = Reciprocal(limit)
        root = Sqrt(inverse)
        count = Cast<to = 7>(root)
        y = Loop(count, , x) <body = b(int64 i, bool c, float[t] h) => (go, longer) {
            new = Mul(h, half)
            longer = Concat<axis = 0>(h, new)
            go = Identity(c) }>""",
    "tensor that data makes anew": """three = Constant<value = int64 {3}>()
        y = Loop(three, , x) <body = b(int64 i, bool c, float[t] h) => (go, next) {
            top = ReduceMax<keepdims = 0>(h)
            end = Sum(top, top, half, limit)
            next = Range(half, end, half)
            go = Identity(c) }>""",
    "tensor that grows as often as data says": """inverse = Reciprocal(limit)
        count = Cast<to = 7>(inverse)
        y = Loop(count, yes, x) <body = b(int64 i, bool c, float[t] h) => (go, longer) {
            mean = ReduceMean(h)
            longer = Concat<axis = 0>(mean, h)
            go = Identity(c) }>""",
    "tensor that shrinks": """most = Size(x)
        y = Loop(most, yes, x) <body = b(int64 i, bool c, float[t] h) => (go, rest) {
            end = Constant<value = int64[1] {9999}>()
            rest = Slice(h, second, end)
            size = ReduceL1<keepdims = 0>(rest)
            go = Greater(size, limit) }>""",
    "tensor that data thins out": """most = Size(x)
        y = Loop(most, yes, x) <body = b(int64 i, bool c, float[t] h) => (go, rest) {
            smaller = Sub(h, limit)
            keep = Greater(smaller, limit)
            rest = Compress(smaller, keep)
            go = Identity(c) }>""",
    "windows between offsets": """count = Size(x)
        real = Div(x, limit)
        offsets = Cast<to = 7>(real)
        start = Less(zero, count)
        none = SequenceEmpty()
        list, end = Loop(, start, none, zero) <
            body = b(int64 i, bool c, seq(float[1]) l, int64 k) => (go, more, next) {
            here = Reshape(k, last)
            there = Add(here, second)
            from = Slice(offsets, here, there)
            to = Add(from, second)
            part = Slice(x, from, to)
            item = ReduceSum(part)
            more = SequenceInsert(l, item)
            next = Add(k, one)
            go = Less(next, count) }>
        y = ConcatFromSequence<axis = 0>(list)""",
    "list": """count = Size(x)
        parts = SplitToSequence<keepdims = 0>(x)
        some = SequenceConstruct(x)
        list = Loop(count, yes, some) <body = b(int64 i, bool c, seq(float[n]) l) => (go, more) {
            part = SequenceAt(parts, i)
            item = Mul(x, part)
            more = SequenceInsert(l, item)
            go = Identity(c) }>
        y = ConcatFromSequence<axis = 1, new_axis = 1>(list)""",
    "list of many lengths": """count = Size(x)
        none = SequenceEmpty()
        list = Loop(count, yes, none) <body = b(int64 i, bool c, seq(float[k]) l) => (go, more) {
            part = Gather(x, i)
            end = Div(part, limit)
            item = Range(half, end, half)
            more = SequenceInsert(l, item)
            go = Identity(c) }>
        joined = ConcatFromSequence<axis = 0>(list)
        head = SequenceAt(list, zero)
        y = Concat<axis = 0>(joined, head)""",
}


@each_level
@pytest.mark.parametrize("name", LOOPS)
def test_loops(name, flags, tmp_path):
    calls = [(abs(normal(n)), np.float32(limit)) for n, limit in [(5, 0.3), (1, 0.01), (40, 0.1)]]
    compare(build("(float[n] x, float limit) => (y)", LOOPS[name]), calls, tmp_path, *flags)


@pytest.mark.parametrize(
    "shape, message",
    [
        ([-1, 2], "SHAPE_MISMATCH.*a size of -1"),
        ([2**40, 2**40], "SHAPE_MISMATCH.*overflows"),
        ([2**40, 2**15], "OUT_OF_MEMORY.*cannot allocate"),
    ],
)
def test_a_wild_size_is_a_status(shape, message, tmp_path):
    model = build("(int64[2] a) => (y)", "y = ConstantOfShape(a)")
    compiled = LoadedModel(save(model, tmp_path), tmp_path)
    with pytest.raises(CallError, match=message):
        compiled(np.int64(shape))
    assert compiled(np.int64([2, 3]))[0].shape == (2, 3)


CALLER = """
#include "net.h"
#include <stdio.h>
#include <stdlib.h>

static int allocations, live;

static void *count(void *self, void *pointer, size_t size) {
  (void)self;
  live += pointer ? -1 : 1;
  allocations += !pointer;
  free(pointer);
  size = (size / TENON_ALIGNMENT + 1) * TENON_ALIGNMENT;
  return pointer ? NULL : aligned_alloc(TENON_ALIGNMENT, size);
}

int main(void) {
  tenon_context_options options = TENON_CONTEXT_OPTIONS_INIT;
  const float pair[] = {1, 2};
  const int64_t repeats[] = {1000, 3, 1000, 5000};
  tenon_context *context;
  tenon_tensor y;
  options.allocator.call = count;
  tenon_context_create(&net_module, &options, &context);
  printf("%d\\n", tenon_context_get_output(context, NET_Y_INDEX, &y) == TENON_STALE);
  for (int call = 0; call < 5; ++call) {
    allocations = 0;
    /* The last call takes the one before's output, and outgrows the memory that it is in. */
    if ((call < 4 ? net_run(context, 2, pair, repeats + call)
                  : net_run(context, y.shape[0], y.data, repeats + 1)) ||
        tenon_context_get_output(context, NET_Y_INDEX, &y))
      return 1;
    printf("%d %d %g\\n", allocations > 0, (int)y.shape[0], ((float *)y.data)[y.shape[0] - 1]);
  }
  tenon_context_destroy(context);
  return live;
}
"""


def test_a_context_allocates_only_to_grow(tmp_path):
    model = build("(float[n] x, int64[1] times) => (y)", "t = Tile(x, times) y = Add(t, t)")
    tenon("compile", save(model, tmp_path), "-o", tmp_path / "net.o")
    program = build_program(CALLER, [tmp_path / "net.o"], tmp_path, compiler=["cc", "-std=c11"])
    lines = ["1", "1 2000 4", "0 6 4", "0 2000 4", "1 10000 4", "1 30000 8"]
    assert execute(program).stdout.splitlines() == lines


@pytest.mark.parametrize("device", ["cpu", *DEVICES])
def test_a_bound_gives_the_form_that_does_not_allocate(device, tmp_path):
    find_drivers()
    flags = ["--max-size", "frames=6", *(["--device", device] if device != "cpu" else [])]
    compiled = compare(REGULATOR, [SENTENCES[0], SENTENCES[3]], tmp_path, *flags)
    assert inspect(tmp_path / "model.onnx", *flags)["outputs"][0]["largest_shape"] == [6, 8]
    with pytest.raises(CallError, match="a size of 7, but that must be 0 to 6"):
        compiled(normal(2, 8), np.int64([3, 4]))


@pytest.mark.parametrize(
    "flags, message",
    [
        (["--max-size", "frame=6"], "not a tensor of the model"),
        (["--max-size", "ends=6"], "has no extent that depends on data"),
    ],
)
def test_a_bound_that_is_wrong(flags, message, tmp_path):
    assert message in tenon("inspect", save(REGULATOR, tmp_path), *flags, status=1).stderr


LAYERS = {
    "token shift": """a = Slice(x, first, second, second)
        b = Slice(x, first, last, second)
        c = Concat<axis = 1>(a, b)
        y = Sub(x, c)""",
    "roll": """a = Slice(x, back, end, second)
        b = Slice(x, first, back, second)
        c = Concat<axis = 1>(a, b)
        y = Max(x, c)""",
    "cropped residual": """a = Slice(x, second, end, second)
        t = Unsqueeze(x, second)
        p = AveragePool<kernel_shape = [2]>(t)
        c = Squeeze(p, second)
        y = Min(a, c)""",
}


@pytest.mark.parametrize("name", LAYERS)
def test_slices_of_a_dynamic_axis_keep_extents_short(name, tmp_path):
    def layer(number):
        names = {letter: f"{letter}{number}" for letter in "abctpx"} | {"y": f"x{number + 1}"}
        return re.sub(r"\b[abctpxy]\b", lambda found: names[found[0]], LAYERS[name])

    depth = 20 if name == "token shift" else 100
    model = build(f"(float[2, T] x0) => (x{depth})", "\n".join(map(layer, range(depth))))
    add_weights(model, {"back": np.int64([-3]), "end": np.int64([2**63 - 1])})
    compare(model, [[normal(2, length)] for length in (101, 150)], tmp_path)
    (output,) = inspect(tmp_path / "model.onnx")["outputs"]
    assert output["shape"] == [2, "T - 100" if name == "cropped residual" else "T"]


def test_an_extent_that_does_not_simplify_gets_a_name(tmp_path):
    """Each layer keeps every second element, pads, and broadcasts against another input."""
    layers = [
        f"""a{n} = Slice(x{n}, second, last, first, stride)
        b{n} = Slice(x{n}, first, cut, first)
        c{n} = Concat<axis = 0>(a{n}, b{n}, other)
        x{n + 1} = Neg(c{n})"""
        for n in range(60)
    ]
    model = build("(float[T] x0, float[U] other) => (x60)", "\n".join(layers))
    add_weights(model, {"stride": np.int64([3]), "cut": np.int64([5])})
    compare(model, [[normal(t), normal(u)] for t, u in [(1000, 2), (0, 1), (3, 40)]], tmp_path)
    assert max(map(len, (tmp_path / "model.h").read_text().splitlines())) < 1000
    program = """#include "model.h"
        #include <stdio.h>
        int main(void) { return printf("%d", (int)model_x60_count(1000, 2)) < 0; }"""
    printed = execute(build_program(program, [tmp_path / "model.o"], tmp_path)).stdout
    (expected,) = open_session(model).run(None, {"x0": normal(1000), "other": normal(2)})
    assert int(printed) == len(expected)


@pytest.mark.parametrize(
    "attributes, parts", [("onesided = 1", 1), ("inverse = 1", 2), ("inverse = 0", 2)]
)
def test_a_transform_of_dynamic_length(attributes, parts, tmp_path):
    model = build(f"(float[3, n, {parts}] x) => (y)", f"y = DFT<{attributes}>(x)")
    compiled = LoadedModel(save(model, tmp_path), tmp_path)
    transform = {"onesided = 1": np.fft.rfft, "inverse = 1": np.fft.ifft}.get(
        attributes, np.fft.fft
    )
    for length in 1, 2, 7, 64, 65, 10007:
        x = normal(3, length, parts)
        z = transform(x.astype(np.float64) @ [1, 1j][:parts])
        assert_same(compiled(x), [np.stack([z.real, z.imag], -1).astype(np.float32)], 1e-5)


@pytest.mark.parametrize("mapping", ["half_pixel", "output_half_pixel"])
def test_regions_with_as_many_samples_as_pixels(mapping, tmp_path):
    body = f"""y = RoiAlign<output_height = 3, output_width = 2, spatial_scale = 0.5,
        coordinate_transformation_mode = "{mapping}">(x, boxes, images)"""
    model = build("(float[2, 5, h, w] x, float[n, 4] boxes, int64[n] images) => (y)", body)
    boxes = np.float32([[0, 0, 39, 50], [3.3, 7.1, 9.2, 30], [8, 8, 8, 8], [30, 40, 70, 45]])
    calls = [(normal(2, 5, 26, 20), boxes[:n], np.int64([1, 0, 0, 1])[:n]) for n in (1, 4)]
    compare(model, calls, tmp_path)


def test_a_squeeze_of_a_dynamic_axis(tmp_path):
    body = "s = Squeeze(x) flat = Concat<axis = 0>(last, second) y = Reshape(s, flat)"
    compare(build("(float[n, 1, 3] x) => (y)", body), [[normal(n, 1, 3)] for n in (1, 4)], tmp_path)
    # Where the rank shows, a run goes by its inputs, and an object refuses other sizes.
    path = save(build("(float[n, 1, 3] x) => (y)", "y = Squeeze(x)"), tmp_path)
    for count, shape in (1, (3,)), (4, (4, 3)):
        assert run_model(path, [normal(count, 1, 3)], tmp_path)[0].shape == shape
    with pytest.raises(CallError, match="--dim"):
        LoadedModel(path, tmp_path)(normal(1, 1, 3))


@pytest.mark.parametrize("source", ["Tile(x, times)", "Compress(x, mask)"])
def test_a_long_extent_that_has_a_size_gets_a_name(source, tmp_path):
    layers = [
        f"""a{n} = Slice(x{n}, second, last, first, stride)
        b{n} = Slice(x{n}, first, cut, first)
        x{n + 1} = Concat<axis = 0>(a{n}, b{n}, x)"""
        for n in range(40)
    ]
    ports = "(float[T] x, int64[1] times, bool[T] mask) => (x40)"
    model = build(ports, "\n".join([f"x0 = {source}", *layers]))
    add_weights(model, {"stride": np.int64([2]), "cut": np.int64([3])})
    calls = [[normal(n), np.int64([times]), normal(n) > 0] for n, times in [(1, 0), (9, 500)]]
    compare(model, calls, tmp_path)
    assert len((tmp_path / "model.h").read_text()) < 40_000
