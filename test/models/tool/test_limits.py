"""Small files that describe enormous work, and the limits of docs/limits.md that stop them."""

import os
import resource
import struct

import flatbuffers
import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper
from onnx_support import assert_same, parse, save
from support import node, run_model, tenon, write_graph
from tflite_cases import sparse
from tflite_control_cases import composite, subgraph
from tflite_support import Model

MEBIBYTE = 2**20


def capped(*arguments, status, mebibytes=1536):
    """Runs the tool with little memory. A quarter of it goes to mapping LLVM's libraries."""

    def cap():
        resource.setrlimit(resource.RLIMIT_AS, (mebibytes * MEBIBYTE,) * 2)

    return tenon(*arguments, status=status, preexec_fn=cap)


def refusal(path):
    lines = capped("compile", path, "--emit", "simplify", status=1).stderr.splitlines()
    assert str(path) in lines[0] and len(lines) <= 2, "one fault does not cause a flood of others"
    return lines[0]


def doubling_calls(depth, leaf, name=""):
    """A model that runs the nodes `leaf`, from x to y, 2^depth times."""
    functions = "".join(
        f'<domain: "local"> f{level} (x) => (y) '
        f'{{ ["{name}a"] t = local.f{level + 1}(x) ["{name}b"] y = local.f{level + 1}(t) }}'
        for level in range(depth)
    )
    return parse(
        f"""(float x) => (float y) {{ y = local.f0(x) }} {functions}
        <domain: "local"> f{depth} (x) => (y) {{ {leaf} }}"""
    )


def test_onnx_functions_that_multiply(tmp_path):
    model = doubling_calls(60, "y = Identity(x)")
    model.functions[-1].node.extend(helper.make_node("Neg", ["x"], []) for _ in range(100))
    assert "more than 1000000 nodes" in refusal(save(model, tmp_path))


def test_tflite_subgraphs_that_multiply(tmp_path):
    model = Model()
    x = model.main.input(np.float32([1]))
    callee = subgraph(model.main, [x], lambda s, x: [[s.op("NEG", x) for _ in range(100)] and x])
    for _ in range(60):
        callee = subgraph(
            model.main, [x], lambda s, x, to=callee: [composite(s, composite(s, x, to), to)]
        )
    model.main.output(composite(model.main, x, callee))
    assert "more than 1000000 nodes" in refusal(model.save(tmp_path))


def test_long_sequence_that_calls_copy(tmp_path):
    model = doubling_calls(16, "y = Identity(x)")
    model.graph.node[0].input[0] = "list"
    model.graph.node.append(helper.make_node("SequenceConstruct", ["x"] * 65536, ["list"]))
    assert "a graph of more than 512 MiB" in refusal(save(model, tmp_path))


def test_long_names_that_calls_repeat(tmp_path):
    model = doubling_calls(18, "y = Neg(x)", name="n" * 10_000)
    assert "a graph of more than 512 MiB" in refusal(save(model, tmp_path))


def nested_onnx(depth, folder):
    """Built in place, since Python's protocol buffers will not copy or parse this depth."""
    model = parse("(bool c, float x) => (float y) {}")
    graph = model.graph
    for level in range(depth):
        branch = graph.node.add(op_type="If", input=["c"], output=[graph.output[0].name])
        branch.attribute.add(name="else_branch").g.output.add(name="x")
        graph = branch.attribute.add(name="then_branch").g
        graph.output.add(name=f"y{level}")
    graph.node.add(op_type="Neg", input=["x"], output=[graph.output[0].name])
    return save(model, folder)


def nested_tflite(depth, folder):
    model = Model()
    g = model.main
    inputs = [g.input(np.array(True)), g.input(np.float32(1))]
    first = subgraph(g, inputs, lambda s, c, x: [s.op("NEG", x)])
    second = subgraph(g, inputs, lambda s, c, x: [x])

    def branch(s, c, x):
        options = {"thenSubgraphIndex": first, "elseSubgraphIndex": second}
        return [s.op("IF", c, c, x, to=np.float32, **options)]

    for _ in range(depth - 1):
        first = subgraph(g, inputs, branch)
    g.output(*branch(g, *inputs))
    return model.save(folder)


def nested_graph(depth, folder):
    inner = node("neg", "x", f"y{depth}")
    for level in reversed(range(depth)):
        branches = {"then": {"nodes": [inner], "outputs": inner["outputs"]}}
        inner = node("if", "c", f"y{level}", **branches, **{"else": {"outputs": ["x"]}})
    return write_graph(
        folder / "model.json", {"c": ("bool", []), "x": ("f32", [])}, [inner], ["y0"]
    )


@pytest.mark.parametrize("nested", [nested_onnx, nested_tflite, nested_graph])
def test_nesting(nested, tmp_path):
    model, inputs = nested(64, tmp_path), [np.array(True), np.float32(3)]
    tenon("convert", model, "-o", tmp_path / "model.tenon")
    assert_same(run_model(tmp_path / "model.tenon", inputs, tmp_path), [np.float32(-3)])
    assert "nested more than 64 deep" in refusal(nested(65, tmp_path))
    assert "nested" in refusal(nested(140, tmp_path))


def sparse_zeros(name, length):
    values = numpy_helper.from_array(np.float32([]), name)
    return helper.make_sparse_tensor(values, numpy_helper.from_array(np.int64([])), [length])


def test_sparse_onnx_tensors(tmp_path):
    model = parse("() => (float w) {}")
    model.graph.sparse_initializer.append(sparse_zeros("w", 2**30))
    assert "would take 4096 MiB, and the limit is 256" in refusal(save(model, tmp_path))

    names = [f"w{number}" for number in range(100)]
    model = parse(f"() => (float y) {{ y = Sum({', '.join(names)}) }}")
    model.graph.sparse_initializer.extend(sparse_zeros(name, 2**25) for name in names)
    assert "constants come to more than 256 MiB" in refusal(save(model, tmp_path))


def test_sparse_tflite_tensor(tmp_path):
    model = Model()
    matrix = sparse(model.main, np.eye(2, dtype=np.float32), 1)
    matrix.stored.shape = [2, 2**29]
    model.main.show("DENSIFY", matrix)
    assert "would take 4096 MiB, and the limit is 256" in refusal(model.save(tmp_path))


def test_one_data_file_that_many_tensors_copy(tmp_path):
    (tmp_path / "data").write_bytes(bytes(MEBIBYTE + 1))
    names = [f"w{number}" for number in range(5000)]
    model = parse(f"() => (float y) {{ y = Sum({', '.join(names)}) }}")
    for number, name in enumerate(names):
        tensor = model.graph.initializer.add(
            name=name, data_type=onnx.TensorProto.FLOAT, dims=[MEBIBYTE // 4], data_location=1
        )
        tensor.external_data.add(key="location", value=f"{number}/../data")
        tensor.external_data.add(key="offset", value="1")
    assert "constants come to more than" in refusal(save(model, tmp_path))


def add_table(builder, *fields):
    """The fields are offsets, or None where one is left out. An int in a list is a uint32."""
    builder.StartObject(len(fields))
    for slot, field in enumerate(fields):
        if isinstance(field, list):
            builder.PrependUint32Slot(slot, field[0], 0)
        elif field is not None:
            builder.PrependUOffsetTRelativeSlot(slot, field, 0)
    return builder.EndObject()


def add_list(builder, items):
    builder.StartVector(4, len(items), 4)
    for item in items:
        builder.PrependUOffsetTRelative(item)
    return builder.EndVector()


@pytest.mark.parametrize("form", ["tenon", "tflite"])
def test_one_long_name_that_many_tables_share(form, tmp_path):
    builder, path = flatbuffers.Builder(), tmp_path / "model"
    name = builder.CreateString("n" * MEBIBYTE)
    if form == "tenon":
        graph = add_table(builder, None, None, None, add_list(builder, [name] * 10_000))
        builder.FinishSizePrefixed(add_table(builder, [1], graph), b"TNGR")
    else:
        tensors = add_list(builder, [add_table(builder, None, None, None, name)] * 10_000)
        subgraphs = add_list(builder, [add_table(builder, tensors)])
        builder.Finish(add_table(builder, [3], None, subgraphs), b"TFL3")
    path.write_bytes(builder.Output())
    assert "the same long names or lists over and over" in refusal(path)


FOR_EVER = """(int64 i, bool go, int64[1] a) => (bool on, int64[1] b) {
    b = Add(a, one)  on = Greater(b, one) }"""


@pytest.mark.parametrize(
    "nodes",
    [
        "big = Expand(one, billion)  shape = ReduceMax(big)",
        f"""shape = Loop(two, "", one) <body = outer (int64 j, bool c, int64[1] s) => (bool c, t) {{
            t = Loop("", c, s) <body = inner {FOR_EVER}> }}>""",
    ],
    ids=["large", "endless"],
)
def test_shape_that_takes_too_long_to_work_out(nodes, tmp_path):
    model = parse(
        f"""(float[1] x) => (float y)
        <int64[1] one = {{1}}, int64 two = {{2}}, int64[1] billion = {{1000000000}}>
        {{ {nodes}  shape2 = Cast <to = 1> (shape)  y = Resize(x, "", shape2) }}"""
    )
    assert "must be known at compile time" in refusal(save(model, tmp_path))


def test_constants_that_double_are_left_to_the_call(tmp_path):
    joins = " ".join(f"v{n + 1} = Concat <axis = 0> (v{n}, v{n})" for n in range(40))
    model = parse(f"() => (float v40) <float[2] v0 = {{1, 2}}> {{ {joins} }}")
    text = capped("compile", save(model, tmp_path), "--emit", "simplify", status=0).stdout
    assert f"f32[{2**41}]" in text and "tenon.concat" in text


@pytest.mark.parametrize(
    "extent",
    [
        "mod(" * 60 + "n" + "".join(f", a{k})" for k in range(60)),
        "*".join(f"(n + a{k})" for k in range(60)),
    ],
)
def test_extent_that_multiplies_out_without_end(extent, tmp_path):
    path = write_graph(tmp_path / "model.json", {"x": ("f32", [extent])}, [], ["x"])
    assert "too many terms" in refusal(path)


def test_list_of_faults_ends(tmp_path):
    nodes = [node("neg", f"missing{number}", f"y{number}") for number in range(1500)]
    path = write_graph(tmp_path / "model.json", {}, nodes, ["y0"])
    lines = tenon("inspect", path, status=1).stderr.splitlines()
    assert len(lines) == 1001 and lines[-1].endswith("there are more faults")


def test_running_out_of_memory_is_an_error(tmp_path):
    header = b"{'descr': '>f4', 'fortran_order': False, 'shape': (200000000,)}"
    with open(tmp_path / "x.npy", "wb") as file:
        file.write(b"\x93NUMPY\1\0" + struct.pack("<H", len(header)) + header)
        file.truncate(file.tell() + 800_000_000)
    model = save(parse("(float[n] x) => (float y) { y = Neg(x) }"), tmp_path)
    files = ["--input", tmp_path / "x.npy", "--output-dir", tmp_path]
    process = capped("run", model, "--reference", *files, status=1)
    assert "out of memory" in process.stderr


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="one core needs no second thread")
def test_no_memory_for_a_thread_is_an_error(tmp_path):
    def cap():
        for kind in (resource.RLIMIT_AS, resource.RLIMIT_STACK):
            resource.setrlimit(kind, (2048 * MEBIBYTE,) * 2)

    # Enough kernels to be compiled in parallel.
    inputs = ", ".join(f"float[{length}] x{length}" for length in range(2, 14))
    nodes = " ".join(f"y{length} = Softmax(x{length})" for length in range(2, 14))
    model = parse(f"({inputs}) => ({inputs.replace('x', 'y')}) {{ {nodes} }}")
    process = tenon(
        "compile", save(model, tmp_path), "-o", tmp_path / "y.o", status=1, preexec_fn=cap
    )
    assert "out of memory" in process.stderr
