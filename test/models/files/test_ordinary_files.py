"""Models as other programs save them, and paths as people choose them, give the usual results."""

import json
import os
import shutil

import numpy as np
import onnx
import pytest
from onnx_support import assert_same, parse, run, save
from support import SOURCE, TOOL, build_program, execute, run_model, tenon
from tflite_support import Model

HELLO = SOURCE / "docs" / "examples" / "hello" / "model.json"
POINTS, POLAR = np.float32([[2, 0], [0, 4]]), np.float32([[3, 0], [6, np.pi / 2]])
X = np.float32([[1, 2], [3, 4], [5, 6]])


def affine():
    """y = -(x * w) + x"""
    model = parse("(float[n, 2] x) => (y) { a = Mul(x, w) b = Neg(a) y = Add(b, x) }")
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.float32([3, 5]), "w"))
    return model


def reversed_keys(text):
    return json.dumps(json.loads(text, object_pairs_hook=lambda pairs: dict(reversed(pairs))))


TEXTS = {
    "byte-order mark": lambda text: text.encode("utf-8-sig"),
    "CRLF": lambda text: text.replace("\n", "\r\n").encode(),
    "PowerShell": lambda text: ("\ufeff" + text.replace("\n", "\r\n")).encode("utf-16-le"),
    "big-endian UTF-16": lambda text: ("\ufeff" + text).encode("utf-16-be"),
    "other key order, escaped letters": lambda text: reversed_keys(text).encode(),
}


@pytest.mark.parametrize("encode", TEXTS.values(), ids=TEXTS)
def test_a_json_graph(tmp_path, encode):
    (tmp_path / "graph").write_bytes(encode(HELLO.read_text().replace("position", "Größe 𝑥")))
    inputs = {"velocity": POINTS, "Größe 𝑥": POINTS}
    assert_same(run_model(tmp_path / "graph", inputs, tmp_path, "--reference"), [POLAR], 1e-7)


def test_a_fault_in_utf16_has_its_line(tmp_path):
    (tmp_path / "graph").write_bytes(TEXTS["PowerShell"](HELLO.read_text().replace("mul", "mull")))
    assert "graph: line 11: " in tenon("check", tmp_path / "graph", status=1).stderr


def test_onnx_with_unsorted_nodes_and_a_weight_among_its_inputs(tmp_path):
    model = affine()
    model.graph.node.reverse()
    model.graph.input.insert(0, onnx.helper.make_tensor_value_info("w", 1, [2]))
    assert_same(run(model, [X], tmp_path), [X * np.float32([-2, -4])])
    np.save(tmp_path / "w.npy", np.float32([1, 0]))
    flags = [f"--const=w={tmp_path / 'w.npy'}", "--reference"]
    assert_same(run_model(save(model, tmp_path), [X], tmp_path, *flags), [X * np.float32([0, 1])])


@pytest.mark.parametrize("extent", [None, -1, "", "?", "-1", "None"], ids=repr)
def test_unnamed_dimensions_are_dynamic_and_independent(tmp_path, extent):
    model = parse("() => () { y = Concat<axis = 0>(a, b) }")
    for ports, names in (model.graph.input, "ab"), (model.graph.output, "y"):
        ports.extend(onnx.helper.make_tensor_value_info(name, 1, [extent, 2]) for name in names)
    assert_same(run(model, [X, X[:1]], tmp_path, "--reference"), [np.concatenate([X, X[:1]])])


@pytest.fixture(scope="module")
def forms(tmp_path_factory):
    """For each format, a file's contents, its inputs and its outputs."""
    folder = tmp_path_factory.mktemp("forms")
    tenon("convert", HELLO, "-o", folder / "hello.tenon")
    negation = Model()
    negation.main.show("NEG", negation.main.input(X))
    return {
        "onnx": (affine().SerializeToString(), [X], [X * np.float32([-2, -4])]),
        "tflite": (negation.save(folder).read_bytes(), [X], [-X]),
        "tenon": ((folder / "hello.tenon").read_bytes(), [POINTS] * 2, [POLAR]),
        "json": (HELLO.read_bytes(), [POINTS] * 2, [POLAR]),
    }


@pytest.mark.parametrize("form", ["onnx", "tflite", "tenon", "json"])
def test_the_contents_decide_the_format(tmp_path, forms, form):
    contents, inputs, outputs = forms[form]
    for name in "model", f"MODEL.{form.upper()}", "model.json" if form == "onnx" else "model.onnx":
        (tmp_path / name).write_bytes(contents)
        assert_same(run_model(tmp_path / name, inputs, tmp_path, "--reference"), outputs, 1e-7)


def test_a_model_and_a_tensor_may_come_through_pipes(tmp_path):
    save(affine(), tmp_path)
    np.save(tmp_path / "x.npy", X)
    command = '"$0" run <(cat model.onnx) --input <(cat x.npy) --output-dir . --reference'
    execute("bash", "-c", command, TOOL, cwd=tmp_path)
    assert_same([np.load(tmp_path / "output_0.npy")], [X * np.float32([-2, -4])])


MAIN = r"""
#include "model.h"
#include <stdio.h>
int main(void) {
  float x[2] = {1, 2}, y[2];
  tenon_context *context;
  if (tenon_context_create(&PREFIX_module, NULL, &context) || PREFIX_run(context, 1, x, y))
    return 1;
  printf("%g %g", y[0], y[1]);
  return 0;
}
"""


@pytest.mark.parametrize(
    "name, prefix",
    [
        ("my net (1)", "my_net_1"),
        ('it\'s "a" 100% $net #1', "it_s_a_100_net_1"),
        ("-net", "net"),
        ("@x=y", "x_y"),
        ("réseau 模型", "r_seau"),
        ("模型", "model"),
        (os.fsdecode(b"caf\xe9"), "caf"),
    ],
    ids=lambda text: ascii(text),
)
def test_any_name_in_every_path(tmp_path, name, prefix):
    folder, stem = tmp_path / name, f"{name}/{name}"
    folder.mkdir()
    location = f"{name.encode(errors='replace').decode()}.data"  # ONNX's strings are UTF-8
    model = affine()
    (folder / location).write_bytes(model.graph.initializer[0].raw_data)
    onnx.external_data_helper.set_external_data(model.graph.initializer[0], location)
    model.graph.initializer[0].ClearField("raw_data")
    (folder / f"{name}.onnx").write_bytes(model.SerializeToString())
    np.save(folder / f"{name}.npy", X)

    def call(*arguments, model=f"{stem}.onnx"):
        tenon(*arguments, "--", model, cwd=tmp_path, env={**os.environ, "TMPDIR": name})

    call("compile", "--cpu=native", "-o", f"{stem}.so", "--weights=file")
    for source in f"{stem}.onnx", f"{stem}.so":
        call("run", "--input", f"{stem}.npy", "--output-dir", stem, model=source)
        assert_same([np.load(tmp_path / stem / "output_0.npy")], [X * np.float32([-2, -4])])
        shutil.rmtree(tmp_path / stem)

    call("compile", "--cpu=native", "-o", f"{stem}.a")
    for ending in "a", "h":
        (folder / f"{name}.{ending}").rename(tmp_path / f"model.{ending}")
    program = build_program(MAIN.replace("PREFIX", prefix), [tmp_path / "model.a"], tmp_path)
    assert execute(program).stdout == "-2 -8"


@pytest.mark.parametrize("name", ["my net (1)", "it's 100% $net #1", "-réseau 模型", "a:b"])
def test_make_reads_the_depfile(tmp_path, name):
    model = shutil.copy(HELLO, tmp_path / f"{name}.json")
    tenon("compile", model, "--emit=import", "-o", "net.mlir", "--depfile=net.d", cwd=tmp_path)
    (tmp_path / "Makefile").write_text("include net.d\nnet.mlir:\n\ttrue\n")
    execute("make", "--question", cwd=tmp_path)
    os.utime(tmp_path / "net.mlir", (0, 0))
    execute("make", "--question", cwd=tmp_path, status=1)
