"""Compiling, loading and calling models from Python."""

import array
import copy
import gc
import os
import pickle
import re
import sys
import tempfile
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import ml_dtypes
import numpy as np
import pytest
from loaded_model import TYPES
from numpy.testing import assert_allclose, assert_array_equal
from python_support import PACKAGES, parse, tenon
from support import SOURCE, TOOL, execute, node, write_graph

SUBTRACT = parse("subtract (float[n, m] a, float[n, m] b) => (float[n, m] c) { c = Sub (a, b) }")


def noise(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


class Foreign:
    """An array that shows nothing but DLPack."""

    def __init__(self, array):
        self.array = array

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)


class OldForeign(Foreign):
    def __dlpack__(self, stream=None):
        return self.array.__dlpack__()


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    path = tmp_path_factory.mktemp("library") / "subtract.so"
    tenon.compile(SUBTRACT, library=path)
    return path


@pytest.fixture(scope="module")
def subtract(library):
    return tenon.load(library)


@pytest.fixture(scope="module")
def doubler(tmp_path_factory):
    """Joins a vector of each type to itself."""
    graph = write_graph(
        tmp_path_factory.mktemp("types") / "types.json",
        {name: (name, [f"n_{name}"]) for name in TYPES},
        [node("concat", [name, name], f"{name}_twice", axis=0) for name in TYPES],
        [f"{name}_twice" for name in TYPES],
    )
    return tenon.compile(graph)


def test_a_model_describes_itself(subtract):
    assert subtract.name == "subtract"
    assert [(x.name, x.dtype, x.shape) for x in subtract.outputs] == [
        ("c", np.float32, (None, None))
    ]
    assert repr(subtract) == "<tenon.Model subtract(a: f32[n, m], b: f32[n, m]) -> (c: f32[n, m])>"
    assert f"tenon {tenon.__version__} " in execute(TOOL, "--version").stdout


@pytest.mark.parametrize("shape", [(2, 3), (0, 3), (300, 70)])
def test_inputs_go_by_position_or_by_name(subtract, shape):
    a, b = noise(*shape), noise(*shape, seed=1)
    for result in [subtract(a, b), subtract(a, b=b), subtract(b=b, a=a)]:
        assert_array_equal(result, a - b, strict=True)
        assert result.flags.writeable and result.flags.c_contiguous


@pytest.mark.parametrize("wrap", [lambda x: x, Foreign, OldForeign, memoryview])
def test_strided_arrays_are_read_and_written_in_place(subtract, wrap):
    a, b = noise(6, 4).T, noise(8, 12, seed=1)[::-2, ::2]
    whole = np.zeros((4, 13), np.float32)
    out = wrap(whole[:, 1::2])
    assert subtract(wrap(a), wrap(b), out=out) is out
    assert_array_equal(whole[:, 1::2], a - b)
    assert not whole[:, ::2].any()


@pytest.mark.parametrize("wrap", [lambda x: x, Foreign])
def test_no_array_is_copied_or_kept(subtract, wrap):
    a, b, out = noise(512, 512), noise(512, 512).T, noise(512, 512)
    a.flags.writeable = False
    counts = [sys.getrefcount(x) for x in [a, b, out]]
    tracemalloc.start()
    for _ in range(100):
        subtract(wrap(a), b=wrap(b), out=wrap(out))
        with pytest.raises(ValueError):
            subtract(wrap(a), b=wrap(b[1:]))
    gc.collect()
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < a.nbytes / 4
    assert [sys.getrefcount(x) for x in [a, b, out]] == counts


def test_an_input_may_be_the_output_broadcast_or_a_packed_field(subtract):
    records = np.zeros((2, 3), [("tag", "u1"), ("value", "f4")])
    records["value"] = a = noise(2, 3)
    b = np.broadcast_to(noise(3), (2, 3))
    expected = a - b
    assert_array_equal(subtract(records["value"], b), expected)
    subtract(a, b, out=[a])
    assert_array_equal(a, expected)


def test_every_element_type_goes_in_and_comes_out(doubler):
    values = {name: np.array([3, 0, 1]).astype(dtype) for name, dtype in TYPES.items()}
    foreign = {name: x if name == "bf16" else Foreign(x) for name, x in values.items()}
    for inputs in [values, foreign]:
        for result, value in zip(doubler(**inputs), values.values(), strict=True):
            assert_array_equal(result, np.concatenate([value, value]), strict=True)


def test_lists_take_the_models_width_but_keep_their_kind(doubler):
    lists = dict.fromkeys(TYPES, (3, 1)) | {"bool": [True], "i32": array.array("i", [7]), "i8": []}
    results = dict(zip(TYPES, doubler(**lists), strict=True))
    assert [results[name].tolist()[:2] for name in ["u8", "bf16", "i32", "i8"]] == [
        [3, 1],
        [3, 1],
        [7, 7],
        [],
    ]
    with pytest.raises(TypeError, match='"i64" has the dtype float64, but must be int64'):
        doubler(**lists | {"i64": [0.5]})
    with pytest.raises(OverflowError):
        doubler(**lists | {"u8": [256]})


A = noise(2, 3)
FROZEN = np.broadcast_to(A.copy(), A.shape)


@pytest.mark.parametrize(
    "inputs, named, error, message",
    [
        ([A], {}, TypeError, 'input "b" is missing; the model takes "a", "b"'),
        ([A, A, A], {}, TypeError, "3 inputs are given"),
        ([A], {"a": A}, TypeError, 'input "a" is given twice'),
        ([A], {"z": A}, TypeError, 'there is no input "z"'),
        (
            [A, A.astype("f8")],
            {},
            TypeError,
            "float64, but must be float32; convert it with astype",
        ),
        ([A, Foreign(A.astype("f8"))], {}, TypeError, '"b" is f64[2, 3], but must be f32[n, m]'),
        ([A, A.astype(">f4")], {}, TypeError, 'input "b" has the dtype >f4'),
        ([A, A.astype(ml_dtypes.float8_e4m3fn)], {}, TypeError, "has the dtype float8_e4m3fn"),
        ([A, None], {}, TypeError, 'input "b" must be an array of f32[n, m], not NoneType'),
        ([A, Foreign(A.astype(">f4"))], {}, BufferError, "byte order"),
        ([A, A[:1]], {}, ValueError, 'axis 0 is 1, but must be 2: it is dimension "n"'),
        ([A, noise(*[1] * 9)], {}, ValueError, 'input "b" has more than 8 axes'),
        ([A, A], {"out": FROZEN}, ValueError, 'output "c" is read-only'),
        ([A, A], {"out": Foreign(FROZEN)}, ValueError, 'output "c" is read-only'),
        ([A, A], {"out": [A.tolist()]}, TypeError, 'output "c" must be an array, not list'),
        ([A, A], {"out": ()}, TypeError, "an array for each of the model's 1 outputs, but has 0"),
        ([A, A], {"out": A[::-1]}, ValueError, 'output 0 "c" overlaps input 0 "a"'),
    ],
)
def test_a_bad_call_raises_and_leaves_the_model_usable(subtract, inputs, named, error, message):
    with pytest.raises(error, match=re.escape(message)):
        subtract(*inputs, **named)
    assert not subtract(A, A).any()


def test_a_scalar_called_out_and_an_index_out_of_range():
    pick = tenon.compile(
        parse("g (float[n] self, int64 out) => (float y) { y = Gather (self, out) }")
    )
    assert pick(self=[1, 2, 3], out=2) == pick([1, 2, 3], np.int64(-1)) == 3
    with pytest.raises(IndexError, match="3"):
        pick([1, 2, 3], 3)


def test_threads_share_a_model():
    graph = "g (float[n, 64] x) => (float[n, 64] y) { h = MatMul (x, w) y = MatMul (h, w) }"
    model = tenon.compile(parse(graph, w=noise(64, 64)), threads=2)
    inputs = [noise(17 * k % 200 + 1, 64, seed=k) for k in range(400)]
    expected = [model(x) for x in inputs]
    with ThreadPoolExecutor(8) as pool:
        for found, wanted in zip(pool.map(model, inputs), expected, strict=True):
            assert_array_equal(found, wanted)


def test_a_call_releases_the_gil(subtract):
    """Nothing else in the loop lets another thread run."""
    a, out, seen, start = noise(256, 256), noise(256, 256), [], threading.Event()
    other = threading.Thread(target=lambda: start.wait() and seen.append(True))
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)
    try:
        other.start()
        start.set()
        assert any(subtract(a, a, out=out) is out and seen for _ in range(100_000))
    finally:
        sys.setswitchinterval(interval)
        other.join()


def test_loading_needs_no_compiler_and_survives_a_fork_and_eager_binding(library):
    script = f"""
import os, numpy, tenon
model, x = tenon.load({str(library)!r}, threads=3), numpy.ones((1000, 1000), "f4")
assert not model(x, x).any() and "LLVM" not in open("/proc/self/maps").read()
if os.fork():
    assert os.wait()[1] == 0
assert not model(x, x).any()
del model
"""
    environment = {"PYTHONPATH": str(PACKAGES), "PATH": "", "LD_BIND_NOW": "1"}
    assert execute(sys.executable, "-c", script, env=environment, timeout=300).stderr == ""


def test_compile_passes_its_options_on(tmp_path):
    graph = """g (float[n, m] x, int64[1] axes) => (float[k] y) {
        sums = ReduceSum <keepdims = 0> (x, axes)
        y = Neg (sums)
    }"""
    path = tmp_path / "-a model.onnx"
    path.write_bytes(parse(graph))
    with pytest.raises(tenon.CompileError, match="a model.onnx: node .* --const axes="):
        tenon.compile(path)
    model = tenon.compile(path, constants={"axes": [1]}, dims={"m": 3}, outputs="sums")
    assert (str(model.inputs[0]), model.outputs[0].name) == ("x: f32[n, 3]", "sums")
    assert_allclose(model(A), A.sum(1), rtol=1e-6)
    model = tenon.compile(path, constants={"axes": [0]}, shapes={"x": (2, 3)}, flags=["-O0"])
    assert model.outputs[0].shape == (3,)
    with pytest.raises(tenon.CompileError, match="^unknown flag --fast"):
        tenon.compile(path, flags=["--fast"])


def test_any_name_in_every_path(tmp_path, monkeypatch):
    name = '-it\'s "a" 100% réseau=模型'
    monkeypatch.chdir(tmp_path)
    os.mkdir(name)
    monkeypatch.setenv("TMPDIR", name)
    monkeypatch.setattr(tempfile, "tempdir", None)
    graph = parse("g (float x, float c) => (float y) { y = Mul (x, c) }")
    (tmp_path / f"{name}.onnx").write_bytes(graph)
    options = {"constants": {"c": np.float32(3)}, "flags": ["--cpu=native", "--weights=file"]}
    assert tenon.compile(f"{name}.onnx", **options)(2) == 6
    tenon.compile(f"{name}.onnx", library=f"{name}.so", **options)
    assert tenon.load(f"{name}.so")(5) == 15
    assert not os.listdir(name)


def test_a_library_that_was_replaced_is_loaded_anew(tmp_path):
    path, models = tmp_path / "m.so", []
    for operator in ["Neg", "Abs", "Floor"]:
        graph = parse(f"g (float x) => (float y) {{ y = {operator} (x) }}")
        models.append(tenon.compile(graph, library=path, flags=["--cpu", "native"]))
    assert [model(2.5) for model in models] == [-2.5, 2.5, 2]


def test_variants_and_copies(library, subtract):
    baseline = tenon.load(library, variant="baseline", threads=1)
    assert copy.deepcopy(baseline).variant == "baseline"
    assert_array_equal(copy.copy(baseline)(A, -A), 2 * A)
    with pytest.raises(ValueError, match='no variant "fast".*baseline'):
        tenon.load(library, variant="fast")
    with pytest.raises(TypeError, match="cannot be pickled"):
        pickle.dumps(subtract)


def test_load_says_what_is_wrong_with_a_file(library, tmp_path):
    contents = library.read_bytes()
    for damaged, message in [
        (b"", "not a compiled NAME.so"),
        (SUBTRACT, "give a model to tenon.compile"),
        (contents[:30], "damaged"),
        (contents[: len(contents) // 2], "damaged"),
        (contents[:18] + b"\xf3\0" + contents[20:], "not a shared library for this machine"),
        (contents.replace(b"subtract_module", b"subtract_nodule"), "exports no NAME_module"),
    ]:
        (tmp_path / "bad.so").write_bytes(damaged)
        with pytest.raises(ValueError, match=f"bad.so: .*{message}"):
            tenon.load(tmp_path / "bad.so")
    with pytest.raises(FileNotFoundError):
        tenon.load(tmp_path / "missing.so")
    with pytest.raises(ValueError, match="has subtract; choose a model with name="):
        tenon.load(library, name="add")


def test_weights_in_a_file(tmp_path):
    graph, weights = "g (float[2, 3] x) => (float[2, 5] y) { y = MatMul (x, w) }", noise(3, 5)
    flags = ["--weights", "file", "--cpu", "native"]
    assert_allclose(tenon.compile(parse(graph, w=weights), flags=flags)(A), A @ weights, 1e-5)
    for name, factor in [("a", 1), ("b", 2)]:
        tenon.compile(
            parse(graph, w=factor * weights), flags=flags, library=tmp_path / f"{name}.so"
        )
    moved = (tmp_path / "a.weights").rename(tmp_path / "moved")
    assert_allclose(tenon.load(tmp_path / "a.so", weights=moved)(A), A @ weights, 1e-5)
    with pytest.raises(OSError, match="a.weights"):
        tenon.load(tmp_path / "a.so")
    with pytest.raises(ValueError, match="moved: "):
        tenon.load(tmp_path / "b.so", weights=moved)


def test_an_output_whose_size_depends_on_data_has_its_real_shape():
    model = tenon.compile(parse("g (float[n, m] x) => (int64[2, k] y) { y = NonZero (x) }"))
    for x in [A * (A > 0), 0 * A, A]:
        assert_array_equal(model(x), np.array(x.nonzero()), strict=True)
        assert_array_equal(model(x, out=np.zeros((6, 2), np.int64).T), x.nonzero())


def test_state_is_kept_read_written_copied_and_reset():
    graph = """g (float[n] x, float[past] seen) => (float total, float[all] more) {
        more = Concat <axis = 0> (seen, x)
        total = ReduceSum <keepdims = 0> (more)
    }"""
    model = tenon.compile(parse(graph), state={"seen": "more"}, max_dims={"past": 500})
    assert [[x.name for x in side] for side in (model.inputs, model.states)] == [["x"], ["seen"]]
    assert (model([1, 2]), model([3])) == (3, 6)
    twin, before = copy.copy(model), model.get_state()
    assert (twin([10]), model([20])) == (16, 26)
    assert before["seen"].tolist() == [1, 2, 3]
    model.set_state({"seen": before["seen"][:1]})
    assert model([4]) == 5
    with pytest.raises(RuntimeError, match="500"):
        model(np.ones(499, np.float32))
    with pytest.raises(ValueError, match='no state "more"'):
        model.set_state({"more": []})

    model.reset()
    with ThreadPoolExecutor(8) as pool:
        assert sorted(pool.map(model, [[1]] * 500)) == list(range(1, 501))


def test_a_model_runs_on_a_device():
    graph, weights = "g (float[n, 3] x) => (float[n, 5] y) { y = MatMul (x, w) }", noise(3, 5)
    model = tenon.compile(parse(graph, w=weights), device="opencl", grad="x")
    assert_allclose(model(A[::-1]), A[::-1] @ weights, atol=1e-5)
    assert_allclose(model.vjp(A)[1]()["x"], np.ones((2, 5)) @ weights.T, atol=1e-5)


def test_vjp_gives_the_gradients_of_inputs_and_parameters():
    graph = """g (float[n, 3] x) => (float[n, 5] y, int64[n, 1] best) {
        h = MatMul (x, w)
        y = Tanh (h)
        best = ArgMax <axis = 1> (h)
    }"""
    model = tenon.compile(parse(graph, w=noise(3, 5)), grad=["x", "@weights"])
    x, seed = noise(3, 4).T, noise(5, 4, seed=2).T
    for named in [{}, {"w": noise(3, 5, seed=1)}]:
        w = named.get("w", noise(3, 5))
        (y, best), pullback = model.vjp(x, **named)
        assert_allclose(y, np.tanh(x @ w), atol=1e-6)
        assert_array_equal(best[:, 0], (x @ w).argmax(1))
        for cotangents in [[seed], []]:
            inner = (1 - y * y) * (seed if cotangents else 1)
            gradients = pullback(*cotangents)
            assert list(gradients) == ["x", "w"]
            assert_allclose(gradients["x"], inner @ w.T, atol=1e-5)
            assert_allclose(gradients["w"], x.T @ inner, atol=1e-5)
    with pytest.raises(TypeError, match="2 cotangents are given, but the model takes 1"):
        pullback(seed, seed)
    with pytest.raises(ValueError, match="axis 0 is 3, but must be 4"):
        pullback(seed[1:])

    initial = model.parameters["w"]
    del model, pullback
    gc.collect()
    assert not initial.flags.writeable
    assert_array_equal(initial, noise(3, 5))


def test_a_loss_trains_a_model(subtract):
    graph = "g (float[n, 3] x) => (float[n, 2] y) { y = MatMul (x, w) }"
    model = tenon.compile(parse(graph, w=noise(3, 2)), grad="@weights", loss="mse")
    x, wanted, parameters = noise(50, 3), noise(3, 2, seed=1), dict(model.parameters)
    for _ in range(100):
        (_, loss), pullback = model.vjp(x, target=x @ wanted, **parameters)
        parameters = {name: parameters[name] - 0.5 * g for name, g in pullback().items()}
    assert loss < 1e-9
    assert_allclose(parameters["w"], wanted, atol=1e-5)
    with pytest.raises(ValueError, match="has no gradients"):
        subtract.vjp(A, A)


def test_the_stub_declares_what_the_extension_has():
    environment = {**os.environ, "PYTHONPATH": str(PACKAGES)}
    script = "import tenon._runtime as r; print(*vars(r), *vars(r.Library), *vars(r.Runner))"
    names = execute(sys.executable, "-c", script, env=environment).stdout.split()
    stub = (SOURCE / "runtime" / "python" / "tenon" / "_runtime.pyi").read_text()
    declared = re.findall(r"(?:def|class) (\w+)", stub) + re.findall(r"^([A-Z]+):", stub, re.M)
    assert {n for n in names if "__" not in n} == {n for n in declared if "__" not in n}


def test_a_pullback_keeps_the_inputs_as_they_were():
    model = tenon.compile(parse("g (float[3] x) => (float[3] y) { y = Mul (x, x) }"), grad="x")
    x = np.float32([1, 2, 3])
    _, pullback = model.vjp(x)
    x[:] = 0
    assert_array_equal(pullback(np.ones(3, np.float32))["x"], [2, 4, 6])


def test_a_list_of_wide_arrays_does_not_wrap():
    model = tenon.compile(parse("g (int32[1, 2] x) => (int32[1, 2] y) { y = Neg (x) }"))
    assert_array_equal(model([np.int64([1, 2])]), [[-1, -2]])
    with pytest.raises(OverflowError, match="does not fit"):
        model([np.int64([1, 2**32 + 2])])
