"""Models for the TFLite operators that have subgraphs or variables."""

from collections.abc import Callable

import numpy as np
from flatbuffers import flexbuffers
from numpy import bool_, float32, int32
from tflite_cases import Case, Random, normal
from tflite_support import Activation, Graph, Tensor, schema

CONTROL_CASES: dict[str, Case] = {}


def case(build: Case) -> Case:
    CONTROL_CASES[build.__name__] = build
    return build


def lstm_parameters(
    g: Graph, random: Random, width: int, features: str, weights: Callable[..., object]
) -> list[object]:
    """For 4 cells. `features` may have "coupled", "peepholes" and "projection", to 3 outputs."""
    outputs = 3 if "projection" in features else 4
    gates = [weights(4, width) for _ in range(4)] + [weights(4, outputs) for _ in range(4)]
    gates += [weights(4) if "peepholes" in features else None for _ in range(3)]
    gates += [normal(random, 4) for _ in range(4)]
    if "coupled" in features:
        gates[0] = gates[4] = gates[8] = gates[11] = None
    return gates + ([weights(3, 4), normal(random, 3)] if outputs == 3 else [None, None])


def recurrent_layers(g: Graph, random: Random, weights: Callable[..., object]) -> None:
    step, by_time, by_batch = (g.input(normal(random, *s, 5)) for s in [[2], [6, 2], [2, 6]])
    tanh = {"fusedActivationFunction": Activation.TANH}

    def lstm(features: str) -> tuple[list[object], list[Tensor]]:
        states = [g.variable([2, 3 if "projection" in features else 4]), g.variable([2, 4])]
        return lstm_parameters(g, random, 5, features, weights), states

    def rnn() -> list[object]:
        return [weights(4, 5), weights(4, 4), normal(random, 4), g.variable([2, 4])]

    g.show("LSTM", step, *sum(lstm("peepholes"), []), **tanh)
    name = "UNIDIRECTIONAL_SEQUENCE_LSTM"
    g.show(name, by_batch, *sum(lstm(""), []), *[None] * 4, asymmetricQuantizeInputs=True, **tanh)
    clips = {"cellClip": 0.7, "projClip": 0.9, "timeMajor": True}
    g.show(name, by_time, *sum(lstm("coupled peepholes projection"), []), **clips, **tanh)
    norms = [normal(random, 4) for _ in range(4)]
    g.show(name, by_time, *sum(lstm("peepholes"), []), *norms, timeMajor=True, **tanh)
    g.show("RNN", step, *rnn(), fusedActivationFunction=Activation.RELU)
    g.show("UNIDIRECTIONAL_SEQUENCE_RNN", by_batch, *rnn(), **tanh)
    operands = [weights(6, 5), weights(6, 4), normal(random, 3), g.variable([2, 24])]
    g.show("SVDF", step, *operands, rank=2, fusedActivationFunction=Activation.RELU)

    # LiteRT misreads a second input that has its batch first.
    for x, merges in [(by_time, True), (by_time, False), (by_batch, False)]:
        options = tanh | {"timeMajor": x is by_time, "mergeOutputs": merges}
        outputs = [float32] * (2 - merges)
        second = g.op("SIN", x) if x is by_time else None
        extra = [weights(4, 5) if merges else None for _ in range(8)]
        (forward, first_states), (backward, second_states) = lstm(""), lstm("peepholes")
        operands = [x, *forward, *backward, *first_states, *second_states, second, *extra]
        g.output(*g.multiple("BIDIRECTIONAL_SEQUENCE_LSTM", operands, outputs, **options))
        if isinstance(forward[1], Tensor):
            continue  # LiteRT crashes on this RNN if its weights are quantized
        operands = [x, *rnn(), *rnn(), second, *extra[:2]]
        g.output(*g.multiple("BIDIRECTIONAL_SEQUENCE_RNN", operands, outputs, **options))


@case
def recurrent(g: Graph, random: Random) -> None:
    recurrent_layers(g, random, lambda *shape: normal(random, *shape, scale=0.6))


def subgraph(outer: Graph, like: list[Tensor], build: Callable[..., list[Tensor]]) -> int:
    """`build` is given the new graph and its inputs, which have the types and shapes of `like`."""
    g = outer.model.graph()
    inputs = [g.tensor(tensor.type, tensor.stored.shape) for tensor in like]
    g.stored.inputs += [tensor.index for tensor in inputs]
    g.output(*build(g, *inputs))
    return g.index


def loop(
    g: Graph,
    initial: list[Tensor],
    condition: Callable[..., Tensor],
    body: Callable[..., list[Tensor]],
) -> list[Tensor]:
    return g.multiple(
        "WHILE",
        initial,
        [tensor.type for tensor in initial],
        condSubgraphIndex=subgraph(g, initial, lambda *inputs: [condition(*inputs)]),
        bodySubgraphIndex=subgraph(g, initial, body),
    )


def composite(g: Graph, x: Tensor, decomposition: int) -> Tensor:
    options = {"name": "example", "compositeAttributes": list(flexbuffers.Dumps({}))}
    return g.op("STABLEHLO_COMPOSITE", x, decompositionSubgraphIndex=decomposition, **options)


@case
def branches(g: Graph, random: Random) -> None:
    x = g.input(normal(random, 3, 4))
    first = subgraph(g, [x], lambda s, x: [s.op("SIN", x)])
    second = subgraph(g, [x], lambda s, x: [s.op("ADD", x, normal(random, 4))])
    for flag in [g.input(np.array([True])), g.input(np.array(False)), False]:
        g.show("IF", flag, x, to=float32, thenSubgraphIndex=first, elseSubgraphIndex=second)
    g.output(composite(g, x, second))


@case
def counted_loop(g: Graph, random: Random) -> None:
    """A recurrent layer as Keras's converts: two counters, and a tensor for the list of outputs."""

    def condition(s: Graph, i: Tensor, j: Tensor, count: Tensor, *_: Tensor) -> Tensor:
        return s.op("LOGICAL_AND", s.op("LESS", i, count, to=bool_), s.op("LESS", j, 99, to=bool_))

    def body(s: Graph, *inputs: Tensor) -> list[Tensor]:
        i, j, count, x, weights, state, outputs = inputs
        state = s.op("FULLY_CONNECTED", state, weights, None)
        state = s.op("TANH", s.op("ADD", state, s.op("GATHER", x, i)))
        start = s.op("PACK", i, 0, 0, valuesCount=3)
        outputs = s.op("DYNAMIC_UPDATE_SLICE", outputs, s.op("EXPAND_DIMS", state, 0), start)
        return [s.op("ADD", i, 1), s.op("ADD", j, 3), count, x, weights, state, outputs]

    x = g.input(normal(random, 5, 2, 4), dynamic=[0])
    count = g.op("GATHER", g.op("SHAPE", x, to=int32), 0)
    weights, state = g.constant(normal(random, 4, 4), name="weights"), g.input(normal(random, 2, 4))
    initial = [g.constant(0), g.constant(2), count, x, weights, state, g.op("ZEROS_LIKE", x)]
    _, last, *_, state, outputs = loop(g, initial, condition, body)
    g.output(last, state, outputs)


@case
def loop_that_splices(g: Graph, random: Random) -> None:
    """Older converters set an item of a list by joining what lies before and after it."""

    def body(s: Graph, i: Tensor, x: Tensor) -> list[Tensor]:
        following = s.op("ADD", i, 1)
        before = s.op("SLICE", x, [0, 0], s.op("PACK", i, -1, valuesCount=2))
        after = s.op("SLICE", x, s.op("PACK", following, 0, valuesCount=2), [-1, -1])
        item = s.op("SUM", s.op("SIN", x), [0], keepDims=True)
        return [following, s.op("CONCATENATION", before, item, after)]

    initial = [g.constant(0), g.input(normal(random, 4, 3))]
    g.output(loop(g, initial, lambda s, i, x: s.op("LESS", i, 4, to=bool_), body)[1])


@case
def loop_until(g: Graph, random: Random) -> None:
    def condition(s: Graph, count: Tensor, x: Tensor) -> Tensor:
        return s.op("LESS", s.op("REDUCE_MAX", x, [0]), 50.0, to=bool_)

    def body(s: Graph, count: Tensor, x: Tensor) -> list[Tensor]:
        return [s.op("ADD", count, 1), s.op("MUL", x, 1.5)]

    for start in (1, 100):
        x = g.input(np.abs(normal(random, 5)) + start)
        g.output(*loop(g, [g.constant(0), x], condition, body))


def handle(g: Graph, name: str) -> Tensor:
    tensor = g.op("VAR_HANDLE", to=int32, sharedName=name, container="")
    tensor.stored.type = schema.TensorType.RESOURCE
    return tensor


def accumulators(g: Graph, x: Tensor) -> None:
    """Variables of the type of `x`, which has 3 elements: one that is constant, one that every call
    changes, and one that a branch does."""

    def read(s: Graph, name: str) -> Tensor:
        return s.op("READ_VARIABLE", handle(s, name), to=x.type)

    def assign(s: Graph, name: str, value: Tensor) -> list[Tensor]:
        s.multiple("ASSIGN_VARIABLE", [handle(s, name), value], [])
        return [value]

    start = g.model.graph()
    for name, values in [("step", [1, 2, 3]), ("total", [5, 6, 7]), ("last", [0, 0, 0])]:
        assign(start, name, start.constant(values, x.type))
    g.multiple("CALL_ONCE", [], [], initSubgraphIndex=start.index)
    g.output(*assign(g, "total", g.op("ADD", read(g, "total"), read(g, "step"))))
    g.show(
        "IF",
        g.input(np.array(True)),
        x,
        to=x.type,
        thenSubgraphIndex=subgraph(
            g, [x], lambda s, x: assign(s, "last", s.op("ADD", x, read(s, "last")))
        ),
        elseSubgraphIndex=subgraph(g, [x], lambda s, x: [s.op("ADD", x, x)]),
    )
    g.output(read(g, "last"))


@case
def variables(g: Graph, random: Random) -> None:
    accumulators(g, g.input(normal(random, 3)))
