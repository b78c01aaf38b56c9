"""Random operators: their bits against NumPy, their distributions, and the context's seed."""

import copy
import platform
import re
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import python_support
from gpu_support import DEVICES, find_drivers
from loaded_model import CallError, LoadedModel
from onnx_support import add_weights, assert_same, each_engine, parse, run, run_onnxruntime, save
from random_support import (
    assert_counts,
    assert_distributed,
    assert_independent,
    bits,
    make_key,
    normal,
    normal_share,
    threefry,
    uniform,
)
from support import BUILD, RUNTIME, build_program, convert, execute, inspect, run_model, tenon

SEED = 0x0123456789ABCDEF
NOISE = parse(
    """(float[n, m] x) => (u, g, wide) {
    u = RandomUniformLike(x)
    g = RandomNormalLike(x)
    wide = RandomUniformLike<low = -3.3, high = 7.1>(x) }"""
)
DROPOUT = parse(
    """(float[n, 5] x) => (y) <float ratio = {0.25}, bool yes = {1}> {
    t = Mul(x, w)
    d = Dropout(t, ratio, yes)
    y = Mul(d, d) }"""
)
add_weights(DROPOUT, {"w": np.float32([1, 2, 3, 4, 5])})


def zeros(*shape):
    return np.zeros(shape, np.float32)


def load(text, folder, *flags, opset=21):
    return LoadedModel(save(parse(text, opset), folder), folder, *flags)


def check_noise(outputs, seed=0, call=0):
    u, g, wide = outputs
    np.testing.assert_array_equal(u, uniform(make_key("0:u", seed, call), u.shape))
    np.testing.assert_allclose(g, normal(make_key("0:g", seed, call), u.shape), rtol=0, atol=4e-6)
    low, high = float(np.float32(-3.3)), float(np.float32(7.1))
    fraction = uniform(make_key("0:wide", seed, call), u.shape)
    np.testing.assert_array_equal(wide, fraction * np.float32(high - low) + np.float32(low))


@pytest.mark.parametrize(
    "key, counter, block",
    [
        ((0, 0), (0, 0), (0x6B200159, 0x99BA4EFE)),
        ((2**32 - 1,) * 2, (2**32 - 1,) * 2, (0x1CB996FC, 0xBB002BE7)),
        ((0x13198A2E, 0x03707344), (0x243F6A88, 0x85A308D3), (0xC4923A9C, 0x483DF7A0)),
    ],
)
def test_the_oracle_gives_the_known_answers_of_random123(key, counter, block):
    assert tuple(word.item() for word in threefry(key, counter)) == block


# The same numbers everywhere.


@each_engine
def test_the_numbers_are_those_of_the_manual(engine, tmp_path):
    flags = ["--seed", SEED, *filter(None, [engine])]
    check_noise(run_model(save(NOISE, tmp_path), [zeros(7, 37)], tmp_path, *flags), SEED)


def test_threads_and_variants_change_nothing(tmp_path):
    library = tmp_path / "noise.so"
    tenon("compile", save(NOISE, tmp_path), "-o", library)
    variants = inspect(library)["variants"]
    assert len(variants) > 1 or platform.machine() != "x86_64"
    x = zeros(301, 257)
    alone = run_model(library, [x], tmp_path, "--threads", 1)
    for threads in 2, 7:
        assert_same(run_model(library, [x], tmp_path, "--threads", threads), alone)
    # Whatever this CPU is, it runs the last, and all from its best one on.
    best = python_support.tenon.load(library).variant
    for variant in variants[variants.index(best) :]:
        check_noise(run_model(library, [x], tmp_path, "--variant", variant))


@pytest.mark.parametrize("device", ["cpu", *DEVICES])
def test_each_call_draws_anew_on_every_device(device, tmp_path):
    find_drivers()
    flags = ["--device", device] if device != "cpu" else []
    model = LoadedModel(save(NOISE, tmp_path), tmp_path, *flags)
    for call, shape in enumerate([(3, 5), (3, 5), (0, 4), (1, 1), (40, 129)]):
        check_noise(model(zeros(*shape)), call=call)
    model.set_seed(SEED, 2**32 - 1)
    for call in 2**32 - 1, 2**32:
        check_noise(model(zeros(3, 5)), SEED, call)


def test_positions_past_32_bits_do_not_repeat(tmp_path):
    model = load(
        """() => (y) <int64[1] start = {4294967290}, int64[1] end = {4294967300}> {
        u = RandomUniform<shape = [5000000000]>()
        y = Slice(u, start, end) }""",
        tmp_path,
    )
    expected = bits(make_key("0:u"), [10], first=2**32 - 6)[0] >> 8
    np.testing.assert_array_equal(model()[0] * 2**24, expected)


@pytest.mark.parametrize("name", ["graph.tenon", "graph.json", "import.mlir", "plan.mlir"])
def test_a_stored_model_draws_the_same(name, tmp_path):
    source, stored = save(NOISE, tmp_path), tmp_path / name
    if stored.suffix == ".mlir":
        tenon("compile", source, "--cpu", "native", "--emit", stored.stem, "-o", stored)
    else:
        convert(source, stored)
    flags = [] if stored.stem == "plan" else ["--dim", "n=3"]
    check_noise(run_model(stored, [zeros(3, 5)], tmp_path, "--seed", 5, *flags), 5)
    tenon("check", stored, "--seed", 5)


def test_a_node_draws_the_same_whatever_else_is_compiled(tmp_path):
    (g,) = run_model(save(NOISE, tmp_path), [zeros(3, 5)], tmp_path, "--output-tensor", "g")
    np.testing.assert_allclose(g, normal(make_key("0:g"), g.shape), rtol=0, atol=4e-6)


def test_noise_is_never_stored(tmp_path):
    model = parse("(float[n, 1024] x) => (y) { g = RandomNormalLike(x) t = Add(x, g) y = Tanh(t) }")
    report = inspect(save(model, tmp_path))
    assert [entry["name"] for entry in report["inputs"]] == ["x"]
    assert sum("1024" in step["shape"] for step in report["steps"]) == 1
    assert len(report["steps"]) <= 4


# Distributions.


def test_uniform_and_normal_distributions(tmp_path):
    model = load(
        """(int8[n] x) => (u, g, u64, g64, u16, g16, same) {
        u = RandomUniformLike<dtype = 1, low = -2.0, high = 6.0>(x)
        g = RandomNormalLike<dtype = 1, mean = 3.0, scale = 0.5>(x)
        u64 = RandomUniformLike<dtype = 11>(x)
        g64 = RandomNormal<dtype = 11, shape = [400, 500]>()
        u16 = RandomUniform<dtype = 10, shape = [200000], low = 1.0, high = 2.0>()
        g16 = RandomNormalLike(u16)
        same = RandomUniform<shape = [2], low = 1.5, high = 1.5>() }""",
        tmp_path,
    )
    u, g, u64, g64, u16, g16, same = model(np.zeros(200_000, np.int8))
    assert [a.dtype.itemsize for a in (u, g, u64, g64, u16, g16)] == [4, 4, 8, 8, 2, 2]
    assert_distributed(u, lambda x: (x + 2) / 8)
    assert_distributed(u64, lambda x: x)
    assert_distributed(u16, lambda x: x - 1)
    for standard in (g - 3) * 2, g64, g16:
        assert_distributed(standard, normal_share)
        # The first four moments, each within four of its standard errors.
        for power, moment, variance in [(1, 0, 1), (2, 1, 2), (3, 0, 15), (4, 3, 96)]:
            error = (standard.astype(np.float64) ** power).mean() - moment
            assert abs(error) < 4 * np.sqrt(variance / standard.size)
    assert -2 <= u.min() < u.max() < 6
    assert (u16.min(), u16.max()) == (1, np.nextafter(np.float16(2), np.float16(0)))
    high, low = bits(make_key("0:u64"), u64.shape)
    np.testing.assert_array_equal(u64, (high >> 8) / 2**24 + (low >> 3) / 2**53)
    assert same.tolist() == [1.5, 1.5]


def test_bernoulli(tmp_path):
    model = load(
        "(double[n, 5] p) => (a, b) { a = Bernoulli(p) q = Cast<to = 1>(p) "
        "b = Bernoulli<dtype = 9>(q) }",
        tmp_path,
    )
    chances = np.array([0, 0.001, 0.3, 0.95, 1])
    a, b = model(np.tile(chances, (100_000, 1)))
    assert (a.dtype, b.dtype) == (np.float64, np.bool_)
    for drawn in a, b:
        for column, chance in zip(drawn.T, chances, strict=True):
            assert_counts(column.astype(int), np.array([1 - chance, chance]))


def softmax_of_finite(logits):
    finite = np.where(np.isfinite(logits), logits, -np.inf).astype(np.float64)
    weights = np.exp(finite - finite.max())
    return weights / weights.sum()


@pytest.mark.parametrize("count", [1, 4, 2000])
def test_multinomial(count, tmp_path):
    """Few samples come from a race, and many from a search."""
    text = f"(float[n, c] x) => (y) {{ y = Multinomial<sample_size = {count}>(x) }}"
    model = load(text, tmp_path)
    many = np.random.default_rng(0).uniform(-1, 1, 300)
    many[::3] = -np.inf
    for logits in [
        [0, 1, -1, 2, 0.5],
        [7],
        [1e9, 1e9, 0, 1e9],
        [-np.inf, 0, np.nan, 1, np.inf, -1e4, 1, -np.inf],
        many,
    ]:
        logits = np.float32(logits)
        # Each row has its own distribution.
        (y,) = model(np.tile([logits, logits[::-1]], (10_000 // count, 1)))
        assert (y.dtype, y.shape) == (np.int32, (20_000 // count, count))
        assert_counts(y[::2], softmax_of_finite(logits))
        assert_counts(y[1::2], softmax_of_finite(logits[::-1]))
    assert not model(np.full((2, 6), -np.inf, np.float32))[0].any()
    with pytest.raises(CallError, match="no classes"):
        model(zeros(2, 0))


def test_dropout_follows_its_inputs(tmp_path):
    text = """(float[n] x, float ratio, bool trains) => (y, kept) {
        y, kept = Dropout(x, ratio, trains) }"""
    model, x = load(text, tmp_path), np.linspace(1, 2, 100_000, dtype=np.float32)
    for ratio in 0.1, 0.75:
        y, kept = model(x, np.array(ratio, np.float32), np.array(True))
        assert_counts(kept.astype(int), np.array([ratio, 1 - ratio]))
        np.testing.assert_allclose(y, kept * x / (1 - ratio), rtol=1e-6)
    for ratio, trains in (0.5, False), (0, True):
        inputs = {"x": x, "ratio": np.array(ratio, np.float32), "trains": np.array(trains)}
        assert_same(model(*inputs.values()), run_onnxruntime(parse(text), inputs))


@pytest.mark.parametrize("device", DEVICES)
def test_every_distribution_matches_the_evaluator_on_a_gpu(device, tmp_path):
    find_drivers()
    model = parse(
        """(float[n, 9] x) => (few, many, coins, y, kept) <bool yes = {1}> {
        few = Multinomial<sample_size = 2>(x)
        many = Multinomial<sample_size = 20, dtype = 7>(x)
        p = Sigmoid(x)
        coins = Bernoulli(p)
        y, kept = Dropout(x, "", yes) }"""
    )
    tenon("check", save(model, tmp_path), "--device", device, "--seed", 3)


# What makes two draws differ.

LOOPS = """(float[n] x, int64 count) => (float[] all) <int64 two = {2}> {
    all = Loop<body = outer (int64 i, bool go) => (bool on, float[] rows) {
        on = Identity(go)
        rows = Loop<body = inner (int64 j, bool again) => (bool more, float[] u) {
            more = Identity(again)
            u = RandomUniformLike(x) }>(two, "") }>(count, "") }"""


def test_nodes_calls_seeds_and_iterations_are_independent(tmp_path):
    x, rows = zeros(20_000), []
    loops = load(LOOPS, tmp_path)
    (drawn,) = loops(x, np.array(3))
    for outer, inner in np.ndindex(3, 2):
        expected = uniform(make_key("0:u", iterations=[inner, outer]), x.shape)
        np.testing.assert_array_equal(drawn[outer, inner], expected)
        rows.append(drawn[outer, inner])
    noise = LoadedModel(save(NOISE, tmp_path), tmp_path)
    for seed in 0, 1, 2**32:
        noise.set_seed(seed)
        rows += noise(x[None]) + noise(x[None])
    assert_independent(rows)


def test_a_node_that_is_built_again_draws_anew(tmp_path):
    """A loop that carries a sequence is unrolled, and a function is inlined at each call."""
    model = parse(
        """(float[n] x) => (float[] rows, a, b) <int64 three = {3}, bool yes = {1}> {
        none = SequenceEmpty()
        list = Loop<body = g (int64 i, bool go, seq(float) before) => (bool on, seq(float) after) {
            on = Identity(go)
            u = RandomUniformLike<seed = 1.0>(x)
            after = SequenceInsert(before, u) }>(three, yes, none)
        rows = ConcatFromSequence<axis = 0, new_axis = 1>(list)
        a = local.Noise(x)
        b = local.Noise(x) }
        <domain: "local", opset_import: ["" : 21]>
        Noise (like) => (drawn) { drawn = RandomUniformLike(like) }"""
    )
    rows, a, b = run(model, [zeros(10_000)], tmp_path)
    assert_independent([*rows, a, b])


def test_a_loop_that_is_first_measured_draws_the_same_twice(tmp_path):
    model = load(
        """(int64 count) => (float[] joined) <int64 zero = {0}, int64 one = {1}, bool yes = {1}> {
        none = SequenceEmpty()
        list = Loop<body = g (int64 i, bool go, seq(float) before) => (bool on, seq(float) after) {
            on = Identity(go)
            u = RandomUniform<shape = [1], high = 64.0>()
            length = Cast<to = 7>(u)
            piece = ConstantOfShape(length)
            after = SequenceInsert(before, piece) }>(count, yes, none)
        joined = ConcatFromSequence<axis = 0>(list) }""",
        tmp_path,
    )
    for call in range(8):
        keys = [make_key("0:u", call=call, iterations=[step]) for step in range(3)]
        assert model(np.array(3))[0].size == sum(int(uniform(key, [1])[0] * 64) for key in keys)


def test_so_does_a_loop_whose_room_is_searched(tmp_path):
    model = load(
        """(float[n] x, int64 count) => (float[] y) {
        y = Loop<body = g (int64 i, bool go, float[t] before) => (bool on, float[] after) {
            on = Identity(go)
            u = RandomUniform<shape = [1], high = 200.0>()
            length = Cast<to = 7>(u)
            piece = ConstantOfShape(length)
            after = Concat<axis = 0>(before, piece) }>(count, "", x) }""",
        tmp_path,
    )
    for call in range(8):
        keys = [make_key("0:u", call=call, iterations=[step]) for step in range(3)]
        added = sum(int(uniform(key, [1])[0] * 200) for key in keys)
        assert model(zeros(2), np.array(3))[0].size == 2 + added


def test_a_node_with_a_seed_goes_by_that(tmp_path):
    model = parse(
        """(float[n] x) => (a, b, c, kept, same) <bool yes = {1}> {
        a = RandomUniformLike<seed = 1.5>(x)
        b = RandomUniformLike<seed = 1.5>(x)
        c = RandomUniformLike<seed = 2.0>(x)
        y, kept = Dropout<seed = 7>(x, "", yes)
        z, same = Dropout<seed = 7>(x, "", yes) }"""
    )
    x, compiled = zeros(10_000), LoadedModel(save(model, tmp_path), tmp_path)
    for a, b, c, kept, same in [run_onnxruntime(model, {"x": x}), first := compiled(x)]:
        assert_same([a, kept], [b, same])
        assert (a != c).any()
    second = compiled(x)
    compiled.set_seed(1)
    assert_independent([first[0], first[2], first[3], second[0], compiled(x)[0]])


# The context.


def test_states_failures_and_resets(tmp_path):
    model = load(
        """(float[4] h, int64 index) => (u, picked, next) {
        u = RandomUniformLike(h)
        picked = Gather(u, index)
        next = Add(h, u) }""",
        tmp_path,
        *["--state", "h=next"],
    )
    draws = [uniform(make_key("0:u", call=call), [4]) for call in range(3)]
    assert model.library.tenon_module_state_count(model.module) == 1
    assert_same(model(np.array(1))[:1], draws[:1])
    with pytest.raises(CallError, match="INDEX_OUT_OF_RANGE"):
        model(np.array(4))
    assert_same(model(np.array(1))[:1], draws[1:2])
    assert_same([model.get_state(0)], [draws[0] + draws[1]])
    model.reset()
    assert_same([*model(np.array(1))[:1], model.get_state(0)], [draws[2], draws[2]])
    tenon("check", tmp_path / "model.onnx", "--state", "h=next", "--seed", 9)


def test_a_pattern_of_states_does_not_match_the_seed(tmp_path):
    model = parse("(float[4] h) => (u, h_next) { u = RandomUniformLike(h) h_next = Add(h, u) }")
    report = inspect(save(model, tmp_path), "--state", "*=*_next")
    assert (report["inputs"], [state["name"] for state in report["states"]]) == ([], ["h"])


def test_sizes_that_are_drawn(tmp_path):
    model = load(
        """(float[n] p) => (noise) {
        coins = Bernoulli<dtype = 9>(p)
        hits = Compress(p, coins)
        noise = RandomUniformLike(hits) }""",
        tmp_path,
    )
    for call in range(3):
        count = (uniform(make_key("0:coins", call=call), [100]) < 0.5).sum()
        assert_same(model(zeros(100) + 0.5), [uniform(make_key("0:noise", call=call), [count])])


PROGRAM = """
#include "net.h"
#include <stdio.h>

int main(void) {
  static char memory[NET_CONTEXT_SIZE + NET_WORKSPACE_SIZE];
  const int64_t one = 1;
  float u[3];
  uint64_t seed, call;
  tenon_context *context;
  tenon_future *futures[2];
  if (tenon_context_create_in(&net_module, NULL, memory, sizeof memory, &context) ||
      tenon_context_set_seed(context, 42, 0) || net_run(context, u) ||
      tenon_context_get_seed(context, &seed, &call) ||
      tenon_context_create(&net_module, NULL, &context) ||
      tenon_context_set_seed(context, seed, call))
    return 1;
  for (int index = 0; index < 2; ++index) {
    tenon_tensor output = tenon_tensor_view(u + 1 + index, TENON_F32, 1, &one);
    if (tenon_submit(context, NULL, 0, &output, 1, futures + index))
      return 2;
  }
  tenon_future_destroy(futures[0]);
  tenon_future_destroy(futures[1]);
  tenon_context_destroy(context);
  printf("%.9g %.9g %.9g\\n", u[0], u[1], u[2]);
  return 0;
}
"""


def test_a_c_program_with_its_own_memory_and_futures(tmp_path):
    model = parse("() => (u) { u = RandomUniform<shape = [1]>() }")
    tenon("compile", save(model, tmp_path), "-o", tmp_path / "net.o")
    program = build_program(PROGRAM, [tmp_path / "net.o"], tmp_path, flags=["-pthread"])
    expected = [uniform(make_key("0:u", 42, call), [1])[0] for call in range(3)]
    assert [np.float32(word) for word in execute(program).stdout.split()] == expected


def test_python():
    model, x = python_support.tenon.compile(NOISE.SerializeToString(), seed=SEED), zeros(3, 5)
    check_noise(model(x), SEED)
    with pytest.raises(ValueError):
        model(x, out=[zeros(1, 1)] * 3)
    assert model.get_seed() == (SEED, 1)
    check_noise(copy.copy(model)(x), SEED, 1)
    check_noise(model(x), SEED, 1)
    with pytest.raises(ValueError, match="seed is -1"):
        model.set_seed(-1)

    # Calls that overlap have contexts of their own, but one count.
    model.set_seed(3, call=10)
    with ThreadPoolExecutor(4) as pool:
        firsts = sorted(pool.map(lambda _: model(zeros(100, 1000))[0][0, 0], range(16)))
    assert firsts == sorted(uniform(make_key("0:u", 3, 10 + k), [1])[0] for k in range(16))


# Gradients.


@pytest.mark.parametrize("device", ["cpu", *DEVICES])
def test_the_backward_pass_has_the_mask_of_its_forward_pass(device):
    find_drivers()
    model = python_support.tenon.compile(
        DROPOUT.SerializeToString(), grad=["x", "@weights"], device=device, seed=8
    )
    assert list(model.parameters) == ["w"]
    x, w = np.linspace(1, 2, 200, dtype=np.float32).reshape(40, 5), model.parameters["w"]
    passes = [model.vjp(x) for _ in range(2)]
    model.set_seed(9)
    for call, (y, pullback) in enumerate(passes):
        scale = (uniform(make_key("0:d", 8, call), x.shape) >= 0.25) / np.float32(0.75) ** 2
        found = pullback()
        expected = [scale * (x * w) ** 2, 2 * scale * x * w**2, (2 * scale * x**2 * w).sum(0)]
        assert_same([y, found["x"], found["w"]], expected, 1e-5)
    assert model.get_seed() == (9, 0)


@pytest.mark.parametrize("flags", [[], ["-O0"], ["--loss", "mse"]], ids=" ".join)
def test_gradients_through_a_loop_match_finite_differences(flags, tmp_path):
    model = parse(
        """(float[n, 4] x, float[4] h) => (last) <bool yes = {1}> {
        last = Scan<num_scan_inputs = 1, body = g (float[4] before, float[4] row) => (after) {
            noise = RandomNormalLike(row)
            noisy = Mul(row, noise)
            mixed = MatMul(before, w)
            dropped = Dropout(mixed, "", yes)
            sum = Add(dropped, noisy)
            after = Tanh(sum) }>(h, x) }"""
    )
    add_weights(model, {"w": np.eye(4, dtype=np.float32) + 0.25})
    tenon("check", save(model, tmp_path), "--grad", "x,h,w", "--seed", 2, *flags)


TRAINING = """
#include "net.h"
#include "tenon/grad.h"
#include <stdio.h>

int main(void) {
  const float ones[5] = {1, 1, 1, 1, 1};
  const int64_t shape[] = {1, 5};
  tenon_tensor view = tenon_tensor_view(ones, TENON_F32, 2, shape);
  tenon_tape *tape;
  tenon_model *models[2];
  tenon_variable x, y[3];
  if (tenon_tape_create(NULL, &tape) || tenon_model_create(tape, &net_module, NULL, models) ||
      tenon_model_create(tape, &net_module, NULL, models + 1) ||
      tenon_variable_create(tape, &view, TENON_NEEDS_GRADIENT, &x) ||
      tenon_model_set_seed(models[0], 6, 0) || tenon_model_call(models[0], &x, 1, y, 1) ||
      tenon_model_call(models[0], &x, 1, y + 1, 1) ||
      tenon_model_call(models[1], &x, 1, y + 2, 1) ||
      tenon_tape_backward(tape, y, NULL, 3) || tenon_variable_gradient(tape, x, &view))
    return 1;
  for (int index = 0; index < 5; ++index)
    printf("%.9g\\n", ((const float *)view.data)[index]);
  tenon_tape_destroy(tape);
  return 0;
}
"""


def test_a_tape_keeps_the_mask_of_each_call(tmp_path):
    tenon("compile", save(DROPOUT, tmp_path), "--grad", "x", "-o", tmp_path / "net.o")
    libraries = [BUILD / "lib" / "libtenon_grad.a", RUNTIME, "-lm"]
    program = build_program(TRAINING, [tmp_path / "net.o"], tmp_path, flags=libraries)
    kept = sum(uniform(make_key("0:d", *place), [5]) >= 0.25 for place in [(6, 0), (6, 1), (1, 0)])
    expected = 2 * kept * (np.arange(1, 6) / 0.75) ** 2
    np.testing.assert_allclose(np.float64(execute(program).stdout.split()), expected, rtol=1e-6)


@pytest.mark.parametrize(
    "body, message",
    [
        ("y = RandomUniform<shape = [2, -1]>()", "negative extent"),
        ("y = RandomUniform()", '"shape" is missing'),
        ("y = RandomNormal<shape = [4611686018427387904, 4]>()", "too large"),
        ("y = RandomNormalLike<dtype = 6>(x)", "must be floats, not i32"),
        ("y = RandomUniformLike<high = inf>(x)", "finite bounds"),
        ("y = Bernoulli(i)", "probabilities must be floats"),
        ("y = Multinomial<sample_size = -1>(x)", "cannot draw -1 samples"),
        ("y = Multinomial<dtype = 1>(x)", "must be i32 or i64"),
        ("y = Multinomial(one)", "must have rank 2"),
        ("y = Dropout(x, one, yes)", "ratio is 1.* less than 1"),
        ('y = Dropout(i, "", yes)', "data must be floats"),
        (
            "u = RandomUniform<shape = [1]>() a = Cast<to = 7>(u) y = Unsqueeze(x, a)",
            "known at compile time, but depends on random numbers",
        ),
    ],
)
def test_what_is_refused(body, message, tmp_path):
    head = "(float[2, 3] x, int32[2] i) => (y) <float one = {1}, bool yes = {1}>"
    error = tenon("inspect", save(parse(f"{head} {{ {body} }}"), tmp_path), status=1).stderr
    assert re.search(message, error)
