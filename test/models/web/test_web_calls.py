"""Modules for the web compute what ONNX Runtime and NumPy do: in Node, in Chromium, on WebGPU."""

import re

import numpy as np
import pytest
import random_support
from onnx_support import add_weights, assert_same, parse, run_onnxruntime, save
from small_networks import each_network, write_every_function
from support import node as graph_node
from support import run_model, tenon, write_graph

# Node has the same code as Chromium without relaxed SIMD, and starts sooner.
each_device = pytest.mark.parametrize("engine", ["node", "webgpu"], indirect=True)

CACHE = """(int64[n] tokens, float[2, past] keys, float[2] sum)
    => (float[2] y, float[2, total] next_keys, float[2] next_sum)
    <float[2, 3] table = {1, 2, 3, 10, 20, 30}, int64[1] axes = {1}> {
  new = Gather <axis = 1> (table, tokens)
  next_keys = Concat <axis = 1> (keys, new)
  y = ReduceSum <keepdims = 0> (next_keys, axes)
  next_sum = Add (sum, y)
}"""
STATES = ["--state", "keys=next_keys", "--state", "sum=next_sum", "--max-dim", "past=5"]


@each_network
def test_networks_match_onnx_runtime_at_changing_sizes(engine, make, tmp_path):
    model, inputs = make()
    engine.compile(save(model, tmp_path))
    calls = [{name: array[:1] for name, array in inputs.items()}, inputs]
    for outputs, call in zip(engine.run(*calls), calls, strict=True):
        assert_same(outputs, run_onnxruntime(model, call), 1e-5)


def test_every_function_links_and_keeps_its_accuracy_with_relaxed_simd(chromium, tmp_path):
    graph, inputs = write_every_function(tmp_path)
    chromium.compile(graph)
    expected = run_model(graph, inputs, tmp_path, "--reference")
    for have, want in zip(chromium.run(inputs)[0], expected, strict=True):
        if want.dtype.kind == "f":
            np.testing.assert_allclose(have, want, rtol=8 * np.finfo(want.dtype).eps)
        else:
            np.testing.assert_array_equal(have, want)


def test_no_function_is_left_to_a_relaxed_instruction(tmp_path):
    """Their results for a NaN differ between machines, so one machine cannot show them right."""
    graph, _ = write_every_function(tmp_path)
    flags = ["--target", "wasm32-wasip1", "--cpu", "baseline+relaxed-simd", "--emit", "asm"]
    assembly = tenon("compile", graph, *flags).stdout
    assert "f32x4.lt" in assembly
    assert set(re.findall(r"\.relaxed_(\w+)", assembly)) <= {"madd", "nmadd"}


def test_a_browser_takes_relaxed_simd_unless_told_not_to(chromium, tmp_path):
    model = parse("(float[16, 16] a, float[16, 16] b) => (y) { y = MatMul(a, b) }")
    chromium.compile(save(model, tmp_path))
    multiply_add = b"\xfd\x85\x02"
    assert multiply_add in (tmp_path / "model.relaxed.wasm").read_bytes()
    assert multiply_add not in (tmp_path / "model.wasm").read_bytes()
    a, b = np.random.default_rng(0).standard_normal((2, 16, 16), np.float32)
    body = """const models = [await load(), await load({ relaxedSimd: false })];
              return Object.fromEntries(models.map((m) => [m.variant, m.run({ a, b }).y]));"""
    results = chromium.evaluate(body, a=a, b=b)
    assert list(results) == ["relaxed", "baseline"]
    assert_same(list(results.values()), [a @ b, a @ b], 1e-6)


@each_device
def test_states_grow_survive_failures_and_reset(engine, tmp_path):
    engine.compile(save(parse(CACHE), tmp_path), *STATES)
    seen = engine.evaluate("""
      const model = await load(), other = model.createContext(), seen = {};
      const step = async (on, ...all) =>
        [...(await on.run({ tokens: BigInt64Array.from(all, BigInt) })).y.data];
      seen.first = await step(model, 0, 2);
      seen.other = await step(other, 1);
      seen.index = await failure(() => step(model, 1, 7));
      seen.full = await failure(() => step(model, 0, 0, 0, 0));
      seen.second = await step(model, 1);
      seen.keys = await model.getState("keys");
      seen.sum = await model.getState("sum");
      await other.setState("keys", seen.keys);
      seen.copied = await step(other, 2);
      seen.unknown = await failure(() => model.getState("key"));
      await model.reset();
      seen.again = await step(model, 0);
      seen.sumAgain = await model.getState("sum");
      await model.dispose();
      seen.disposed = await failure(() => step(model, 0));
      seen.last = await step(other, 0);
      await other.dispose();
      return seen;""")
    sums = [seen[name] for name in ["first", "other", "second", "copied", "again", "last"]]
    assert sums == [[total, 10 * total] for total in [4, 2, 6, 9, 1, 10]]
    assert seen["keys"].tolist() == [[1, 3, 2], [10, 30, 20]]
    assert (seen["sum"].tolist(), seen["sumAgain"].tolist()) == ([10, 100], [1, 10])
    assert seen["index"].startswith("INDEX_OUT_OF_RANGE: ")
    assert "Gather" in seen["index"] and "index 7 is out of range" in seen["index"]
    assert seen["full"].startswith("STATE_FULL: ") and "at most 5" in seen["full"]
    assert (
        seen["unknown"] == 'INVALID_ARGUMENT: there is no state "key"; the model has "keys", "sum"'
    )
    assert seen["disposed"] == "INVALID_ARGUMENT: the model has been disposed of"


@each_device
def test_sizes_and_loops_that_depend_on_data(engine, tmp_path):
    model = parse("""(float[n] x, int64 count, float start) => (found, steps, float power)
        <int64 zero = {0}, int64 one = {1}, bool yes = {1}> {
      found = NonZero (x)
      steps = Range (zero, count, one)
      power = Loop ("", yes, start) <body = step (int64 i, bool going, float value)
          => (bool more, float twice) <float limit = {100}> {
        twice = Add (value, value)
        more = Less (twice, limit)
      }>
    }""")
    engine.compile(save(model, tmp_path))
    calls = [
        {"x": np.array(x, "f4"), "count": np.array(count), "start": np.array(start, "f4")}
        for x, count, start in [([0, 3, 0, 1], 3, 1), ([0], 0, 70), ([1] * 70, 40000, 20)]
    ]
    for outputs, call in zip(engine.run(*calls), calls, strict=True):
        assert_same(outputs, run_onnxruntime(model, call))


@each_device
def test_random_numbers_follow_the_seed_and_the_call(engine, tmp_path):
    model = parse("() => (float[7] y) { y = RandomUniform <shape = [7]> () }")
    model.graph.node[0].name = "draw"
    engine.compile(save(model, tmp_path))
    *draws, refusal = engine.evaluate("""
      const model = await load(), draws = [await model.run({}), await model.run({})];
      await model.setSeed(2n ** 64n - 1n, 5);
      draws.push(await model.run({}));
      return [...draws.map(({ y }) => y), await failure(() => model.setSeed(0.5))];""")
    keys = [random_support.make_key("0:draw", *pair) for pair in [(0, 0), (0, 1), (2**64 - 1, 5)]]
    assert_same(draws, [random_support.uniform(key, [7]) for key in keys])
    assert refusal.startswith("INVALID_ARGUMENT: the seed is 0.5")


@each_device
def test_each_type_goes_through_and_empty_tensors_too(engine, tmp_path):
    names = {"bool": "?", "f16": "f2", "f32": "f4", "f64": "f8", "complex64": "c8"}
    names |= {f"{kind}{8 * size}": f"{kind}{size}" for kind in "iu" for size in (1, 2, 4, 8)}
    nodes = [graph_node("concat", [name, name], [f"two_{name}"], axis=0) for name in names]
    types = {name: (name, ["n"]) for name in names}
    engine.compile(write_graph(tmp_path / "g.json", types, nodes, [f"two_{n}" for n in names]))
    calls = [{name: np.arange(n).astype(code) for name, code in names.items()} for n in (3, 0)]
    for outputs, call in zip(engine.run(*calls), calls, strict=True):
        assert_same(outputs, [np.tile(array, 2) for array in call.values()])


@each_device
def test_bad_inputs_are_named(engine, tmp_path):
    model = parse("(float[n, 2] x, float[n, m] w) => (y) { y = Concat <axis = 1> (x, w) }")
    engine.compile(save(model, tmp_path))
    cases = {
        "{ x }": 'INVALID_ARGUMENT: input "w" is missing',
        "{ x, W: w }": 'INVALID_ARGUMENT: there is no input "W"; the model has "x", "w"',
        "[x, w]": "INVALID_ARGUMENT: run() takes an object of inputs by name, not Array",
        "{ x: [1, 2], w }": 'TYPE_MISMATCH: input "x" is f32, so its data must be Float32Array',
        "{ x: null, w }": "must be Float32Array, not Null",
        "{ x: new Float64Array(2), w }": "must be Float32Array, not Float64Array",
        "{ x: new Float32Array(3), w }": "has 3 elements, which do not make a f32[n, 2]",
        "{ x, w: w.data }": 'input "w" is f32[n, m], so it needs its shape',
        "{ x, w: { ...w, shape: [1, 2] } }": "has 3 elements, but its shape [1, 2] has 2",
        "{ x, w: { ...w, shape: [-1, 3] } }": 'the shape of input "w" is [-1, 3], but must be',
        "{ x, w: { ...w, shape: [3] } }": '"w" is f32[3], but must be f32[n, m]',
        "{ x, w: { ...w, shape: [3, 1] } }": 'SHAPE_MISMATCH: input 1 "w" is [3, 1]; axis 0 is 3',
    }
    *messages, y = engine.evaluate(f"""
      const model = await load(), x = Float32Array.of(9, 1, 2).subarray(1), seen = [];
      const w = {{ data: Float32Array.of(3, 4, 5), shape: [1, 3] }};
      for (const inputs of [{", ".join(cases)}]) seen.push(await failure(() => model.run(inputs)));
      return [...seen, (await model.run({{ x, w }})).y];""")
    for message, expected in zip(messages, cases.values(), strict=True):
        assert expected in message
    assert y.tolist() == [[1, 2, 3, 4, 5]]


@each_device
def test_a_size_beyond_memory_fails_and_the_next_call_works(engine, tmp_path):
    model = parse("(int64[1] shape) => (y) <float[1] one = {1}> { y = Expand (one, shape) }")
    engine.compile(save(model, tmp_path))
    message, y = engine.evaluate("""
      const model = await load(), run = (n) => model.run({ shape: BigInt64Array.of(n) });
      return [await failure(() => run(1n << 31n)), (await run(2n)).y];""")
    assert message.startswith(("OUT_OF_MEMORY: ", "DEVICE_ERROR: ")) and "bytes" in message
    assert y.tolist() == [1, 1]


def test_relaxed_simd_changes_no_integer_and_loses_no_nan(chromium, tmp_path):
    """Its dot products take only 7 bits, and its minima and conversions may ignore a NaN."""
    model = parse("""(int8[9, 64] a, float[32] x, float[32] y)
        => (sums, low, high, active, chosen) {
      sums = MatMulInteger (a, w)  low = Min (x, y)  high = Max (x, y)  active = Relu (x)
      less = Less (x, y)  chosen = Where (less, y, x) }""")
    random = np.random.default_rng(0)
    a, w = (random.integers(-128, 128, shape, np.int8) for shape in [(9, 64), (64, 48)])
    x, y = random.choice(np.array([np.nan, np.inf, -np.inf, 1, -2], "f4"), (2, 32))
    chromium.compile(save(add_weights(model, {"w": w}), tmp_path))
    expected = [a.astype("i4") @ w, np.minimum(x, y), np.maximum(x, y), np.maximum(x, 0)]
    expected.append(np.where(x < y, y, x))
    assert_same(chromium.run({"a": a, "x": x, "y": y})[0], expected)
