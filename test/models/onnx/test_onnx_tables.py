"""Our schema and operator tables against the onnx package, and the manual against the tables."""

import re

import onnx
import onnxruntime
import pytest
from google.protobuf import descriptor_pb2
from support import BUILD, SOURCE, execute

MARKER = "<!-- The rest is the output of build/bin/tenon-operator-tables. -->\n"
OLDER_IN_ONNXRUNTIME = {"LayerNormalization", "MeanVarianceNormalization", "ThresholdedRelu"}


@pytest.fixture(scope="module")
def tables():
    return execute(BUILD / "bin" / "tenon-operator-tables").stdout


def test_schema_has_the_numbers_and_types_of_onnx(tmp_path):
    output = tmp_path / "descriptors"
    execute("protoc", f"-I{SOURCE}", f"-o{output}", SOURCE / "schemas" / "onnx.proto")
    (ours,) = descriptor_pb2.FileDescriptorSet.FromString(output.read_bytes()).file
    theirs = [
        message
        for known in (onnx.ModelProto, onnx.SequenceProto)
        for message in descriptor_pb2.FileDescriptorProto.FromString(
            known.DESCRIPTOR.file.serialized_pb
        ).message_type
    ]

    def describe(messages, prefix=""):
        for message in messages:
            yield from describe(message.nested_type, f"{prefix}{message.name}.")
            for field in message.field:
                kind = field.type_name.removeprefix(".tenon") or field.type
                if field.type == field.TYPE_ENUM:
                    kind = field.TYPE_INT32
                yield prefix + message.name, field.name, field.number, field.label, kind

    fields = set(describe(ours.message_type))
    assert fields
    assert fields - set(describe(theirs)) == set()


def test_every_operator_is_supported_in_all_its_opsets_or_has_a_reason(tables):
    standard = re.sub(r"### ([\w.]+: |Outside the standard).*?(?=### )", "", tables, flags=re.S)
    supported, unsupported = standard.split("### Not supported")
    opsets = {
        name: range(int(first), int(last or first) + 1)
        for name, first, last in re.findall(r"^\| (\w+) \| (\d+)(?: to (\d+))? \|", supported, re.M)
    }
    gaps = ", ".join(re.findall(r"^\| (.*?) \|", unsupported, re.M)[1:]).split(", ")
    names = {schema.name for schema in onnx.defs.get_all_schemas() if schema.domain == ""}
    assert sorted([*opsets, *gaps]) == sorted(names)

    for name, ours in opsets.items():
        for opset in range(1, onnx.defs.onnx_opset_version() + 1):
            exists = onnx.defs.has(name, opset, "")
            if opset in ours:
                assert exists or name in OLDER_IN_ONNXRUNTIME, (name, opset)
            elif exists and opset >= 7:
                assert onnx.defs.get_schema(name, opset).deprecated, (name, opset)


def test_every_cpu_operator_of_onnxruntime_is_supported_or_has_a_reason(tables):
    sections = re.findall(r"### com\.microsoft: .*?(?=### |\Z)", tables, re.S)
    cells = re.findall(r"^\| (?!Operator)(.*?) \|", "".join(sections), re.M)
    kernels = onnxruntime.capi.onnxruntime_pybind11_state.get_all_opkernel_def()
    names = {
        kernel.op_name
        for kernel in kernels
        if (kernel.domain, kernel.provider) == ("com.microsoft", "CPUExecutionProvider")
    }
    assert names - set(", ".join(cells).split(", ")) == set()


def test_manual_is_current(tables):
    page = (SOURCE / "docs" / "operators.md").read_text()
    assert page.partition(MARKER)[2] == tables, f"replace what follows {MARKER}"
