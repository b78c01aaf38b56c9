"""Gradients through the states of a chain of calls, against PyTorch on the unrolled chain."""

import ctypes

import numpy as np
import pytest
import torch
from gradient_support import assert_gradients
from loaded_model import Options
from loaded_tape import NEEDS_GRADIENT, Tape, TapeError, link_for_training
from onnx_support import add_weights, assert_same, parse, save
from python_support import tenon as package
from support import build_program, execute, inspect, tenon

RANDOM = np.random.default_rng(3)


def normal(*shape):
    return RANDOM.standard_normal(shape, np.float32)


# The cell reaches the output only by way of the next call's `h`, and `total` never does.
CELL = """(float[b, 32] h, float[b, 6] x, float[b, 32] c, float[32] total)
  => (float[] y, float[] h_next, float[] c_next, float[] total_next) <int64[1] rows = {0}> {
    fed = Gemm<transB = 1>(x, u)
    mixed = Gemm<transB = 1>(h, w, fed)
    y = Tanh(mixed)
    c_next = Sin(y)
    h_next = Add(y, c)
    sum = ReduceSum<keepdims = 0>(y, rows)
    total_next = Add(total, sum)
}"""
WEIGHTS = {"u": normal(32, 6) / 3, "w": normal(32, 32) / 6}
STATES = [f"--state={name}={name}_next" for name in ("h", "c", "total")]


class Cell:
    def __init__(self, rows):
        self.weights = {k: torch.tensor(x, requires_grad=True) for k, x in WEIGHTS.items()}
        self.h = self.c = torch.zeros(rows, 32)

    def __call__(self, x):
        y = torch.tanh(torch.as_tensor(x) @ self.weights["u"].T + self.h @ self.weights["w"].T)
        self.h, self.c = y + self.c, y.sin()
        return y

    def check(self, gradients):
        expected = {name: weight.grad.numpy() for name, weight in self.weights.items()}
        assert_gradients([gradients[name] for name in expected], expected, 1e-4)

    def step(self, rate):
        self.h, self.c = self.h.detach(), self.c.detach()
        with torch.no_grad():
            for weight in self.weights.values():
                weight -= rate * weight.grad
                weight.grad = None


@pytest.fixture(scope="module")
def cell(tmp_path_factory):
    return save(add_weights(parse(CELL), WEIGHTS), tmp_path_factory.mktemp("cell"))


@pytest.fixture(scope="module")
def library(cell):
    return link_for_training(cell, cell.parent, *STATES, "--grad=@weights,x", "--verify-each")


def test_a_reset_cuts_the_history_and_keeps_the_value(library):
    tape = Tape(library)
    for rows in 3, 1, 7:
        twin = Cell(rows)
        for name, value in WEIGHTS.items():
            tape.assign(name, value)
        for calls in 5, 1, 4:
            inputs = [normal(rows, 6) for _ in range(calls)]
            first = tape.create(inputs[0], NEEDS_GRADIENT)
            last = [tape.call(x)[0] for x in [first, *inputs[1:]]][-1]
            start = torch.tensor(inputs[0], requires_grad=True)
            expected = [twin(x) for x in [start, *inputs[1:]]][-1]
            assert_same([tape.read(last)], [expected.detach().numpy()], 1e-5)
            tape.backward(last)
            expected.sum().backward()
            twin.check(tape.gradients())
            assert_same([tape.read(first, "gradient")], [start.grad.numpy()], 1e-4)
            tape.step(0.01)
            twin.step(0.01)
        with pytest.raises(TapeError, match='"h".* is dimension "b"'):
            tape.call(normal(rows + 1, 6))
        tape.do("model_reset_states", tape.model)


def test_a_state_can_be_read_and_set_with_its_history(library):
    tape, twin = Tape(library), Cell(2)
    start, x = normal(2, 32), normal(2, 6)
    given = tape.create(start, NEEDS_GRADIENT)
    tape.set_state("h", given)
    twin.h = leaf = torch.tensor(start, requires_grad=True)
    total = sum(tape.read(tape.call(x)[0]).sum(0) for _ in range(3))
    for _ in range(3):
        twin(x)
    assert_same([tape.read(tape.get_state("total"))], [total], 1e-6)
    with pytest.raises(TapeError, match="has no gradient"):
        tape.backward(tape.get_state("total"))
    tape.backward(tape.get_state("c"))
    twin.c.sum().backward()
    twin.check(tape.gradients())
    assert_same([tape.read(given, "gradient")], [leaf.grad.numpy()], 1e-4)

    tape.reset()
    assert_same([tape.read(tape.get_state("h"))], [twin.h.detach().numpy()], 1e-5)
    with pytest.raises(TapeError, match=r"is f32\[2, 6\], but must be f32\[b, 32\]"):
        tape.set_state("h", tape.create(x))
    with pytest.raises(TapeError, match='has no state "x"'):
        tape.get_state("x")


def test_a_loss_for_each_call_and_calls_without_one(cell, tmp_path):
    tape = Tape(link_for_training(cell, tmp_path, *STATES, "--grad=@weights", "--loss=mse"))
    twin, losses, expected = Cell(4), [], 0
    for has_target in False, True, False, True:
        x, target = normal(4, 6), normal(4, 32)
        y = twin(x)
        if has_target:
            losses.append(tape.call(x, target, outputs=2)[1])
            expected += (y - torch.tensor(target)).square().mean()
        else:
            tape.call(x)
    tape.backward(*losses)
    expected.backward()
    twin.check(tape.gradients())


def test_only_the_states_that_matter_have_gradients(cell):
    def list_gradients(targets):
        return [
            port["name"]
            for port in inspect(cell, *STATES, "--grad", targets)["backward"]["outputs"]
        ]

    assert list_gradients("w") == ["grad_w", "grad_h", "grad_c"]
    assert list_gradients("total,u") == ["grad_total", "grad_u", "grad_h", "grad_c"]
    assert list_gradients("total") == ["grad_total"]
    tenon("check", cell, *STATES, "--grad", "u", "--loss=mse")


def test_python_chains_pullbacks(cell):
    states = {name: f"{name}_next" for name in ("h", "c", "total")}
    model, twin = package.compile(cell, state=states, grad="@weights", threads=1), Cell(3)
    inputs = [normal(3, 6) for _ in range(4)]
    pullbacks = [model.vjp(x)[1] for x in inputs]
    sum(twin(x).sum() for x in inputs).backward()
    sums, carried = dict.fromkeys(WEIGHTS, 0), {}
    for pullback in reversed(pullbacks):
        found = pullback(**carried)
        carried = {name: found[name] for name in "hc"}
        sums = {name: sums[name] + found[name] for name in sums}
    twin.check(sums)
    assert_same([model(inputs[0])], [twin(inputs[0]).detach().numpy()], 1e-5)
    with pytest.raises(TypeError, match='no gradient passes through a state "total"'):
        pullbacks[0](total=normal(32))


def test_memory_for_packed_parameters_is_taken_only_when_calls_repeat(library):
    sizes, libc = [], ctypes.CDLL(None)
    libc.aligned_alloc.restype = ctypes.c_void_p

    @ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_size_t)
    def allocate(_, pointer, size):
        if pointer:
            return libc.free(ctypes.c_void_p(pointer)) and None
        sizes.append(size)
        return libc.aligned_alloc(64, ctypes.c_size_t(-(-size // 64) * 64))

    options = Options(ctypes.sizeof(Options), (None, ctypes.cast(allocate, ctypes.c_void_p)))
    tape = Tape(library, ctypes.byref(options))

    def take_step(calls):
        sizes.clear()
        for _ in range(calls):
            tape.backward(*tape.call(normal(4, 6)))
            tape.reset()
        tape.step(0.01)
        return list(sizes)

    transposes = sum(weight.nbytes for weight in WEIGHTS.values())
    assert transposes not in take_step(1)
    assert take_step(1) == take_step(1) == []
    assert transposes in take_step(3)
    assert take_step(3) == take_step(1) == []


ATTENTION = """(float[b, new, 8] x, float[b, past, 8] past_key, float[b, past, 8] past_value)
  => (float[] y, float[] present_key, float[] present_value) {
    key = MatMul(x, keys)
    value = MatMul(x, values)
    present_key = Concat<axis = 1>(past_key, key)
    present_value = Concat<axis = 1>(past_value, value)
    columns = Transpose<perm = [0, 2, 1]>(present_key)
    scores = MatMul(x, columns)
    odds = Softmax(scores)
    y = MatMul(odds, present_value)
}"""
CACHE = ["--state", "past_*=present_*", "--max-dim", "past=12", "--grad", "@weights"]


def test_gradients_pass_through_a_cache_that_grows(tmp_path):
    weights = {"keys": normal(8, 8) / 3, "values": normal(8, 8)}
    model = save(add_weights(parse(ATTENTION), weights), tmp_path)
    tape = Tape(link_for_training(model, tmp_path, *CACHE, "--verify-each"))
    keys = values = torch.zeros(2, 0, 8)
    for lengths in [3, 1, 2], [1, 4]:
        leaves = {name: torch.tensor(x, requires_grad=True) for name, x in tape.values().items()}
        keys, values = keys.detach(), values.detach()
        for x in (torch.tensor(normal(2, length, 8)) for length in lengths):
            keys = torch.cat([keys, x @ leaves["keys"]], 1)
            values = torch.cat([values, x @ leaves["values"]], 1)
            y, expected = tape.call(x.numpy())[0], (x @ keys.mT).softmax(-1) @ values
            assert_same([tape.read(y)], [expected.detach().numpy()], 1e-5)
        tape.backward(y)
        expected.sum().backward()
        gradients = {name: leaf.grad.numpy() for name, leaf in leaves.items()}
        assert_gradients(list(tape.gradients().values()), gradients, 1e-4)
        tape.step(0.01)
    with pytest.raises(TapeError, match="the state is full: past would grow from 11 to 13"):
        tape.call(normal(2, 2, 8))
    assert tape.read(tape.get_state("past_key")).shape == (2, 11, 8)
    tenon("check", model, *CACHE)

    source = """
        #include "model.h"
        int main(void) {
          tenon_context *context;
          int64_t dims[] = {2, 3, 9}, size;
          return tenon_context_create(&model_module, NULL, &context) ||
                 tenon_context_reserve(context, dims, TENON_RESERVE_DENSE) ||
                 tenon_context_measure_saved(context, dims, &size) ||
                 size != model_saved_size(2, 3, 9) || size <= model_saved_size(2, 3, 0);
        }"""
    execute(build_program(source, [tmp_path / "model.o"], tmp_path, flags=["-lm"]))


WINDOW = """(float[n] x, float[held] past) => (float[] y, float[] present)
  <float zero = {0}, int64[1] start = {-5}, int64[1] end = {9999}> {
    scaled = Mul(x, gain)
    isLoud = Greater(x, zero)
    loud = Compress(scaled, isLoud)
    all = Concat<axis = 0>(past, loud)
    present = Slice(all, start, end)
    y = ReduceSumSquare(present)
}"""


def test_a_state_whose_size_depends_on_data(tmp_path):
    model = save(add_weights(parse(WINDOW), {"gain": np.float32([1.5])}), tmp_path)
    flags = ["--state=past=present", "--max-dim=held=5", "--grad=gain", "--verify-each"]
    tape = Tape(link_for_training(model, tmp_path, *flags))
    gain, past = torch.tensor([1.5], requires_grad=True), torch.zeros(0)
    results, expected = [], 0
    for x in np.float32([1, -2, 3]), np.float32([-1]), np.float32([2, 4, -1, 5, 6]):
        results += tape.call(x)
        past = torch.cat([past, (torch.tensor(x) * gain)[x > 0]])[-5:]
        expected += past.square().sum()
        assert_same([tape.read(tape.get_state("past"))], [past.detach().numpy()])
    tape.backward(*results)
    expected.backward()
    assert_same([tape.gradients()["gain"]], [gain.grad.numpy()], 1e-6)


def test_a_module_without_gradients_keeps_its_states_in_its_context(cell, tmp_path):
    tape, x = Tape(link_for_training(cell, tmp_path, *STATES)), normal(2, 6)
    for _ in range(2):
        twin = Cell(2)
        for _ in range(3):
            assert_same([tape.read(tape.call(x)[0])], [twin(x).detach().numpy()], 1e-5)
            tape.reset()
        tape.do("model_reset_states", tape.model)
