"""Shapes and trip counts that depend on data, against ONNX Runtime and NumPy."""

import numpy as np
import pytest
from loaded_model import CallError, LoadedModel
from onnx_support import assert_same, open_session, parse, run, save
from support import build_program, execute, inspect, run_model, tenon

RANDOM = np.random.default_rng(5)
each_level = pytest.mark.parametrize("flags", [[], ["-O0"]], ids=["optimized", "O0"])


def compare(text, calls, folder, *flags, tolerance=0.0):
    """Compiles once, and makes each call with buffers that end at guard pages."""
    model = parse(text)
    session, compiled = open_session(model), LoadedModel(save(model, folder), folder, *flags)
    names = [entry.name for entry in session.get_inputs()]
    for inputs in calls:
        inputs = [np.asarray(array) for array in inputs]
        expected = session.run(None, dict(zip(names, inputs, strict=True)))
        assert_same(compiled(*inputs), expected, tolerance)
    assert_same(run(model, inputs, folder, "--reference"), expected, tolerance)
    return compiled


def normal(*shape):
    return RANDOM.standard_normal(shape, np.float32)


def make_boxes(*shape):
    centres, sizes = RANDOM.random((*shape, 2), np.float32), RANDOM.random((*shape, 2), np.float32)
    return np.concatenate([centres - sizes / 4, centres + sizes / 4], -1)


@each_level
def test_nonzero_and_what_follows_it(tmp_path, flags):
    text = """(float[a, b] x, float t) => (int64[] where, float[] kept, float[] joined, int64[] n)
      <int64[1] flat = {-1}, int64[1] one = {1}, int64[1] three = {3}> {
        mask = Greater(x, t)
        where = NonZero(mask)
        pairs = Transpose(where)
        picked = GatherND(x, pairs)
        flat_x = Reshape(x, flat)
        flat_mask = Reshape(mask, flat)
        again = Compress(flat_x, flat_mask)
        kept = Mul(picked, again)
        early = Neg(flat_x)
        few = Slice(kept, one, three)
        joined = Concat<axis = 0>(early, few, kept, early)
        n = Shape(joined)
    }"""
    shapes = [(0, 5), (1, 1), (1, 32), (3, 11), (90, 101), (7, 9)]
    calls = [(normal(*shape), np.float32(t)) for shape in shapes for t in (9, -9, 2.5, 0)]
    compare(text, calls, tmp_path, *flags)


# As torchvision exports it: threshold, the best few, suppression by class, and the top of those.
DETECTOR = """(float[n, 4] boxes, float[n, 5] logits)
  => (float[] found, float[] odds, int64[] labels)
  <float least = {0.3}, int64[1] zero = {0}, int64[1] one = {1}, int64[1] two = {2},
   int64[1] candidates = {200}, int64[1] detections = {20}, int64[1] all = {9223372036854775807},
   float[1] overlap = {0.4}, int64[2] both = {0, 1}, float apart = {3}, int64 zero_0d = {0},
   int64 one_0d = {1}> {
    scores = Softmax(logits)
    mask = Greater(scores, least)
    where = NonZero(mask)
    pairs = Transpose(where)
    passed = GatherND(scores, pairs)
    count = Shape(passed)
    k = Min(count, candidates)
    best, order = TopK(passed, k)
    ordered = Gather(pairs, order)
    numbers = Gather<axis = 1>(ordered, zero_0d)
    classes = Gather<axis = 1>(ordered, one_0d)
    chosen = Gather(boxes, numbers)
    size = Size(chosen)
    is_empty = Equal(size, zero_0d)
    keep = If<
      then_branch = none () => (int64[] nothing) {
        nothing = ConstantOfShape<value = int64[1] {0}>(zero)
      },
      else_branch = some () => (int64[] kept) {
        class_floats = Cast<to = 1>(classes)
        offsets = Mul(class_floats, apart)
        column = Unsqueeze(offsets, one)
        moved = Add(chosen, column)
        batch = Unsqueeze(moved, zero)
        batch_scores = Unsqueeze(best, both)
        triples = NonMaxSuppression(batch, batch_scores, all, overlap)
        third = Gather<axis = 1>(triples, two)
        kept = Squeeze(third, one)
      }>(is_empty)
    top = Slice(keep, zero, detections)
    found = Gather(chosen, top)
    odds = Gather(best, top)
    labels = Gather(classes, top)
}"""


def test_post_processing_of_a_detector(tmp_path):
    calls = [
        (make_boxes(count), normal(count, 5) * np.float32(spread))
        for count, spread in [(1, 3), (9, 0), (700, 2), (12, 2)]
    ]
    compiled = compare(DETECTOR, calls, tmp_path, tolerance=1e-6)
    assert [len(array) for array in compiled(*calls[1])] == [0, 0, 0]
    assert len(compiled(*calls[2])[0]) == 20

    # The sizes and the branch survive the graph format.
    tenon("convert", tmp_path / "model.onnx", "-o", tmp_path / "graph.json")
    again = run_model(tmp_path / "graph.json", calls[2], tmp_path, "--reference")
    assert_same(again, compiled(*calls[2]), 1e-6)


@pytest.mark.parametrize("has_threshold", [True, False])
def test_suppression_of_many_classes(tmp_path, has_threshold):
    text = f"""(float[b, n, 4] boxes, float[b, c, n] scores, int64[1] most, float[1] overlap
                {", float[1] least" * has_threshold}) => (int64[] kept) {{
        kept = NonMaxSuppression(boxes, scores, most, overlap {", least" * has_threshold})
    }}"""
    calls = []
    for batch, classes, count, most in [
        (1, 1, 1, 1),
        (2, 3, 5, 0),
        (1, 9, 900, 999),
        (2, 3, 70, 4),
    ]:
        boxes = make_boxes(batch, count)
        boxes[:, ::3] = boxes[:, ::3, [2, 1, 0, 3]]  # corners in either order
        boxes[:, ::7, 2] = boxes[:, ::7, 0]  # no area
        ties = np.round(normal(batch, classes, count), 1)
        for overlap, least in [(0.5, 9), (0, 0.5), (0.3, -1)]:
            thresholds = np.float32([[overlap], [least]])[: 1 + has_threshold]
            calls.append((boxes, ties, np.int64([most]), *thresholds))
    compare(text, calls, tmp_path)


def test_unique_rows_in_order_of_arrival(tmp_path):
    text = """(float[n, 3] x) => (float[] y, int64[] first, int64[] inverse, int64[] counts) {
        y, first, inverse, counts = Unique<axis = 0, sorted = 0>(x)
    }"""
    calls = [[RANDOM.integers(-1, 2, (count, 3)).astype(np.float32)] for count in (1, 200, 9)]
    compare(text, calls, tmp_path)


def test_unique_takes_all_nans_and_both_zeros_for_one(tmp_path):
    model = parse("(float[n] x) => (float[] y, int64[] n) { y, a, b, n = Unique(x) }")
    compiled = LoadedModel(save(model, tmp_path), tmp_path)
    for x in [[np.nan, np.inf, -0.0, -np.nan, 0, np.inf, -2, -np.inf, -1], []]:
        assert_same(compiled(np.float32(x)), np.unique(np.float32(x), return_counts=True))


@each_level
def test_slice_between_data(tmp_path, flags):
    text = """(float[3, n] x, int64[1] start, int64[1] end) => (float[] forth, float[] back)
      <int64[1] axis = {1}, int64[1] two = {2}, int64[1] minus = {-1}> {
        forth = Slice(x, start, end, axis, two)
        back = Slice(x, start, end, axis, minus)
    }"""
    bounds = [-(2**62), -9, -3, 0, 2, 7, 2**62]
    calls = [(normal(3, n), [a], [b]) for n in (1, 7) for a in bounds for b in bounds]
    compare(text, calls, tmp_path, *flags)


def test_extents_from_data_that_is_clamped_or_counted(tmp_path):
    text = """(float[n] x, int64 wanted) => (int64[] steps, float[] padded, float[] ramp)
      <int64 zero = {0}, int64 one = {1}, float none = {0}, int64[1] axis = {0}> {
        n = Size(x)
        end = Min(wanted, n)
        steps = Range(zero, end, one)
        amount = Clip(wanted, zero, n)
        list = Unsqueeze(amount, axis)
        pads = Concat<axis = 0>(list, axis)
        padded = Pad(x, pads)
        mask = Greater(x, none)
        flags = Cast<to = 7>(mask)
        counts = ReduceSum(flags)
        count = Squeeze(counts)
        ones = ConstantOfShape<value = float[1] {2}>(counts)
        positions = Range(zero, count, one)
        floats = Cast<to = 1>(positions)
        ramp = Mul(ones, floats)
    }"""
    compare(text, [(normal(n), np.int64(k)) for n in (1, 40) for k in (-3, 0, 99, 5)], tmp_path)


def test_a_size_past_its_limit_and_a_requirement_on_one_are_statuses(tmp_path):
    model = parse("""(float[6] x, int64[1] k) => (float[] y) <int64[2] pairs = {-1, 2}> {
        top, order = TopK(x, k)
        y = Reshape(top, pairs)
    }""")
    compiled = LoadedModel(save(model, tmp_path), tmp_path)
    x = np.arange(6, dtype=np.float32)
    for k, message in [(7, "size of 7, but that must be 0 to 6"), (-1, "size of -1"), (3, "hold")]:
        with pytest.raises(CallError, match=f"SHAPE_MISMATCH.*{message}"):
            compiled(x, np.int64([k]))
    assert_same(compiled(x, np.int64([4])), [np.float32([[5, 4], [3, 2]])])


COLLATZ = """(int64 start, int64 most) => (int64[] end, int64[] steps {outputs})
  <int64 zero = {{0}}, int64 one = {{1}}, int64 two = {{2}}, int64 three = {{3}},
   int64 twenty = {{20}}, int64 huge = {{9223372036854775807}}> {{
    go = Greater(start, one)
    end, steps {results} = Loop<body = step (int64 i, bool c, int64 x, int64 taken)
                                       => (bool again, int64 next, int64 count {items}) {{
        rest = Mod(x, two)
        is_even = Equal(rest, zero)
        half = Div(x, two)
        triple = Mul(x, three)
        odd = Add(triple, one)
        next = Where(is_even, half, odd)
        item = Identity(next)
        count = Add(i, one)
        again = Greater(next, one)
    }}>({trips}, go, start, zero)
}}"""


@pytest.mark.parametrize("trips", ['""', "huge", "most", "twenty"])
def test_loop_that_ends_by_its_condition(tmp_path, trips):
    stacks = trips == "twenty"
    text = COLLATZ.format(
        trips=trips,
        outputs=", int64[] path" * stacks,
        results=", path" * stacks,
        items=", int64 item" * stacks,
    )
    calls = [(np.int64(start), np.int64(most)) for most in (0, 7, 2**62) for start in (1, 27, 6)]
    compare(text, calls, tmp_path)


def test_gradient_of_a_loop_that_ends_early(tmp_path):
    model = parse("""(float[3] x) => (float[] y)
      <int64 most = {9}, bool yes = {1}, float bar = {20}> {
        y = Loop<body = step (int64 i, bool c, float[] value) => (bool again, float[] next) {
            next = Mul(value, x)
            largest = ReduceMax<keepdims = 0>(next)
            again = Less(largest, bar)
        }>(most, yes, x)
    }""")
    x = np.float32([3, 2, -1])
    assert_same(run_model(save(model, tmp_path), [x], tmp_path, "--grad", "x"), [x**3])
    assert_same([np.load(tmp_path / "outputs/grad_0.npy")], [3 * x**2])


def test_bits_of_complex_numbers(tmp_path):
    text = """(complex64[n] z) => (double[] bits, complex64[] again) {
        bits = BitCast<to = 11>(z)
        again = BitCast<to = 14>(bits)
    }"""
    z = normal(5, 2).view(np.complex64).ravel()
    assert_same(run(parse(text, opset=26), [z], tmp_path), [z.view(np.float64), z])


def test_slice_that_grows_with_the_iteration(tmp_path):
    text = """(float[n] x) => (float[] sums) <int64[1] zero = {0}, bool yes = {1}> {
        n = Size(x)
        sums = Loop<body = step (int64 i, bool c) => (bool again, float sum) {
            end = Unsqueeze(i, zero)
            before = Slice(x, zero, end)
            sum = ReduceSum<keepdims = 0>(before)
            again = Identity(c)
        }>(n, yes)
    }"""
    compare(text, [[normal(1)], [normal(37)]], tmp_path, tolerance=1e-6)


POSITIVE = """(float[8] x) => (float[] y) <float zero = {0}> {
    mask = Greater(x, zero)
    y = Compress(x, mask)
}"""


def test_c_program_asks_for_the_real_shape(tmp_path):
    tenon("compile", save(parse(POSITIVE), tmp_path), "--cpu", "native", "-o", tmp_path / "pick.o")
    source = r"""
        #include "pick.h"
        #include <stdio.h>
        int main(void) {
          float x[PICK_X_COUNT] = {1, -2, 3, -4, -5, 6, 0, 0}, y[PICK_Y_COUNT];
          int64_t shape[PICK_Y_RANK];
          tenon_context *context;
          if (tenon_context_create(&pick_module, NULL, &context) ||
              tenon_context_output_shape(context, PICK_Y_INDEX, shape) != TENON_STALE ||
              pick_run(context, x, y) || tenon_context_output_shape(context, PICK_Y_INDEX, shape))
            return 1;
          printf("%d of %d: %g %g %g", (int)shape[0], PICK_Y_COUNT, y[0], y[1], y[2]);
          tenon_context_destroy(context);
          return 0;
        }"""
    program = build_program(source, [tmp_path / "pick.o"], tmp_path)
    assert execute(program).stdout == "3 of 8: 1 3 6"


def test_inspect_knows_of_sizes(tmp_path):
    model = save(parse(POSITIVE), tmp_path)
    (output,) = inspect(model)["outputs"]
    assert (output["shape"], output["largest_shape"]) == (["found"], [8])
