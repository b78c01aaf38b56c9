"""TFLite files as a whole: real models, signatures, buffers, gradients, and what is refused."""

import re

import numpy as np
import pytest
from gradient_support import run_gradients
from support import SHARED_MODELS, inspect, run_model, tenon
from test_tflite_operators import make
from tflite_cases import normal, sparse
from tflite_control_cases import handle, loop, subgraph
from tflite_support import (
    SAME,
    Model,
    Quantized,
    assert_matches,
    run_litert,
    sample_inputs,
    schema,
)

SHARED_FILES = sorted(SHARED_MODELS.glob("*.tflite"))


@pytest.mark.parametrize("path", SHARED_FILES, ids=lambda path: path.stem)
def test_real_model_matches_litert_at_any_batch(path, tmp_path):
    tenon("compile", path, "--cpu", "native", "-o", tmp_path / "model.so")
    for batch in (1, 7):
        inputs = sample_inputs(path, batch, seed=batch)
        actual = run_model(tmp_path / "model.so", inputs, tmp_path)
        assert_matches(actual, run_litert(path, inputs), tolerance=1e-3, steps=1)


def classifier():
    """Its filter is stored as f16, and its batch is dynamic."""
    model, random = Model(), np.random.default_rng(1)
    g = model.main
    x = g.input(normal(random, 2, 5, 5, 2), name="image", dynamic=[0])
    halves = g.constant(normal(random, 3, 3, 3, 2, scale=0.3).astype(np.float16))
    kernel = g.op("DEQUANTIZE", halves, to=np.float32)
    kernel.stored.name = "filter"
    x = g.op("CONV_2D", x, kernel, normal(random, 3), padding=SAME, strideH=2, strideW=2)
    x.stored.name = "features;bias;convolution"
    x = g.op("MEAN", g.op("TANH", x), [1, 2])
    x = g.op("FULLY_CONNECTED", x, g.constant(normal(random, 4, 3), name="dense"), None)
    g.show("SOFTMAX", x, beta=1.0).stored.name = "scores"
    return model


def find_shapes(path, *flags):
    report = inspect(path, *flags)
    return [
        {port["name"]: port["shape"] for port in report[side]} for side in ("inputs", "outputs")
    ]


def refusal(model, folder, *flags):
    return tenon("inspect", model.save(folder), *flags, status=1).stderr


def test_dynamic_dimensions_can_be_fixed(tmp_path):
    path = classifier().save(tmp_path)
    assert find_shapes(path)[1] == {"scores": ["image_dim0", 4]}
    assert find_shapes(path, "--dim", "image_dim0=3")[1] == {"scores": [3, 4]}
    flags = ["--shape", "image=6x5x5x2", "--output-tensor", "features"]
    assert find_shapes(path, *flags)[1] == {"features": [6, 3, 3, 3]}


@pytest.mark.parametrize("name", ["classifier", "counted_loop", "recurrent"])
def test_gradient_of_an_input_is_the_slope_of_litert(name, tmp_path):
    model, random = classifier() if name == "classifier" else make(name), np.random.default_rng(2)
    g = model.main
    g.stored.outputs = g.stored.outputs[1:2] if name != "classifier" else g.stored.outputs
    position = 2 if name == "recurrent" else 0
    path, x = model.save(tmp_path), g.feeds[position]
    cotangent = normal(random, *run_litert(path, g.feeds)[0].shape)
    target = g.stored.tensors[g.stored.inputs[position]].name
    _, (gradient,) = run_gradients(path, g.feeds, tmp_path, [target], cotangents=[cotangent])

    def loss(moved):
        inputs = [moved if feed is x else feed for feed in g.feeds]
        return (run_litert(path, inputs)[0].astype(float) * cotangent).sum()

    for _ in range(3):
        step = normal(random, *x.shape, scale=2e-3)
        slope = (loss(x + step) - loss(x - step)) / 2
        bound = 2e-3 * float(np.abs(gradient * step).sum())
        assert (gradient * step).sum() == pytest.approx(slope, abs=bound)


def test_weights_have_gradients_even_if_stored_as_f16(tmp_path):
    path = classifier().save(tmp_path)
    report = tenon("check", path, "--dim", "image_dim0=2", "--grad", "filter,dense").stdout
    assert "filter" in report and "dense" in report


@pytest.mark.parametrize("name", ["counted_loop", "convolutions_int8"])
def test_converts_to_the_graph_format(name, tmp_path):
    model = make(name)
    tenon("convert", model.save(tmp_path), "-o", tmp_path / "graph.tenon")
    actual = run_model(tmp_path / "graph.tenon", model.main.feeds, tmp_path, "--reference")
    assert_matches(actual, run_litert(model.save(tmp_path), model.main.feeds), 1e-5)


def test_signatures_name_the_ports_and_choose_the_subgraph(tmp_path):
    model = Model()
    for key, g, operator in [("rise", model.graph(), "EXP"), ("fall", model.main, "NEG")]:
        x = g.input(np.ones(2, np.float32))
        model.sign(key, g, {f"{key}_in": x}, {f"{key}_out": g.show(operator, x)})
    path, inputs = model.save(tmp_path), model.main.feeds
    assert find_shapes(path) == [{"fall_in": [2]}, {"fall_out": [2]}]
    (output,) = run_model(path, {"rise_in": inputs[0]}, tmp_path, "--signature", "rise")
    np.testing.assert_allclose(output, np.e, rtol=1e-6)
    assert "not one of the model's: rise, fall" in refusal(model, tmp_path, "--signature", "serve")


def move_buffers_to_the_end(model):
    moved = [buffer for buffer in model.stored.buffers if buffer.data is not None]
    contents = [buffer.data.tobytes() for buffer in moved]
    for buffer, data in zip(moved, contents, strict=True):
        buffer.data, buffer.offset, buffer.size = None, 2, len(data)
    offset = len(model.pack()) + 1  # and so misaligned
    for buffer in moved:
        buffer.offset, offset = offset, offset + buffer.size
    return model.pack() + b"\0" + b"".join(contents)


def keep_only_old_codes(model):
    for code in model.stored.operatorCodes:
        code.builtinCode = 0
    return model.pack()


def drop_names(model):
    for tensor in model.main.stored.tensors:
        tensor.name = None
    return model.pack()


@pytest.mark.parametrize("rewrite", [move_buffers_to_the_end, keep_only_old_codes, drop_names])
def test_other_ways_to_store_a_model(rewrite, tmp_path):
    model = classifier()
    expected = run_litert(model.save(tmp_path), model.main.feeds)
    (tmp_path / "other").write_bytes(rewrite(model))
    actual = run_model(tmp_path / "other", model.main.feeds, tmp_path, "--reference")
    assert_matches(actual, expected, 1e-5)


def test_custom_operators_are_listed_at_once_and_can_be_cut_off(tmp_path):
    model = Model()
    g = model.main
    x = g.op("NEG", g.input(np.ones(2, np.float32)))
    branch = subgraph(g, [x], lambda s, x: [s.op("FlexErf", x)])
    y = g.op("IF", True, x, to=x.type, thenSubgraphIndex=branch, elseSubgraphIndex=branch)
    g.show("Resampler", g.op("Warp", g.op("Warp", y)))
    (line,) = refusal(model, tmp_path).splitlines()
    assert re.findall(r"(\w+) \(at ", line) == ["Warp", "Resampler", "FlexErf"]
    assert "--output-tensor" in line
    assert find_shapes(model.save(tmp_path), "--output-tensor", x.stored.name)[1] == {
        x.stored.name: [2]
    }


def test_an_input_may_decide_a_shape(tmp_path):
    model = Model()
    g = model.main
    g.show("RESHAPE", g.input(np.ones(6, np.float32)), g.input(np.int32([2, 3]), name="size"))
    tenon("compile", model.save(tmp_path), "-o", tmp_path / "model.o")
    assert run_model(model.save(tmp_path), g.feeds, tmp_path)[0].shape == (2, 3)


def tensor(model, name):
    return next(each for each in model.main.stored.tensors if each.name == name)


def operator(model, index):
    return model.main.stored.operators[index]


# An object of the classifier, one of its fields, a bad value, and what the message says.
DAMAGE = [
    (lambda m: m.stored, "version", 2, "schema version 2"),
    (lambda m: m.stored, "subgraphs", [], "it has no subgraph"),
    (lambda m: m.main.stored, "outputs", [99], "an output of subgraph 0 refers to tensor 99"),
    (lambda m: operator(m, 1), "inputs", [0, -2], "operator 1 of subgraph 0 refers to tensor -2"),
    (lambda m: operator(m, 1), "opcodeIndex", 40, "refers to operator code 40"),
    (lambda m: operator(m, 1), "inputs", [0], '"features" (CONV_2D): input 1 is missing'),
    (lambda m: operator(m, 1), "inputs", [0] * 4, "it has 4 inputs but takes at most 3"),
    (lambda m: operator(m, 1), "inputs", [4, 2], "nothing computes the tensor"),
    (lambda m: operator(m, 1).builtinOptions, "strideW", 0, "strides [2, 0] must be 2 positive"),
    (lambda m: m.stored.operatorCodes[1], "builtinCode", 999, "builtin 999"),
    (lambda m: m.stored.buffers[1], "offset", 1 << 40, "but the file ends at"),
    (lambda m: tensor(m, "dense"), "buffer", 77, "refers to buffer 77"),
    (lambda m: tensor(m, "dense"), "shape", [4, 4], "take 64 bytes, but its buffer has 48"),
    (lambda m: tensor(m, "dense"), "shape", [-4, -3], "has a negative extent"),
    (lambda m: tensor(m, "dense"), "shape", [2**31 - 1] * 4, "is too large to address"),
    (lambda m: tensor(m, "dense"), "shape", [1] * 17, "its rank is 17; the limit is 16"),
    (lambda m: tensor(m, "dense"), "shape", [3, 4], "(FULLY_CONNECTED): cannot reshape"),
    (lambda m: tensor(m, "dense"), "type", schema.TensorType.STRING, "type, STRING, is not"),
    (lambda m: tensor(m, "dense"), "externalBuffer", 1, "its data is in another file"),
    (lambda m: tensor(m, "scores"), "type", schema.TensorType.INT32, "declares it as i32"),
]


@pytest.mark.parametrize("find, field, value, message", DAMAGE, ids=[row[3] for row in DAMAGE])
def test_damage_is_named(find, field, value, message, tmp_path):
    model = classifier()
    setattr(find(model), field, value)
    assert message in refusal(model, tmp_path, "--dim", "image_dim0=2")


def test_truncated_file(tmp_path):
    contents = classifier().pack()
    for length in (8, 40, len(contents) // 2, len(contents) - 8):
        (tmp_path / "cut.tflite").write_bytes(contents[:length])
        assert "truncated or damaged" in tenon("inspect", tmp_path / "cut.tflite", status=1).stderr


def test_subgraphs_that_call_each_other(tmp_path):
    model = Model()
    g = model.main
    flag = g.input(np.array(True))

    def body(s, flag):
        return [s.op("IF", flag, flag, thenSubgraphIndex=0, elseSubgraphIndex=0)]

    g.output(*loop(g, [flag], lambda s, flag: flag, body))
    (line,) = refusal(model, tmp_path).splitlines()
    assert "(IF): subgraph 0 calls itself" in line
    model.stored.subgraphs[2].operators[0].builtinOptions.elseSubgraphIndex = 3
    assert "refers to subgraph 3" in refusal(model, tmp_path)


def test_sparse_index_out_of_range(tmp_path):
    model = Model()
    matrix = sparse(model.main, np.eye(3, dtype=np.float32), 1)
    model.main.show("DENSIFY", matrix)
    matrix.stored.sparsity.dimMetadata[1].arrayIndices.values[1] = 3
    assert "sparse axis 1 are out of order or of range" in refusal(model, tmp_path)


@pytest.mark.parametrize(
    "scales, message", [([0.1, 0.2], "3 channels on axis 0 but 2 scales"), (np.nan, "out of range")]
)
def test_bad_scales(scales, message, tmp_path):
    model = Model()
    g = model.main
    g.show("DEQUANTIZE", g.input(np.ones(3), Quantized(np.int8, scales)), to=np.float32)
    assert message in refusal(model, tmp_path)


def test_a_fault_before_a_product_with_a_vector(tmp_path):
    model = Model()
    g = model.main
    x = g.input(np.ones(3), Quantized(np.int16, [0.1, 0.2]))
    g.show("BATCH_MATMUL", x, x)
    assert "3 channels on axis 0 but 2 scales" in refusal(model, tmp_path)


def test_signatures_that_share_a_variable_are_refused(tmp_path):
    model = Model()
    reader, writer = model.main, model.graph()
    x, value = reader.input(np.ones(2, np.float32)), writer.input(np.ones(2, np.float32))
    stored = reader.op("READ_VARIABLE", handle(reader, "total"), to=np.float32)
    model.sign("get", reader, {"x": x}, {"y": reader.show("ADD", x, stored)})
    writer.multiple("ASSIGN_VARIABLE", [handle(writer, "total"), value], [])
    model.sign("set", writer, {"x": value}, {"y": writer.show("NEG", value)})
    assert 'the signature "set" assigns the variable' in refusal(model, tmp_path)
