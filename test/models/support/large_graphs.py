"""Families of ONNX graphs of any size, each of which strains another part of the compiler. Their
tensors are tiny and their values stay bounded, so that the results can be checked."""

import random
from collections.abc import Callable, Sequence
from itertools import pairwise
from pathlib import Path

import numpy as np
import onnx
import tflite_support
from numpy.typing import ArrayLike

WIDTH = 16
ROWS = 4
END = 2**63 - 1


class Graph:
    """`rows` is a number, or the name of a dynamic dimension."""

    def __init__(self, rows: int | str) -> None:
        self.rows = rows
        self.proto = onnx.GraphProto(name="graph")
        self.random = np.random.default_rng(0)
        self.count = 0
        self.lists: dict[tuple[int, ...], str] = {}

    def name(self) -> str:
        self.count += 1
        return f"t{self.count}"

    def input(self, shape: Sequence[int | str] = ()) -> str:
        declared = onnx.helper.make_tensor_value_info(
            self.name(), onnx.TensorProto.FLOAT, shape or [self.rows, WIDTH]
        )
        self.proto.input.append(declared)
        return str(declared.name)

    def constant(self, values: ArrayLike) -> str:
        self.proto.initializer.append(onnx.numpy_helper.from_array(np.asarray(values), self.name()))
        return str(self.proto.initializer[-1].name)

    def integers(self, *values: int) -> str:
        if values not in self.lists:
            self.lists[values] = self.constant(np.array(values, np.int64))
        return self.lists[values]

    def weight(self, *shape: int) -> str:
        """Small enough for a product to shrink the errors of its operand."""
        return self.constant(self.random.uniform(-0.125, 0.125, shape).astype(np.float32))

    def multiple(
        self, op: str, inputs: Sequence[str], count: int, **attributes: object
    ) -> list[str]:
        outputs = [self.name() for _ in range(count)]
        node = self.proto.node.add(op_type=op, input=inputs, output=outputs)
        node.attribute.extend(onnx.helper.make_attribute(*each) for each in attributes.items())
        return outputs

    def op(self, op: str, *inputs: str, **attributes: object) -> str:
        return self.multiple(op, inputs, 1, **attributes)[0]

    def project(self, x: str) -> str:
        return self.op("MatMul", x, self.weight(WIDTH, WIDTH))

    def slice(self, x: str, axis: int, start: int, end: int, step: int = 1) -> str:
        return self.op("Slice", x, *(self.integers(each) for each in (start, end, axis, step)))


def elementwise(graph: Graph, nodes: int) -> list[str]:
    """A chain of maps in random order, so that no two kernels are the same"""
    x, other = graph.input(), graph.input()
    half = graph.constant(np.float32(0.5))
    steps = [["Abs"], ["Neg"], ["Add", other], ["Sub", other], ["Min", other], ["Mul", half]]
    for op, *operands in random.Random(0).choices(steps, k=nodes):
        x = graph.op(op, x, *operands)
    return [x]


def dense(graph: Graph, nodes: int) -> list[str]:
    """A chain of matmuls with biases and activations"""
    x = graph.input()
    for _ in range(nodes // 3):
        x = graph.op("Relu", graph.op("Add", graph.project(x), graph.weight(WIDTH)))
    return [x]


def convolutions(graph: Graph, nodes: int) -> list[str]:
    """A chain of padded 3x3 convolutions and activations"""
    x = graph.input([1, 4, graph.rows, 8])
    for _ in range(nodes // 2):
        x = graph.op("Conv", x, graph.weight(4, 4, 3, 3), graph.weight(4), pads=[1] * 4)
        x = graph.op("Relu", x)
    return [x]


def residual(graph: Graph, nodes: int) -> list[str]:
    """A chain of diamonds, each with a matmul on one side and a softmax at its end"""
    x = graph.input()
    for _ in range(nodes // 4):
        x = graph.op("Softmax", graph.op("Add", x, graph.op("Tanh", graph.project(x))))
    return [x]


def views(graph: Graph, nodes: int) -> list[str]:
    """A chain of reshapes, transposes and reversals, with a sum over all its links"""
    x = total = graph.input()
    for _ in range(nodes // 5):
        x = graph.op("Transpose", graph.op("Reshape", x, graph.integers(0, 2, 8)), perm=[0, 2, 1])
        x = graph.slice(graph.op("Reshape", x, graph.integers(0, WIDTH)), 1, -1, -END, -1)
        total = graph.op("Add", total, x)
    return [total]


def crops(graph: Graph, nodes: int) -> list[str]:
    """A chain that drops a row at each link, so that every shape is new"""
    x = graph.input([graph.rows if isinstance(graph.rows, str) else nodes // 2 + ROWS, 2])
    for _ in range(nodes // 2):
        x = graph.op("Neg", graph.slice(x, 0, 1, END))
    return [x]


def concats(graph: Graph, nodes: int) -> list[str]:
    """A chain of concats, each of which appends one piece"""
    x = joined = graph.input()
    for _ in range(nodes // 2):
        joined = graph.op("Concat", joined, graph.op("Mul", x, graph.weight(WIDTH)), axis=1)
    return [joined]


def splits(graph: Graph, nodes: int) -> list[str]:
    """One wide concat, split again across its seams, and joined in another order"""
    x, count = graph.input(), nodes // 2
    joined = graph.op("Concat", *(graph.project(x) for _ in range(count)), axis=1)
    sizes = graph.constant([WIDTH // 2] + [WIDTH] * (count - 1) + [WIDTH // 2])
    parts = graph.multiple("Split", [joined, sizes], count + 1, axis=1)
    return [graph.op("Concat", *(graph.op("Relu", part) for part in reversed(parts)), axis=1)]


def fan(graph: Graph, nodes: int) -> list[str]:
    """One view with a user in every node, and one sum of them all"""
    x = graph.slice(graph.op("Relu", graph.input()), 1, -1, -END, -1)
    return [graph.op("Mean", *(graph.op("Mul", x, graph.weight(WIDTH)) for _ in range(nodes)))]


def skips(graph: Graph, nodes: int) -> list[str]:
    """A U-Net of matmuls: all values of the way down are live at the bottom"""
    stack = [graph.input()]
    for _ in range(nodes // 4):
        stack.append(graph.op("Sigmoid", graph.project(stack[-1])))
    x = stack.pop()
    while stack:
        x = graph.op("Add", graph.project(x), stack.pop())
    return [x]


def tangle(graph: Graph, nodes: int) -> list[str]:
    """Four interleaved chains with random shortcuts, each with its own number of rows"""
    lengths = [f"{graph.rows}{k}" if isinstance(graph.rows, str) else 1 + k for k in range(4)]
    chains = [[graph.input([length, WIDTH])] for length in lengths]
    choose = random.Random(0).choice
    for _ in range(nodes // 3):
        chain = choose(chains)
        chain.append(
            graph.op("Tanh", graph.op("Add", graph.project(chain[-1]), choose(chain[-30:])))
        )
    return [chain[-1] for chain in chains]


def ports(graph: Graph, nodes: int) -> list[str]:
    """An input and an output for each node"""
    return [graph.op("Relu", graph.input()) for _ in range(nodes)]


def shapes(graph: Graph, nodes: int) -> list[str]:
    """A chain of reshapes to shapes that are computed from the link before"""
    x, one, first = graph.input(), graph.integers(1), graph.integers(0)
    for _ in range(nodes // 7):
        rows = graph.op("Add", graph.op("Gather", graph.op("Shape", x), first), one)
        shape = graph.op("Concat", graph.op("Sub", rows, one), graph.integers(WIDTH), axis=0)
        x = graph.op("Softmax", graph.op("Reshape", x, shape))
    return [x]


def control(graph: Graph, nodes: int) -> list[str]:
    """A chain of branches and loops"""

    def body(op: str, operand: str, inputs: Sequence[str] = ()) -> onnx.GraphProto:
        names = [operand, *(graph.name() for _ in range(4))]
        result = names[-1]
        return onnx.GraphProto(
            node=[onnx.NodeProto(op_type=op, input=[a], output=[b]) for a, b in pairwise(names)],
            input=[onnx.ValueInfoProto(name=name) for name in inputs],
            output=[onnx.ValueInfoProto(name=name) for name in [*inputs[1:2], result]],
        )

    x, trips = graph.input(), graph.constant(np.int64(2))
    flag = graph.op("Greater", graph.op("ReduceSum", x, keepdims=0), graph.constant(np.float32(0)))
    for _ in range(nodes // 14):
        x = graph.op("If", flag, then_branch=body("Tanh", x), else_branch=body("Sin", x))
        carried = [graph.name() for _ in range(3)]
        x = graph.op("Loop", trips, "", x, body=body("Sigmoid", carried[2], carried))
    return [x]


Family = Callable[[Graph, int], list[str]]
DEEP: list[Family] = [elementwise, dense, convolutions, residual, views, crops, concats, shapes]
FAMILIES = {each.__name__: each for each in [*DEEP, control, splits, fan, skips, tangle, ports]}


def write_model(family: str, nodes: int, folder: Path, *, is_dynamic: bool = False) -> Path:
    graph = Graph("rows" if is_dynamic else ROWS)
    for name in FAMILIES[family](graph, nodes):
        graph.proto.output.add(name=name)
    opset = onnx.helper.make_opsetid("", 21)
    model = onnx.ModelProto(ir_version=10, opset_import=[opset], graph=graph.proto)
    path = folder / f"{family}_{nodes}{'_dynamic' if is_dynamic else ''}.onnx"
    path.write_bytes(model.SerializeToString())
    return path


def write_residual_tflite(nodes: int, folder: Path) -> Path:
    model = tflite_support.Model()
    graph, generator = model.main, np.random.default_rng(0)
    x = graph.input(np.zeros((ROWS, WIDTH), np.float32))
    for _ in range(nodes // 4):
        weight = generator.uniform(-0.125, 0.125, (WIDTH, WIDTH)).astype(np.float32)
        side = graph.op("TANH", graph.op("FULLY_CONNECTED", x, weight, None))
        x = graph.op("SOFTMAX", graph.op("ADD", x, side), beta=1.0)
    graph.output(x)
    return model.save(folder)
