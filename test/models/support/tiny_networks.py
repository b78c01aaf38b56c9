"""Quantized TFLite networks of the size that microcontrollers run, with seeded weights."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from machines import MACHINES, Board, Measurement
from support import SHARED_MODELS
from tflite_support import (
    SAME,
    VALID,
    Activation,
    Model,
    Quantized,
    Tensor,
    assert_matches,
    open_litert,
    run_litert,
    sample_inputs,
)

Pair = tuple[int, int]


@dataclass
class Map:
    """An activation, whose real values are of the order of 1."""

    tensor: Tensor
    shape: tuple[int, ...]


class Network:
    """Adds layers whose results neither vanish nor saturate. `dead` is the share of filters that
    are all zeros, as weight decay leaves them."""

    def __init__(self, seed: int = 0, dtype: type[np.integer] = np.int8, dead: float = 0) -> None:
        self.random = np.random.default_rng(seed)
        self.model = Model()
        self.graph = self.model.main
        self.dtype = dtype
        self.dead = dead

    def choose_type(self, relu: bool) -> Quantized:
        span = self.random.uniform(3, 5) * (1 if relu else 2)
        zero = np.iinfo(self.dtype).min + (0 if relu else int(self.random.integers(100, 156)))
        return Quantized(self.dtype, span / 255, zero)

    def input(self, *shape: int, dynamic: tuple[int, ...] = ()) -> Map:
        kind = self.choose_type(relu=False)
        values = np.asarray(kind.zero_point) + self.random.normal(0, 40, shape)
        limits = np.iinfo(self.dtype)
        codes = values.clip(limits.min, limits.max)
        return Map(self.graph.input(codes, kind, dynamic=dynamic), shape)

    def parameters(self, x: Map, shape: tuple[int, ...], axis: int) -> tuple[Tensor, Tensor]:
        """Weights with a filter for each index of `axis`, and their biases."""
        filters = shape[axis]
        codes = np.moveaxis(self.random.normal(0, 50, shape).round().clip(-127, 127), axis, 0)
        codes[self.random.random(filters) < self.dead] = 0
        unsigned = self.dtype == np.uint8
        spread = self.random.uniform(0.7, 1.5, 1 if unsigned else filters)
        scales = spread / 50 / np.sqrt(codes[0].size)
        zero = 127 if unsigned else 0
        weights = np.moveaxis(codes, 0, axis) + zero
        assert isinstance(x.tensor.type, Quantized)
        steps = scales * np.asarray(x.tensor.type.scale)
        biases = self.random.normal(0, 0.3, filters) / steps
        return (
            self.graph.constant(weights, Quantized(self.dtype, scales, zero, axis)),
            self.graph.constant(biases.round(), Quantized(np.int32, steps)),
        )

    def layer(self, name: str, *inputs: Tensor, relu: bool, **options: int) -> Tensor:
        activation = Activation.RELU if relu else Activation.NONE
        kind = self.choose_type(relu)
        return self.graph.op(name, *inputs, to=kind, fusedActivationFunction=activation, **options)

    def convolve(
        self,
        x: Map,
        filters: int | None,
        window: Pair = (3, 3),
        stride: Pair = (1, 1),
        *,
        dilation: Pair = (1, 1),
        groups: int = 1,
        padding: int = SAME,
        relu: bool = True,
    ) -> Map:
        """Without a number of `filters` it is depthwise."""
        batch, *extents, channels = x.shape
        options = {"strideH": stride[0], "strideW": stride[1], "padding": padding}
        options |= {"dilationHFactor": dilation[0], "dilationWFactor": dilation[1]}
        if filters:
            name = "CONV_2D"
            parameters = self.parameters(x, (filters, *window, channels // groups), 0)
        else:
            name = "DEPTHWISE_CONV_2D"
            parameters = self.parameters(x, (1, *window, channels), 3)
            options["depthMultiplier"] = 1
        result = self.layer(name, x.tensor, *parameters, relu=relu, **options)
        spans = [(size - 1) * step + 1 for size, step in zip(window, dilation, strict=True)]
        positions = count_windows(extents, spans, stride, padding)
        return Map(result, (batch, *positions, filters or channels))

    def pool(self, x: Map, kind: str, window: Pair, stride: Pair, padding: int = VALID) -> Map:
        batch, *extents, channels = x.shape
        options = {"filterHeight": window[0], "filterWidth": window[1], "padding": padding}
        options |= {"strideH": stride[0], "strideW": stride[1]}
        result = self.graph.op(f"{kind}_POOL_2D", x.tensor, **options)
        return Map(
            result, (batch, *count_windows(extents, list(window), stride, padding), channels)
        )

    def dense(self, x: Map, columns: int, relu: bool = True) -> Map:
        parameters = self.parameters(x, (columns, int(np.prod(x.shape[1:]))), 0)
        result = self.layer("FULLY_CONNECTED", x.tensor, *parameters, relu=relu)
        return Map(result, (x.shape[0], columns))

    def add(self, x: Map, y: Map) -> Map:
        return Map(self.layer("ADD", x.tensor, y.tensor, relu=True), x.shape)

    def classify(self, x: Map, classes: int) -> Model:
        size = (x.shape[1], x.shape[2])
        return self.finish(self.dense(self.pool(x, "AVERAGE", size, size), classes, relu=False))

    def finish(self, *outputs: Map) -> Model:
        self.graph.output(*(output.tensor for output in outputs))
        return self.model


def count_windows(extents: list[int], spans: list[int], strides: Pair, padding: int) -> list[int]:
    return [
        -(-(extent if padding == SAME else extent - span + 1) // stride)
        for extent, span, stride in zip(extents, spans, strides, strict=True)
    ]


def make_keyword_spotter() -> Model:
    net = Network()
    x = net.convolve(net.input(1, 49, 10, 1), 64, (10, 4), (2, 2))
    for _ in range(4):
        x = net.convolve(net.convolve(x, None), 64, (1, 1))
    return net.classify(x, 12)


def make_mobilenet(dead: float = 0) -> Model:
    net = Network(dead=dead)
    x = net.convolve(net.input(1, 96, 96, 3), 8, stride=(2, 2))
    for filters in [16, 32, 32, 64, 64, *[128] * 6, 256, 256]:
        step = 2 if 16 <= x.shape[-1] < filters else 1
        x = net.convolve(net.convolve(x, None, stride=(step, step)), filters, (1, 1))
    return net.classify(x, 2)


def make_resnet() -> Model:
    net = Network()
    x = net.convolve(net.input(1, 32, 32, 3), 16)
    for filters in [16, 32, 64]:
        stride = (filters // x.shape[-1],) * 2
        y = net.convolve(net.convolve(x, filters, stride=stride), filters, relu=False)
        if filters != x.shape[-1]:
            x = net.convolve(x, filters, (1, 1), stride, relu=False)
        x = net.add(x, y)
    return net.classify(x, 10)


def make_autoencoder() -> Model:
    net = Network()
    x = net.input(1, 640)
    for columns in [*[128] * 4, 8, *[128] * 4]:
        x = net.dense(x, columns)
    return net.finish(net.dense(x, 640, relu=False))


# The architectures of MLPerf Tiny.
TINY_NETWORKS: dict[str, Callable[[], Model]] = {
    "ds_cnn": make_keyword_spotter,
    "mobilenet": make_mobilenet,
    "resnet8": make_resnet,
    "autoencoder": make_autoencoder,
}
# Two of its trained models, which are not part of this repository.
TRAINED = ["kws_int8", "vww96_int8"]


def find(name: str, folder: Path) -> Path:
    """The file of a trained model, which may not exist, or else a new one in `folder`."""
    if name in TRAINED:
        return SHARED_MODELS / f"{name}.tflite"
    return TINY_NETWORKS[name]().save(folder).rename(folder / f"{name}.tflite")


def measure(path: Path, core: str, folder: Path, *flags: str) -> Measurement:
    """One call at batch 1, which must give the bits of LiteRT's reference kernels."""
    board, arrays = MACHINES[core], sample_inputs(path)
    assert isinstance(board, Board)
    names = [detail["name"] for detail in open_litert(path).get_input_details()]
    inputs, expected = dict(zip(names, arrays, strict=True)), run_litert(path, arrays)
    shapes = [f"--shape={name}={'x'.join(map(str, x.shape))}" for name, x in inputs.items()]
    run = board.measure(path, inputs, expected, folder, *shapes, *flags)
    assert_matches(run.outputs, expected, tolerance=1e-5)
    return run


def make_random_network(seed: int) -> Model:
    """A chain of layers with odd shapes. Its last map is an output, so errors stay visible."""
    net = Network(seed, np.uint8 if seed % 5 == 4 else np.int8, dead=0.4 * (seed % 2))

    def pick(*choices: int) -> int:
        return int(net.random.choice(choices))

    def pick_pair(*choices: int) -> Pair:
        return pick(*choices), pick(*choices)

    widths = (1, 2, 3, 4, 6, 8, 12, 16, 20, 24, 35, 48, 72, 100)
    shape = pick(1, 1, 2), pick(1, 7, 24, 33, 40), pick(1, 5, 12, 19), pick(1, 3, 4, 8)
    x = net.input(*shape, dynamic=(0,) if seed % 7 == 6 else ())
    for _ in range(pick(3, 5, 7)):
        channels = x.shape[-1]
        window, stride = pick_pair(1, 2, 3, 3, 3, 5), pick_pair(1, 1, 1, 2)
        dilation = pick_pair(1, 1, 1, 2)
        fits = all((window[a] - 1) * dilation[a] < x.shape[a + 1] for a in (0, 1))
        padding, relu = pick(SAME, SAME, VALID) if fits else SAME, bool(pick(0, 1, 1))
        kind = pick(*range(8))
        if kind <= 3:
            groups = 2 if kind == 0 and channels % 2 == 0 and net.dtype == np.int8 else 1
            filters = pick(*widths) * groups if kind <= 1 else None
            x = net.convolve(
                x,
                filters,
                window,
                stride,
                dilation=dilation,
                groups=groups,
                padding=padding,
                relu=relu,
            )
        elif kind <= 5:
            x = net.convolve(x, pick(*widths), (1, 1), relu=relu)
        elif kind == 6:
            inner = net.convolve(net.convolve(x, pick(*widths), (1, 1)), None, window)
            x = net.add(x, net.convolve(inner, channels, (1, 1), relu=False))
        else:
            x = net.pool(x, "MAX" if relu else "AVERAGE", window, stride, padding)
    x = net.convolve(x, pick(*widths), (1, 1), relu=False)
    if pick(0, 1) or np.prod(x.shape[1:]) > 2000:
        return net.finish(x)
    return net.finish(x, net.dense(net.dense(x, pick(*widths)), pick(*widths), relu=False))
