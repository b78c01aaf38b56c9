"""--state-type f16, against NumPy with states that are rounded by hand."""

import json

import numpy as np
import onnx
import pytest
from gpu_support import find_drivers
from loaded_model import CallError, LoadedModel
from onnx_support import assert_same, parse, save
from support import inspect, tenon

RANDOM = np.random.default_rng(16)
HEADS, GROUPS, SIZE, LIMIT = 4, 2, 32, 600
FLAGS = ["--state", "past_*=present_*", "--max-dim", f"past={LIMIT}", "--state-type", "f16"]


def normal(*shape):
    return RANDOM.standard_normal(shape, np.float32)


def split(name):
    return f"""{name}_split = Reshape({name}, by_head)
        {name}_heads = Transpose<perm = [0, 2, 1, 3]>({name}_split)"""


def repeat(name):
    return f"""present_{name} = Concat<axis = 2>(past_{name}, {name}_heads)
        {name}_group = Unsqueeze(present_{name}, two)
        {name}_copies = Expand({name}_group, copies)
        {name}_all = Reshape({name}_copies, all_heads)"""


SPELLINGS = {
    "Attention": f"""y, present_k, present_v = Attention<q_num_heads = {HEADS},
        kv_num_heads = {GROUPS}>(q, k, v, mask, past_k, past_v)""",
    "GroupQueryAttention": f"""y, present_k, present_v = com.microsoft.GroupQueryAttention<
        num_heads = {HEADS}, kv_num_heads = {GROUPS}>(q, k, v, past_k, past_v, last, total)""",
    "spelled out": f"""{split("q")} {split("k")} {split("v")}
        {repeat("k")} {repeat("v")}
        keys = Transpose<perm = [0, 1, 3, 2]>(k_all)
        scaled = Mul(keys, scale)
        scores = MatMul(q_heads, scaled)
        masked = Add(scores, mask)
        odds = Softmax(masked)
        mixed = MatMul(odds, v_all)
        tokens = Transpose<perm = [0, 2, 1, 3]>(mixed)
        y = Reshape(tokens, by_token)""",
}


def build(spelling):
    cache, news = f"float[1, {GROUPS}, past, {SIZE}]", f"float[1, new, {GROUPS * SIZE}]"
    text = f"""(float[1, new, {HEADS * SIZE}] q, {news} k, {news} v, float[new, keys] mask,
                int32[1] last, int32 total, {cache} past_k, {cache} past_v)
      => (float[] y, float[] present_k, float[] present_v)
      <int64[4] by_head = {{0, 0, -1, {SIZE}}}, int64[3] by_token = {{0, 0, {HEADS * SIZE}}},
       int64[1] two = {{2}}, int64[5] copies = {{1, 1, {HEADS // GROUPS}, 1, 1}},
       int64[4] all_heads = {{1, {HEADS}, -1, {SIZE}}}, float scale = {{{SIZE**-0.5}}}>
      {{ {SPELLINGS[spelling]} }}"""
    model = parse(text, opset=23)
    model.opset_import.append(onnx.helper.make_opsetid("com.microsoft", 1))
    return model


def make_inputs(past, new):
    mask = np.triu(np.full((new, past + new), -np.inf, np.float32), past + 1)
    q, k, v = (normal(1, new, heads * SIZE) for heads in (HEADS, GROUPS, GROUPS))
    return [q, k, v, mask, np.int32([past + new - 1]), np.array(past + new, np.int32)]


def attend(caches, q, k, v, mask, *_):
    q, k, v = (x.reshape(1, x.shape[1], -1, SIZE).swapaxes(1, 2) for x in (q, k, v))
    caches = [np.concat([old, np.float16(x)], 2) for old, x in zip(caches, (k, v), strict=True)]
    keys, values = (np.float32(cache).repeat(HEADS // GROUPS, 1) for cache in caches)
    odds = np.exp(q @ keys.swapaxes(2, 3) * SIZE**-0.5 + mask)
    y = odds / odds.sum(-1, keepdims=True) @ values
    return y.swapaxes(1, 2).reshape(1, -1, HEADS * SIZE), caches


@pytest.mark.parametrize(
    ("spelling", "flags"),
    [
        *((spelling, []) for spelling in SPELLINGS),
        ("Attention", ["-O0"]),
        ("spelled out", ["--device", "opencl"]),
    ],
)
def test_a_cache_holds_rounded_entries(spelling, flags, tmp_path):
    find_drivers()
    compiled = LoadedModel(save(build(spelling), tmp_path), tmp_path, *FLAGS, *flags)
    caches = [np.zeros((1, GROUPS, 0, SIZE), np.float16)] * 2
    for new in (5, 1, 1, 70, None, 1, 3):
        if new is None:
            caches = [np.float16(normal(1, GROUPS, 41, SIZE)) for _ in caches]
            for index, cache in enumerate(caches):
                compiled.set_state(index, cache)
            continue
        inputs = make_inputs(caches[0].shape[2], new)
        y, caches = attend(caches, *inputs)
        assert_same(compiled(*inputs), [y], 1e-5)
        assert_same([compiled.get_state(0), compiled.get_state(1)], caches)
    with pytest.raises(CallError, match="TYPE_MISMATCH"):
        compiled.set_state(0, np.float32(caches[0]))


@pytest.mark.parametrize("spelling", SPELLINGS)
@pytest.mark.parametrize("bands", [[], ["--band-bytes", 2048]], ids=["whole", "bands"])
def test_a_step_of_one_token_reads_the_cache_where_it_lies(spelling, bands, tmp_path):
    path, inputs = save(build(spelling), tmp_path), []
    states = inspect(path, *FLAGS)["states"]
    assert [(state["type"], state["in_place"]) for state in states] == [("f16", True)] * 2
    arrays = make_inputs(LIMIT - 1, 1) + [np.float16(normal(1, GROUPS, LIMIT - 1, SIZE))] * 2
    for position, array in enumerate(arrays):
        np.save(tmp_path / f"{position}.npy", array)
        inputs += ["--input", tmp_path / f"{position}.npy"]
    flags = [*FLAGS, *bands, *inputs, "--profile", "--json", "--iterations", 1]
    steps = json.loads(tenon("bench", path, *flags).stdout)["profile"]
    # Each product reads its half of the cache, or the whole spans of that, and none reads f32.
    half = GROUPS * LIMIT * SIZE * 2
    heavy = [step["bytes"] for step in steps if step["bytes"] >= half * 512 / LIMIT]
    assert len(heavy) == 2
    assert max(heavy) < 2 * half


def test_a_cache_of_a_fixed_size_is_read_where_it_lies_too(tmp_path):
    text = f"""(float[1, 2, new, {SIZE}] q, float[1, 2, {LIMIT}, {SIZE}] heard)
      => (float[] y, float[] kept) {{
        y = Attention(q, heard, heard)
        kept = Identity(heard)
    }}"""
    flags = ["--state", "heard=kept", "--state-type", "f16", "--typical-dim", "new=1"]
    path = save(parse(text, opset=23), tmp_path)
    profile = tenon("bench", path, *flags, "--profile", "--json", "--iterations", 1).stdout
    half = 2 * LIMIT * SIZE * 2
    *attention, identity = json.loads(profile)["profile"]
    assert identity["ops"] == ["copy"]
    heavy = [step["bytes"] for step in attention if step["bytes"] >= half * 512 / LIMIT]
    assert len(heavy) == 2
    assert max(heavy) < 2 * half


def test_other_states_are_rounded_after_each_call(tmp_path):
    text = """(float[3] x, float[3] sum, int32[1] count, float[2] kept)
      => (float[] y, float[] next_sum, int32[] next_count, float[] next_kept)
      <int32 one = {1}> {
        next_sum = Add(sum, x)
        y = Neg(next_sum)
        next_count = Add(count, one)
        next_kept = Identity(kept)
    }"""
    path = save(parse(text), tmp_path)
    pairs = [f"--state={name}=next_{name}" for name in ("sum", "count", "kept")]
    compiled = LoadedModel(path, tmp_path, *pairs, "--state-type", "f16")
    total, kept = np.zeros(3, np.float16), np.float16([3, 4])
    compiled.set_state(2, kept)
    for count in (1, 2, 3):
        x = normal(3)
        assert_same(compiled(x), [-(total + x)])
        total = np.float16(total + x)
        assert_same([compiled.get_state(n) for n in range(3)], [total, np.int32([count]), kept])
    refusal = tenon("inspect", path, "--state-type", "f16", status=1).stderr
    assert "--state-type is for states, and the model has none" in refusal


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_one_query_sums_a_long_cache_in_spans(spelling, tmp_path):
    compiled = LoadedModel(save(build(spelling), tmp_path), tmp_path, *FLAGS)
    caches, past = [np.empty((1, GROUPS, 0, SIZE), np.float16)] * 2, 0
    for new in [254, 1, 1, 1, 254, 1, 1, 86, 1]:
        inputs = make_inputs(past, new)
        expected, caches = attend(caches, *inputs)
        assert_same(compiled(*inputs), [expected], 1e-5)
        past += new
