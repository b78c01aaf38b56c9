"""One If that chooses between a first call and a later one, against ONNX Runtime."""

import numpy as np
import pytest
from gpu_support import DEVICES, find_drivers
from loaded_model import CallError, LoadedModel
from onnx_support import assert_same, open_session, parse, run, save
from support import inspect, tenon

RANDOM = np.random.default_rng(8)


def normal(*shape):
    return RANDOM.standard_normal(shape, np.float32)


def attend(name, query, keys):
    return f"""{name}_t = Transpose<perm = [0, 2, 1]>({keys})
        {name}_s = MatMul({query}, {name}_t)
        {name}_p = Softmax({name}_s)
        {name} = MatMul({name}_p, {keys})"""


def build(cached="cached"):
    """As optimum merges them. A bad token fails the call after the caches have been computed."""
    return parse(
        f"""(float[batch, length, 8] x, float[batch, frames, 8] sound, int64[1] token,
             float[batch, past, 8] in_0_self, float[batch, {cached}, 8] in_0_cross, bool[1] later)
        => (float[batch, length, 1] y, float[batch, total, 8] out_0_self,
            float[batch, frames, 8] out_0_cross) {{
        hidden, out_0_self, out_0_cross = If(later) <
            then_branch = next() => (float[] h, float[] keys, float[] none) {{
                new = Tanh(x)
                keys = Concat<axis = 1>(in_0_self, new)
                {attend("own", "x", "keys")}
                {attend("h", "own", "in_0_cross")}
                none = Constant<value = float[0, 1, 8] {{}}>()
            }},
            else_branch = first() => (float[] h, float[] keys, float[] heard) {{
                keys = Tanh(x)
                heard = Sin(sound)
                {attend("own", "x", "keys")}
                {attend("h", "own", "heard")}
            }}>
        y = Gather<axis = 2>(hidden, token)
        }}"""
    )


def transcribe(model, step, frames=5):
    """Two transcripts. `step` gets every input, and gives y."""
    session = open_session(model)
    names = [entry.name for entry in session.get_inputs()]
    for _ in range(2):
        sound, own, cross = normal(2, frames, 8), normal(1, 0, 8), normal(1, 0, 8)
        for position, length in enumerate([3, 1, 1, 2]):
            later = np.array([position > 0])
            inputs = [normal(2, length, 8), sound, np.int64([position]), own, cross, later]
            y, own, heard = session.run(None, dict(zip(names, inputs, strict=True)))
            cross = cross if position else heard
            step(inputs, [y, own, heard], cross)


@pytest.mark.parametrize("cached", ["cached", "frames"])
def test_the_first_call_takes_placeholders_for_the_caches(cached, tmp_path):
    model = build(cached)
    compiled = LoadedModel(save(model, tmp_path), tmp_path)
    transcribe(model, lambda inputs, expected, _: assert_same(compiled(*inputs), expected, 1e-5))


STATES = ["--state", "in_*_*=out_*_*", "--max-dim", "past=7"]
CACHES = {
    "limited": ("cached", ["--max-dim", "cached=6"]),
    "fixed": ("cached", ["--dim", "cached=5"]),
    "like an input": ("frames", []),
    "unoptimized": ("cached", ["--max-dim", "cached=6", "-O0"]),
    **{device: ("cached", ["--max-dim", "cached=6", "--device", device]) for device in DEVICES},
}


@pytest.mark.parametrize("case", CACHES)
def test_states_stay_in_place_behind_the_if(case, tmp_path):
    cached, flags = CACHES[case]
    find_drivers()
    model = build(cached)
    path = save(model, tmp_path)
    compiled = LoadedModel(path, tmp_path, *STATES, *flags)
    assert [state["in_place"] for state in inspect(path, *STATES, *flags)["states"]] == [True] * 2

    def step(inputs, expected, cross):
        x, sound, token, _, _, later = inputs
        assert_same(compiled(x, sound, token, later), expected[:1], 1e-5)
        for branch in (False, True):
            with pytest.raises(CallError, match="INDEX_OUT_OF_RANGE|STATE_FULL"):
                compiled(-x, -sound, np.int64([8]), np.array([branch]))
        assert_same([compiled.get_state(0), compiled.get_state(1)], [expected[1], cross], 1e-5)

    transcribe(model, step)
    for branch, length in [(True, 1), (False, 8)]:
        with pytest.raises(CallError, match="STATE_FULL"):
            compiled(normal(2, length, 8), normal(2, 5, 8), np.int64([0]), np.array([branch]))


def test_states_of_f16_stay_in_place_behind_the_if(tmp_path):
    model, flags = build(), [*STATES, "--max-dim", "cached=6", "--state-type", "f16"]
    path = save(model, tmp_path)
    compiled = LoadedModel(path, tmp_path, *flags)
    assert [state["in_place"] for state in inspect(path, *flags)["states"]] == [True] * 2

    def step(inputs, expected, cross):
        x, sound, token, _, _, later = inputs
        assert_same(compiled(x, sound, token, later), expected[:1], 1e-2)
        states = [compiled.get_state(0), compiled.get_state(1)]
        assert_same(states, [np.float16(expected[1]), np.float16(cross)], 2**-10)

    transcribe(model, step)


@pytest.mark.parametrize("later", [False, True])
def test_the_evaluator_keeps_and_restarts_states_too(later, tmp_path):
    model, flags = build(), [*STATES, "--max-dim", "cached=6"]
    x, sound, own, cross = normal(2, 2, 8), normal(2, 5, 8), normal(2, 3, 8), normal(2, 4, 8)
    inputs = {"x": x, "sound": sound, "token": np.int64([1]), "later": np.array([later])}
    inputs |= {"in_0_self": own, "in_0_cross": cross}
    y, keys, heard = open_session(model).run(None, inputs)
    named = []
    for name, array in inputs.items():
        np.save(tmp_path / f"{name}.npy", array)
        named += ["--input", f"{name}={tmp_path / name}.npy"]
    tenon("run", save(model, tmp_path), "--reference", *flags, *named, "--output-dir", tmp_path)
    actual = [np.load(tmp_path / f"{name}.npy") for name in ("output_0", "state_0", "state_1")]
    assert_same(actual, [y, keys, cross if later else heard], 1e-5)


@pytest.mark.parametrize("data", ["x", "table"])
def test_a_bad_constant_index_matters_only_in_the_branch_that_is_taken(data, tmp_path):
    model = parse(
        f"""(float[3] x, bool bad) => (float y) <int64 far = {{5}}, float[2] table = {{1, 2}}> {{
        y = If(bad) <then_branch = a() => (float p) {{ p = Gather({data}, far) }},
                     else_branch = b() => (float q) {{ q = ReduceSum<keepdims = 0>(x) }}>
        }}"""
    )
    x = np.float32([1, 2, 4])
    assert run(model, [x, np.array(False)], tmp_path) == [7]
    with pytest.raises(CallError, match="INDEX_OUT_OF_RANGE"):
        LoadedModel(save(model, tmp_path), tmp_path)(x, np.array(True))
