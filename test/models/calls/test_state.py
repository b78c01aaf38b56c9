"""--state: pairs of tensors that the context keeps, against ONNX Runtime fed by hand."""

import json
from pathlib import Path

import numpy as np
import pytest
from gpu_support import find_drivers
from loaded_model import CallError, LoadedModel
from onnx_support import assert_same, open_session, parse, save
from support import build_program, execute, inspect, run_model, tenon

find_drivers()

RANDOM = np.random.default_rng(6)
WAYS = {
    "optimized": [],
    "O0": ["-O0"],
    "opencl": ["--device", "opencl"],
    "webgpu": ["--device", "webgpu"],
}
each_way = pytest.mark.parametrize("flags", WAYS.values(), ids=WAYS)


def normal(*shape):
    return RANDOM.standard_normal(shape, np.float32)


def numbers(*shape):
    return ", ".join(f"{value:.3f}" for value in normal(*shape).flat)


def describe_states(model, *flags):
    states = inspect(model, *flags)["states"]
    return {state["name"]: state["in_place"] for state in states}


class Stream:
    """A compiled model with state, beside the plain model whose pairs are fed back by hand."""

    def __init__(self, text, pairs, folder, *flags):
        self.session, self.pairs, self.states = open_session(parse(text)), pairs, {}
        self.compiled = LoadedModel(save(parse(text), folder), folder, *flags)

    def step(self, **inputs):
        names = [output.name for output in self.session.get_outputs()]
        expected = dict(zip(names, self.session.run(None, inputs | self.states), strict=True))
        actual = self.compiled(*inputs.values())
        self.states = {name: expected.pop(output) for name, output in self.pairs.items()}
        assert_same(actual, list(expected.values()), 1e-5)
        self.check_states()

    def check_states(self):
        actual = [self.compiled.get_state(index) for index in range(len(self.pairs))]
        assert_same(actual, list(self.states.values()), 1e-5)


RECURRENT = f"""(float[b, 4] h, float[b, 4] x, float[4] mean, float[2] one, float[2] other)
  => (float[] next_mean, float[] y, float[] next_h, float[] next_one, float[] next_other)
  <float[4, 4] w = {{{numbers(4, 4)}}}, float decay = {{0.9}}, int64[1] rows = {{0}}> {{
    mixed = MatMul(h, w)
    sum = Add(mixed, x)
    next_h = Tanh(sum)
    y = Sub(next_h, mean)
    total = ReduceSum<keepdims = 0>(y, rows)
    kept = Mul(mean, decay)
    next_mean = Add(kept, total)
    next_one = Add(other, decay)
    next_other = Identity(one)
}}"""
RECURRENT_PAIRS = {name: f"next_{name}" for name in ["h", "mean", "one", "other"]}
RECURRENT_FLAGS = [f"--state={name}={output}" for name, output in RECURRENT_PAIRS.items()]


@each_way
def test_states_of_a_fixed_size(tmp_path, flags):
    stream = Stream(RECURRENT, RECURRENT_PAIRS, tmp_path, *RECURRENT_FLAGS, *flags)
    for batch in (2, 33, 1):
        shapes = {"h": (batch, 4), "mean": 4, "one": 2, "other": 2}
        stream.states = {name: np.zeros(shape, np.float32) for name, shape in shapes.items()}
        for _ in range(3):
            stream.step(x=normal(batch, 4))
        with pytest.raises(CallError, match=r'SHAPE_MISMATCH: state "h" .* "b" is 5 in this call'):
            stream.compiled(normal(5, 4))
        stream.states["h"] = normal(4, 3).T
        stream.compiled.set_state(0, stream.states["h"])
        stream.step(x=normal(3, 4))
        stream.compiled.reset()


def test_a_state_is_overwritten_only_after_its_last_read(tmp_path):
    in_place = describe_states(save(parse(RECURRENT), tmp_path), *RECURRENT_FLAGS)
    assert in_place["mean"]
    assert not in_place["h"]
    assert not (in_place["one"] and in_place["other"])


@each_way
@pytest.mark.parametrize(
    "body",
    [
        "next = Add(total, x)  odds = Softmax(next)  y = Gather(odds, at)",
        # A GPU runs the kernels after a fault too, and this state is written in place.
        "some = Gather(x, at)  y = Softmax(some)  next = Add(total, y)",
    ],
    ids=["late", "early"],
)
def test_a_call_that_fails_changes_no_state(tmp_path, body, flags):
    text = f"(float[3] total, float[3] x, int64[1] at) => (float[] y, float[] next) {{ {body} }}"
    stream = Stream(text, {"total": "next"}, tmp_path, "--state", "total=next", *flags)
    stream.states = {"total": np.zeros(3, np.float32)}
    for _ in range(2):
        stream.step(x=normal(3), at=np.int64([1]))
        with pytest.raises(CallError, match="INDEX_OUT_OF_RANGE"):
            stream.compiled(normal(3), np.int64([3]))
        stream.check_states()


ATTENTION = f"""(int64[b, new] tokens, float[b, 2, past, 16] past_key,
                 float[b, 2, past, 16] past_value, float[b, total] mask)
  => (float[] y, float[] present_key, float[] present_value)
  <float[9, 32] table = {{{numbers(9, 32)}}}, int64[4] heads = {{0, 0, 2, 16}},
   int64[2] middle = {{1, 2}}, float scale = {{0.3}}> {{
    x = Gather(table, tokens)
    split = Reshape(x, heads)
    query = Transpose<perm = [0, 2, 1, 3]>(split)
    key = Sin(query)
    value = Cos(query)
    present_key = Concat<axis = 2>(past_key, key)
    present_value = Concat<axis = 2>(past_value, value)
    keys = Transpose<perm = [0, 1, 3, 2]>(present_key)
    scaled = Mul(keys, scale)
    scores = MatMul(query, scaled)
    bias = Unsqueeze(mask, middle)
    masked = Add(scores, bias)
    odds = Softmax(masked)
    y = MatMul(odds, present_value)
}}"""
CACHE_PAIRS = {"past_key": "present_key", "past_value": "present_value"}
CACHE_FLAGS = ["--state", "past_*=present_*", "--max-dim", "past=40"]


@each_way
def test_cache_that_grows(tmp_path, flags):
    stream = Stream(ATTENTION, CACHE_PAIRS, tmp_path, *CACHE_FLAGS, *flags)
    compiled = stream.compiled

    def make_inputs(count):
        batch, _, past, _ = stream.states["past_key"].shape
        return {
            "tokens": RANDOM.integers(0, 9, (batch, count)),
            "mask": normal(batch, past + count),
        }

    for batch in (2, 3):
        stream.states = dict.fromkeys(CACHE_PAIRS, np.zeros((batch, 2, 0, 16), np.float32))
        for count in (5, 1, 1, 30):
            stream.step(**make_inputs(count))
        with pytest.raises(CallError, match=r"STATE_FULL.*from 37 to 41, but may be at most 40"):
            compiled(*make_inputs(4).values())
        with pytest.raises(CallError, match="INDEX_OUT_OF_RANGE"):
            compiled(np.full((batch, 2), 9), normal(batch, 39))
        with pytest.raises(CallError, match="SHAPE_MISMATCH"):
            compiled(np.full((batch, 2), 1), normal(batch, 38))
        stream.step(**make_inputs(3))

        # Going back, one state at a time.
        stream.states = {name: state[:, :, :6] for name, state in stream.states.items()}
        compiled.set_state(0, compiled.get_state(0)[:, :, :6])
        with pytest.raises(CallError, match=r'"past_value" .* "past" is 6 in an earlier state'):
            compiled(*make_inputs(1).values())
        with pytest.raises(CallError, match="OVERLAP"):
            compiled.set_state(1, compiled.get_state(1)[:, :, 1:7])
        with pytest.raises(CallError, match="STATE_FULL"):
            compiled.set_state(1, normal(batch, 2, 41, 16))
        compiled.set_state(1, stream.states["past_value"])
        stream.step(**make_inputs(2))
        compiled.reset()


@pytest.mark.parametrize("fixed", [["--dim", "new=1"], []], ids=["fixed", "dynamic"])
def test_a_step_of_one_token_copies_nothing_of_the_cache(tmp_path, fixed):
    model = save(parse(ATTENTION), tmp_path)
    assert describe_states(model, *CACHE_FLAGS, *fixed) == {"past_key": True, "past_value": True}
    inputs = []
    for name, array in {"tokens": np.int64([[3]]), "mask": normal(1, 40)}.items():
        np.save(tmp_path / f"{name}.npy", array)
        inputs += ["--input", tmp_path / f"{name}.npy"]
    flags = [*CACHE_FLAGS, *fixed, *inputs, "--profile", "--json", "--iterations", 1]
    steps = json.loads(tenon("bench", model, *flags).stdout)["profile"]
    # Only the two products touch as many bytes as the keys or the values have.
    heavy = [step["ops"] for step in steps if step["bytes"] >= 2 * 40 * 16 * 4]
    assert len(heavy) == 2
    assert all("matmul" in ops for ops in heavy)


@pytest.mark.parametrize("device", ["cpu", "webgpu"])
def test_window_that_slides_and_growth_that_depends_on_data(tmp_path, device):
    text = """(float[2, past] window, float[seen] positives, float[2, n] x)
              => (float[] joined, float[] next_window, float[] next_positives)
      <int64[1] start = {-5}, int64[1] end = {99999}, int64[1] axis = {1}, float zero = {0},
       int64[1] flat = {-1}> {
        joined = Concat<axis = 1>(window, x)
        next_window = Slice(joined, start, end, axis)
        all = Reshape(x, flat)
        mask = Greater(all, zero)
        found = Compress(all, mask)
        next_positives = Concat<axis = 0>(positives, found)
    }"""
    pairs = {"window": "next_window", "positives": "next_positives"}
    flags = [f"--state={name}={output}" for name, output in pairs.items()]
    flags += WAYS.get(device, [])
    stream = Stream(text, pairs, tmp_path, *flags, "--max-dim=past=5", "--max-dim=seen=30")
    stream.states = {"window": normal(2, 0), "positives": normal(0)}
    for count in (2, 1, 3, 7, 1):
        stream.step(x=normal(2, count))
    with pytest.raises(CallError, match="STATE_FULL.*seen"):
        stream.compiled(np.ones((2, 16), np.float32))
    stream.step(x=-np.ones((2, 16), np.float32))


def test_run_check_and_bench(tmp_path):
    model = save(parse(ATTENTION), tmp_path)
    library = tmp_path / "cached.so"
    tenon("compile", model, *CACHE_FLAGS, "--cpu", "native", "-o", library)
    session = open_session(model)
    states = dict.fromkeys(CACHE_PAIRS, np.zeros((1, 2, 0, 16), np.float32))
    for total in (3, 6):
        inputs = {"tokens": RANDOM.integers(0, 9, (1, 3)), "mask": normal(1, total)}
        actual = run_model(library, inputs | (states if total > 3 else {}), tmp_path)
        expected = session.run(None, inputs | states)
        states = {n: np.load(tmp_path / f"outputs/state_{i}.npy") for i, n in enumerate(states)}
        assert_same([*actual, *states.values()], expected, 1e-5)

    decoding = [*CACHE_FLAGS, "--dim", "new=1", "--dim", "total=40"]
    assert "past_key: f32[2, 2, 39, 16]" in tenon("check", model, *decoding).stdout
    # Were the state to keep growing, the second call would be refused.
    tenon("bench", library, "--iterations", 2)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--state past_key=present_key", "grows from past to new + past; give the most"),
        ("--state past_kye=present_key", 'no such input; did you mean "past_key"'),
        ("--state past_*=next_*", 'names "next_key", but the model has no such output'),
        ("--state tokens=y", 'state "tokens" is i64[b, new], but its next value is f32'),
        ("--state past_*=present_* --state past_key=y", 'names "past_key" twice'),
        ("--max-dim past=4", 'names "past", which is not a dimension of a state'),
        ("--state past_*=present_* --dim past=3", "grows from 3 to new + 3; leave that axis"),
    ],
)
def test_refusals(tmp_path, flags, message):
    model = save(parse(ATTENTION), tmp_path)
    assert message in tenon("inspect", model, *flags.split(), status=1).stderr


def test_from_c_without_allocating(tmp_path):
    model = save(parse(ATTENTION), tmp_path)
    tenon("compile", model, *CACHE_FLAGS, "--dim=b=1", "--cpu=native", "-o", tmp_path / "decoder.o")
    source = Path(__file__).with_name("keep_state.c")
    program = build_program(source, [tmp_path / "decoder.o"], tmp_path)
    actual = np.float32(execute(program).stdout.split())

    session, expected = open_session(model), []
    states = [np.zeros((1, 2, 0, 16), np.float32)] * 2
    for step in range(40):
        inputs = {"tokens": np.int64([[step % 9]]), "mask": np.zeros((1, step + 1), np.float32)}
        y, *states = session.run(None, inputs | dict(zip(CACHE_PAIRS, states, strict=True)))
        expected.append(y.flat[0])
    assert_same([actual], [np.float32(expected * 2)], 1e-5)
