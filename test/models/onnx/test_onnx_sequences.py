"""Sequences and optionals as a model's inputs and outputs, against ONNX Runtime."""

import numpy as np
import pytest
from onnx import numpy_helper
from onnx_support import assert_same, parse, run_onnxruntime, save
from support import inspect, run_model, tenon

LISTS = """(seq(float[N, 2]) xs, optional(float[2]) bias)
           => (seq(float[M, 2]) ys, float[K, 2] all) {
  has = OptionalHasElement(bias)
  shift = If(has) <then_branch = a () => (float[2] t) { t = OptionalGetElement(bias) },
                   else_branch = b () => (float[2] e) { e = Constant<value = float[2] {1, 1}>() }>
  ys = SequenceMap(xs, shift)
    <body = each (float[?, 2] x, float[2] s) => (float[?, 2] y) { y = Add(x, s) }>
  all = ConcatFromSequence<axis = 0>(ys)
}"""
BIAS = np.float32([10, 20])


def make_list(*rows):
    return [np.random.default_rng(count).standard_normal((count, 2), np.float32) for count in rows]


def expect(xs, bias):
    ys, joined = run_onnxruntime(parse(LISTS), {"xs": xs, "bias": bias})
    return [*ys, joined]


@pytest.mark.parametrize("bias", [BIAS, None])
def test_a_flag_fixes_the_length_but_not_the_shapes(bias, tmp_path):
    flags = ["--length", "xs=3", *["--length", "bias=none"] * (bias is None)]
    path = save(parse(LISTS), tmp_path)
    described = inspect(path, *flags)
    assert [port["name"] for port in described["inputs"]][:3] == ["xs.0", "xs.1", "xs.2"]
    assert [port["name"] for port in described["outputs"]] == ["ys.0", "ys.1", "ys.2", "all"]
    tenon("compile", path, *flags, "--cpu", "native", "-o", tmp_path / "model.so")
    for xs in (make_list(1, 4, 2), make_list(9, 0, 3)):
        inputs = xs if bias is None else [*xs, bias]
        assert_same(run_model(tmp_path / "model.so", inputs, tmp_path), expect(xs, bias))


@pytest.mark.parametrize("given", ["tensor", "optional", "empty", "nothing"])
def test_files_fix_the_lengths(given, tmp_path):
    xs, bias = make_list(3, 1), BIAS if given in ("tensor", "optional") else None
    (tmp_path / "xs.pb").write_bytes(numpy_helper.from_list(xs).SerializeToString())
    message = (numpy_helper.from_array if given == "tensor" else numpy_helper.from_optional)(bias)
    (tmp_path / "bias.pb").write_bytes(message.SerializeToString())
    flags = [
        "--input",
        tmp_path / "xs.pb",
        *["--input", tmp_path / "bias.pb"] * (given != "nothing"),
    ]
    assert_same(run_model(save(parse(LISTS), tmp_path), [], tmp_path, *flags), expect(xs, bias))


def test_one_tensor_of_a_sequence_may_be_the_output(tmp_path):
    xs, flags = make_list(3, 1), ["--length", "xs=2", "--output-tensor", "ys.1"]
    actual = run_model(save(parse(LISTS), tmp_path), [*xs, BIAS], tmp_path, *flags)
    assert_same(actual, expect(xs, BIAS)[1:2])


def test_branches_that_give_sequences_of_one_length_stay_in_the_code(tmp_path):
    model = parse(
        """(float[N] x, bool c) => (seq(float[?]) ys) {
          minus = Neg(x)
          ys = If(c) <then_branch = a () => (seq(float[?]) t) { t = SequenceConstruct(x, minus) },
                      else_branch = b () => (seq(float[?]) e) { e = SequenceConstruct(minus, x) }>
        }"""
    )
    tenon("compile", save(model, tmp_path), "--cpu", "native", "-o", tmp_path / "model.so")
    for condition in (False, True):
        inputs = {"x": np.float32([1, 2, 3]), "c": np.array(condition)}
        actual = run_model(tmp_path / "model.so", inputs, tmp_path)
        assert_same(actual, run_onnxruntime(model, inputs)[0])


@pytest.mark.parametrize(
    "flags, message",
    [
        ([], 'input "xs": it is a sequence; give the number of its tensors with --length xs=N'),
        (["xs=none"], "it is not optional"),
        (["xs=1", "bias=2"], 'input "bias": it is given 2 tensors; the limit is 1'),
        (["xs=1000000"], "the limit is 4096"),
        (["xs=1", "ys=1"], '--length names "ys", which is not one of the model\'s sequences'),
    ],
)
def test_wrong_lengths_are_refused(flags, message, tmp_path):
    flags = [f"--length={flag}" for flag in flags]
    assert message in tenon("inspect", save(parse(LISTS), tmp_path), *flags, status=1).stderr


def test_files_of_the_wrong_kind_are_refused(tmp_path):
    def refusal(text, *inputs):
        flags = [f"--input={tmp_path / name}" for name in inputs]
        path = save(parse(text), tmp_path)
        return tenon("run", path, *flags, "--output-dir", tmp_path, status=1).stderr

    np.save(tmp_path / "x.npy", BIAS)
    message = numpy_helper.from_list(make_list(1, 2))
    (tmp_path / "xs.pb").write_bytes(message.SerializeToString())
    message.tensor_values[1].raw_data = b"1"
    (tmp_path / "cut.pb").write_bytes(message.SerializeToString())
    assert 'this is a tensor, but input "xs" is a sequence' in refusal(LISTS, "x.npy")
    assert "with --length xs=N" in refusal(LISTS)
    assert "tensor 1 of the sequence: f32[2, 2] needs 16 bytes" in refusal(LISTS, "cut.pb")
    assert 'but input "x" is a tensor' in refusal("(float[2] x) => (y) { y = Neg(x) }", "xs.pb")


def test_an_output_of_dynamic_length_is_refused_until_that_is_fixed(tmp_path):
    path = save(
        parse("(float[N, 2] x) => (seq(float[1, 2]) ys) { ys = SplitToSequence(x) }"), tmp_path
    )
    assert "is a sequence whose length is dynamic" in tenon("inspect", path, status=1).stderr
    assert len(inspect(path, "--dim", "N=3")["outputs"]) == 3
