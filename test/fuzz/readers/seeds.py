"""Small valid files for each target to start from, made from what the tests already have."""

import contextlib
import copy
import io
import json
import re
import subprocess
import tempfile
import zipfile
from collections.abc import Callable, Iterator
from itertools import chain
from pathlib import Path
from typing import Any

import microsoft_cases
import numpy as np
import onnx
from classical_models import small_models
from flatbuffers import flexbuffers
from node_cases import find_node_cases
from onnx import helper, numpy_helper
from support import SOURCE, TOOL
from tflite_cases import CASES
from tflite_control_cases import CONTROL_CASES
from tflite_custom_cases import CUSTOM_CASES
from tflite_quantized_cases import QUANTIZED_CASES
from tflite_support import Model

GOLDEN = SOURCE / "test" / "models" / "golden"
LIT = SOURCE / "test" / "lit"


def onnx_test_models() -> Iterator[Path]:
    paths = sorted(find_node_cases().glob("*/model.onnx"))
    return (path for path in paths if path.stat().st_size < 4096)


def with_constant_inputs(path: Path, wanted: Callable[[int, np.ndarray], bool]) -> bytes:
    """The node tests pass even shapes and axes as inputs, which would end an import at once."""
    model = onnx.load(path)
    for position, port in enumerate(model.graph.input):
        file = path.parent / "test_data_set_0" / f"input_{position}.pb"
        if port.type.HasField("tensor_type") and file.exists() and file.stat().st_size < 600:
            array = numpy_helper.to_array(onnx.load_tensor(file))
            if wanted(position, array):
                model.graph.initializer.append(numpy_helper.from_array(array, port.name))
    return model.SerializeToString()


def onnx_models() -> Iterator[bytes]:
    for path in onnx_test_models():
        if "expanded" not in path.parent.name:
            yield with_constant_inputs(path, lambda position, array: position > 0 or not array.ndim)
            yield with_constant_inputs(path, lambda position, array: True)
    for case in chain(*microsoft_cases.FAMILIES.values()):
        yield microsoft_cases.make_model(case.build(), case.opset).SerializeToString()
    for test in LIT.rglob("*.onnxtxt"):
        _, *parts = re.split(r"^#--- \S+ (\d+)$", test.read_text(), flags=re.MULTILINE)
        for opset, text in zip(parts[::2], parts[1::2], strict=True):
            header = f'<ir_version: 10, opset_import: ["" : {opset}]>'
            yield onnx.parser.parse_model(header + text).SerializeToString()
    yield from (model.SerializeToString() for model in small_models())


def onnx_vocabulary() -> bytes:
    """A node for each operator, with every attribute of every opset and the values of the tests."""
    samples: dict[str, Any] = {"INT": 1, "FLOAT": 0.5, "INTS": [1, 1], "FLOATS": [2.0, 0.5]}
    found: dict[str, list[onnx.AttributeProto]] = {}
    for schema in onnx.defs.get_all_schemas_with_history():
        for name, declared in schema.attributes.items() if schema.domain == "" else ():
            if sample := samples.get(str(declared.type).removeprefix("AttrType.")):
                found.setdefault(schema.name, []).append(helper.make_attribute(name, sample))
    for path in onnx_test_models():
        for node in onnx.load(path).graph.node:
            found.setdefault(node.op_type, []).extend(node.attribute)
    for case in chain(*microsoft_cases.FAMILIES.values()):
        found.setdefault(case.operator, []).extend(case.build().node[0].attribute)
    model = onnx.ModelProto()
    for name, attributes in found.items():
        distinct = {attribute.SerializeToString(): attribute for attribute in attributes}
        model.graph.node.add(op_type=name, attribute=distinct.values())
    return model.SerializeToString()


def tflite_part(whole: Model, output: int) -> bytes:
    """What one output of a model needs. The cases have dozens of operators side by side."""
    part = Model()
    source, graph = whole.main.stored, part.main.stored
    places = {-1: -1}

    def place(index: int) -> int:
        if index not in places:
            places[index] = len(graph.tensors)
            graph.tensors.append(tensor := copy.copy(source.tensors[index]))
            if tensor.buffer:
                tensor.buffer = part.buffer(bytes(whole.stored.buffers[tensor.buffer].data))
        return places[index]

    graph.outputs = [place(output)]
    for operator in map(copy.copy, reversed(source.operators)):
        if not places.keys().isdisjoint(operator.outputs):
            operator.opcodeIndex = part.opcode(whole.operator_names[operator.opcodeIndex])
            operator.inputs = [place(index) for index in operator.inputs]
            operator.outputs = [place(index) for index in operator.outputs]
            graph.operators.insert(0, operator)
    graph.inputs = [places[index] for index in source.inputs if index in places]
    return part.pack()


def tflite_models() -> Iterator[bytes]:
    quantized = [build for build, _ in QUANTIZED_CASES.values()]
    for build in [*CASES.values(), *CONTROL_CASES.values(), *CUSTOM_CASES.values(), *quantized]:
        model = Model()
        build(model.main, np.random.default_rng(0))
        if len(model.stored.subgraphs) > 1:
            model.sign("serving", model.main, {}, {})
            yield model.pack()
        yield from (tflite_part(model, output) for output in model.main.stored.outputs)
    for options in b"\1\2", flexbuffers.Dumps({"count": 2, "mode": "a", "options": [1, 0.5]}):
        model = Model()
        model.main.output(model.main.op("Own", model.main.input(np.ones(3, np.float32))))
        model.main.stored.operators[-1].customOptions = list(options)
        yield model.pack()


def graph_part(graph: dict[str, Any], output: str) -> bytes:
    """What one output of a graph needs."""
    needed, nodes = {output}, list[Any]()
    for node in reversed(graph["nodes"]):
        if not needed.isdisjoint(node.get("outputs", [output])):
            nodes.insert(0, node)
            needed.update(re.findall(r'"(\w+)"', json.dumps(node)))
    constants = [constant for constant in graph.get("constants", []) if constant["name"] in needed]
    part = graph | {"constants": constants, "nodes": nodes, "outputs": [output]}
    return json.dumps(part).encode()


def graphs() -> Iterator[bytes]:
    texts = [path.read_bytes() for path in GOLDEN.glob("*.json")]
    texts += [graph_part(g, output) for g in map(json.loads, texts) for output in g["outputs"]]
    for test in (LIT / "graph").glob("*.test"):
        texts += re.split(rb"^//--- .*\n", test.read_bytes(), flags=re.MULTILINE)[1:]
    with tempfile.TemporaryDirectory() as folder:
        source, binary = Path(folder) / "graph.json", Path(folder) / "graph.tenon"
        for text in texts:
            yield text
            source.write_bytes(text)
            command = [TOOL, "convert", source, "-o", binary]
            if subprocess.run(command, capture_output=True, check=False).returncode == 0:
                yield binary.read_bytes()


def operator_files() -> Iterator[bytes]:
    """Each defines "Own" for some model of Operators.cpp."""
    examples = SOURCE / "docs" / "examples" / "operators"
    operators = [
        operator
        for path in examples.glob("*.json")
        for operator in json.loads(path.read_text().replace("window", "count"))["operators"]
    ]
    ports = {
        "inputs": [{"name": "x", "shape": ["n", "width"]}, {"name": "at", "type": "i32"}],
        "attributes": [
            {"name": "count", "type": "i64"},
            {"name": "axes", "type": "i64", "shape": ["size"], "default": [2]},
            {"name": "how", "type": "text", "default": "max"},
        ],
    }
    outputs = [{"name": "y"}, {"name": "z", "type": "i64", "shape": ["n * count", "size"]}]
    shape = ["n", "count", "floordiv(width, count)"]
    nodes = [
        {"op": "reshape", "inputs": ["x"], "outputs": ["y"], "shape": shape},
        {"op": "reduce", "inputs": ["y"], "outputs": ["z"], "function": "@how", "axes": "@axes"},
    ]
    operators.append(ports | {"function": "tenon_op_own", "outputs": outputs})
    operators.append(ports | {"nodes": nodes, "outputs": ["y", "z"]})
    for operator in operators:
        yield json.dumps({"operators": [operator | {"name": "Own", "domain": "local"}]}).encode()
    function = onnx.parser.parse_function(
        """<domain: "local", opset_import: ["" : 21]>
        Own <count: int = 1> (x) => (y) { y = Softmax <axis: int = @count> (x) }"""
    )
    yield function.SerializeToString()
    yield onnx.ModelProto(functions=[function]).SerializeToString()


def torch_archives() -> Iterator[bytes]:
    """A few calls of each operator that OpInfo has, as the entries that Torch.cpp zips."""
    import op_info
    import torch

    def slim(entries: dict[str, Any]) -> dict[str, Any]:
        return {k: v for k, v in entries.items() if k not in ("metadata", "device", "kind", "hint")}

    for entry in op_info.list_entries().values():
        with contextlib.suppress(Exception), op_info.quietly():  # as for what cannot be exported
            program = op_info.Program(op_info.list_calls(entry, op_info.choose_type(entry), 1))
            torch.export.save(
                torch.export.export(program, program.list_inputs()), file := io.BytesIO()
            )
            with zipfile.ZipFile(file) as archive:
                entries = {name.split("/", 1)[1]: archive.read(name) for name in archive.namelist()}
            trees = {
                name: json.loads(data, object_hook=slim) if name.endswith(".json") else len(data)
                for name, data in entries.items()
            }
            trees |= {"archive_version": "0", "byteorder": "little"}
            yield json.dumps(trees, separators=(",", ":")).encode()
            yield from [file.getvalue()] if entry.name == "add" else []


def tensors() -> Iterator[bytes]:
    for code in ["?", "i1", ">u2", "i4", "u8", "f2", "f4", ">f8", "c8", ">c16"]:
        for version, shape in enumerate([(), (0, 2), (2, 1, 3)], start=1):
            array, stream = np.ones(shape, code, order="F"), io.BytesIO()
            np.lib.format.write_array(stream, array, (version, 0))
            yield stream.getvalue()
            array = array.astype(array.dtype.newbyteorder("="))
            raw = numpy_helper.from_array(array, "x")
            yield raw.SerializeToString()
            yield helper.make_tensor("x", raw.data_type, shape, array.ravel()).SerializeToString()
    for case in ["cast_INT4_to_FLOAT", "cast_UINT2_to_FLOAT", "identity_sequence", "identity_opt"]:
        yield (find_node_cases() / f"test_{case}" / "test_data_set_0" / "input_0.pb").read_bytes()


def golden(pattern: str) -> Callable[[], Iterator[bytes]]:
    return lambda: (path.read_bytes() for path in GOLDEN.glob(pattern))


SEEDS = {
    "onnx": onnx_models,
    "tflite": tflite_models,
    "torch": torch_archives,
    "graph": graphs,
    "operators": operator_files,
    "tensor": tensors,
    "weights": golden("*.weights"),
    "safetensors": golden("*.safetensors"),
    "checkpoint": golden("*.checkpoint"),
}
