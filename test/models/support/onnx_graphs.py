"""Random ONNX graphs, with attributes off their defaults and awkward values.

A graph is a few short chains of operators, every result of which is an output. ONNX Runtime runs
each node as it is added, so an operator sees real values, and one that it refuses is left out.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper
from onnx_support import open_session

AWKWARD = [0, -0.0, 1, -1, 0.5, -0.5, 2.5, 3, 1e-20, 90, -90, 1e6]


@dataclass
class Tensor:
    name: str
    values: np.ndarray
    exact: bool  # whether every correct engine has these very numbers

    @property
    def shape(self) -> tuple[int, ...]:
        return self.values.shape

    @property
    def rank(self) -> int:
        return self.values.ndim


class Unsuitable(Exception):
    pass


def require(condition: object) -> None:
    if not condition:
        raise Unsuitable


def declare(
    name: str, values: np.ndarray, shape: Sequence[int | str] | None
) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(values.dtype), shape)


@dataclass
class Graph:
    random: np.random.Generator
    opset: int
    is_dynamic: bool
    nodes: list[onnx.NodeProto] = field(default_factory=list)
    weights: list[onnx.TensorProto] = field(default_factory=list)
    inputs: list[Tensor] = field(default_factory=list)
    outputs: list[Tensor] = field(default_factory=list)

    def pick(self, *choices: Any) -> Any:
        return choices[self.random.integers(len(choices))]

    def between(self, low: int, high: int, count: int | None = None) -> Any:
        return self.random.integers(low, high + 1, count).tolist()

    def flag(self) -> int:
        return self.between(0, 1)

    def axis(self, x: Tensor) -> int:
        require(x.rank)
        return self.between(-x.rank if self.opset >= 11 else 0, x.rank - 1)

    def sample(self, shape: Sequence[int], dtype: Any = np.float32) -> np.ndarray:
        if np.dtype(dtype).kind != "f":
            return self.random.integers(0 if dtype == np.uint8 else -9, 10, shape).astype(dtype)
        return self.random.normal(size=shape).astype(dtype)

    def input(
        self, shape: Sequence[int], dtype: Any = np.float32, extras: Sequence[float] = ()
    ) -> Tensor:
        values = self.sample(shape, dtype)
        if extras:
            is_awkward = self.random.random(shape) < 0.2
            values = np.where(is_awkward, self.random.choice(extras, shape), values).astype(dtype)
        self.inputs.append(Tensor(f"x{len(self.inputs)}", values, True))
        return self.inputs[-1]

    def build(
        self,
        nodes: Sequence[onnx.NodeProto],
        inputs: Sequence[onnx.ValueInfoProto],
        outputs: Sequence[onnx.ValueInfoProto],
    ) -> onnx.ModelProto:
        used = {name for node in nodes for name in node.input}
        weights = [weight for weight in self.weights if weight.name in used]
        graph = helper.make_graph(nodes, "graph", inputs, outputs, weights)
        return helper.make_model(
            graph, ir_version=10, opset_imports=[helper.make_opsetid("", self.opset)]
        )

    def op(
        self, kind: str, *operands: Any, exact: bool = False, results: int = 1, **attributes: Any
    ) -> Tensor:
        """An operand is a tensor, the values of a weight, or None."""
        names, tensors = [], {}
        for operand in operands:
            if isinstance(operand, Tensor):
                tensors[operand.name] = operand
            elif operand is not None:
                self.weights.append(
                    numpy_helper.from_array(np.asarray(operand), f"w{len(self.weights)}")
                )
            names.append(
                ""
                if operand is None
                else operand.name
                if isinstance(operand, Tensor)
                else self.weights[-1].name
            )
        outputs = [f"{kind}_{len(self.nodes)}_{number}" for number in range(results)]
        node = helper.make_node(kind, names, outputs, **attributes)
        inputs = [declare(name, x.values, x.shape) for name, x in tensors.items()]
        try:
            model = self.build([node], inputs, [onnx.ValueInfoProto(name=name) for name in outputs])
            values = open_session(model, log_level=4).run(
                None, {name: x.values for name, x in tensors.items()}
            )
        except Exception as refusal:
            raise Unsuitable from refusal
        require(all(0 < array.size < 20_000 and array.ndim <= 6 for array in values))
        exact = exact and all(x.exact for x in tensors.values())
        self.nodes.append(node)
        self.outputs += [Tensor(*pair, exact) for pair in zip(outputs, values, strict=True)]
        return self.outputs[-results]

    def check(
        self, results: Sequence[np.ndarray], subscripts: dict[str, Any] | None = None
    ) -> None:
        """`results` are the outputs, or the parts of them that `subscripts` take."""
        for actual, y in zip(results, self.outputs, strict=True):
            sizes = np.abs(y.values[np.isfinite(y.values)].astype(float))
            # One huge element must not excuse the others.
            slack = 0 if y.exact else 3e-5 * np.clip(sizes.max(initial=0), 1, 100)
            relative = 0 if y.exact else 1e-4
            expected = y.values[subscripts[y.name]] if subscripts else y.values
            np.testing.assert_allclose(
                actual, expected, relative, slack, err_msg=y.name, strict=True
            )

    def finish(self) -> onnx.ModelProto:
        def get_shape(x: Tensor) -> list[int | str]:
            """Channels are static, as in real models."""
            return [
                f"{x.name}_{axis}" if self.is_dynamic and axis != 1 else extent
                for axis, extent in enumerate(x.shape)
            ]

        inputs = [declare(x.name, x.values, get_shape(x)) for x in self.inputs]
        return self.build(
            self.nodes, inputs, [declare(y.name, y.values, None) for y in self.outputs]
        )


Maker = Callable[[Graph, Tensor], Tensor]
MAKERS: list[Maker] = []


def maker(function: Maker) -> Maker:
    MAKERS.append(function)
    return function


def require_tame(x: Tensor) -> None:
    """ONNX leaves open what orderings make of a NaN, and sums of unlike sizes cancel by chance."""
    require(x.values.dtype == np.float32 and np.abs(x.values).max() < 1e3)


def like(g: Graph, x: Tensor) -> np.ndarray:
    shape = [extent if g.flag() and not g.is_dynamic else 1 for extent in x.shape]
    return g.sample(shape[g.between(0, x.rank) :], x.values.dtype.type)


def window(g: Graph, x: Tensor, dilates: bool = True) -> dict[str, Any]:
    count = x.rank - 2
    require(1 <= count <= 3)
    sizes = g.between(1, 3, count)
    attributes = {"kernel_shape": sizes, "strides": g.between(1, 3, count)}
    dilations = g.between(1, 2, count) if dilates and g.flag() else [1] * count
    spans = [(size - 1) * step + 1 for size, step in zip(sizes, dilations, strict=True)]
    require(all(span <= extent for span, extent in zip(spans, x.shape[2:], strict=True)))
    if dilations != [1] * count:
        attributes["dilations"] = dilations
    elif g.flag() and all(np.less_equal(attributes["strides"], sizes)):
        return {**attributes, "auto_pad": g.pick("SAME_UPPER", "SAME_LOWER", "VALID")}
    return {**attributes, "pads": [g.between(0, size - 1) for size in sizes * 2]}


@maker
def smooth(g: Graph, x: Tensor) -> Tensor:
    require(x.values.dtype.kind == "f" and not np.isinf(x.values).any())
    kind, names = g.pick(
        *((kind, "") for kind in "Tanh Sigmoid Erf Atan Softsign".split()),
        *((kind, "") for kind in "Softplus Relu Abs Neg Asinh".split()),
        ("Elu", "alpha"), ("Celu", "alpha"), ("Selu", "alpha gamma"), ("LeakyRelu", "alpha"),
        ("HardSigmoid", "alpha beta"), ("HardSwish", ""), ("Mish", ""), ("Gelu", ""),
    )  # fmt: skip
    require(x.exact or np.abs(x.values).max() < 50)
    return g.op(kind, x, **{name: g.pick(0.3, 1.7) for name in names.split()})


@maker
def steep(g: Graph, x: Tensor) -> Tensor:
    require(x.exact and x.values.dtype.kind == "f")
    kind = g.pick(*"Exp Log Sqrt Reciprocal Sin Cos Acos Atanh Cosh Floor Ceil Round".split())
    return g.op(kind, x, exact=kind in ("Floor", "Ceil", "Round", "Sqrt", "Reciprocal"))


@maker
def arithmetic(g: Graph, x: Tensor) -> Tensor:
    kind, other = g.pick("Add", "Sub", "Mul", "Div", "Max", "Min", "Mod", "PRelu"), like(g, x)
    if kind in ("Div", "Mod"):
        other = np.where(other == 0, 7, other).astype(other.dtype)
    if kind == "Mod":
        require(x.exact)
        return g.op(kind, x, other, exact=True, fmod=1 if other.dtype.kind == "f" else g.flag())
    # A product may be fused with a sum that follows, or merged with another.
    return g.op(kind, x, other, exact=kind in ("Max", "Min") or other.dtype.kind != "f")


@maker
def quotient_made_whole(g: Graph, x: Tensor) -> Tensor:
    require(x.exact)
    require_tame(x)
    divisor = np.float32(g.pick(3, 7, 49, 61, 255))
    multiples = g.input(x.shape, np.int32)
    multiples.values *= int(divisor)
    quotients = g.op("Div", g.op("Cast", multiples, to=1, exact=True), divisor, exact=True)
    moved = g.pick(movement, slicing, padding, indexing)(g, quotients)
    return g.op("Floor", moved, exact=True)


@maker
def decision(g: Graph, x: Tensor) -> Tensor:
    require(x.exact)
    require(not np.signbit(x.values[x.values == 0]).any())  # ONNX Runtime's Where loses that sign
    limit = x.values.flat[g.between(0, x.values.size - 1)]
    condition = g.op(g.pick("Less", "LessOrEqual", "Greater", "Equal"), x, limit, exact=True)
    return g.op("Where", condition, x, like(g, x), exact=True)


@maker
def conversion(g: Graph, x: Tensor) -> Tensor:
    require(x.exact and np.abs(x.values.astype(float)).max() < 100)
    return g.op("Cast", x, to=g.pick(1, 6, 7, 11), exact=True)


@maker
def clip(g: Graph, x: Tensor) -> Tensor:
    require(not np.isnan(x.values).any())
    low, high = (g.pick(None, value) for value in g.sample([2], x.values.dtype.type))
    if g.opset >= 11:
        return g.op("Clip", x, low, high, exact=True)
    return g.op("Clip", x, exact=True, min=low and float(low), max=high and float(high))


@maker
def reduction(g: Graph, x: Tensor) -> Tensor:
    kind = g.pick(*"Sum Mean Max Min L1 L2 SumSquare LogSumExp".split())
    if x.values.dtype.kind == "f" or kind in ("L2", "LogSumExp"):
        require_tame(x)
    require(x.rank)
    axes = (g.random.permutation(x.rank)[: g.between(1, x.rank)] - x.rank * g.flag()).tolist()
    options: dict[str, Any] = {"keepdims": g.flag(), "exact": kind in ("Max", "Min")}
    if g.opset >= (13 if kind == "Sum" else 18):
        return g.op("Reduce" + kind, x, axes, **options)
    return g.op("Reduce" + kind, x, axes=axes, **options)


@maker
def ranking(g: Graph, x: Tensor) -> Tensor:
    require(x.exact)
    require_tame(x)
    axis = g.axis(x)
    if g.flag():
        count = [g.between(1, x.shape[axis])]
        return g.op("TopK", x, count, axis=axis, largest=g.flag(), results=2, exact=True)
    kind = g.pick("ArgMax", "ArgMin")
    return g.op(kind, x, axis=axis, keepdims=g.flag(), select_last_index=g.flag(), exact=True)


@maker
def along_axis(g: Graph, x: Tensor) -> Tensor:
    require_tame(x)
    kind, axis = g.pick("Softmax", "LogSoftmax", "LpNormalization", "CumSum"), g.axis(x)
    if kind == "CumSum":
        return g.op(kind, x, axis, exclusive=g.flag(), reverse=g.flag())
    require(x.exact)
    return g.op(kind, x, axis=axis, **({"p": g.pick(1, 2)} if kind[1] == "p" else {}))


@maker
def normalization(g: Graph, x: Tensor) -> Tensor:
    require_tame(x)
    require(x.rank >= 3 and x.exact)
    kind = g.pick("Batch", "Instance", "Layer", "RMS", "LRN")
    scale, bias, mean, deviation = g.sample([4, x.shape[1]])
    if kind == "LRN":
        return g.op(kind, x, size=g.pick(1, 3, 5), alpha=0.3, beta=0.6, bias=1.5)
    if kind in ("Layer", "RMS"):
        require(g.opset >= 17)
        axis = g.axis(x)
        return g.op(kind + "Normalization", x, g.sample(x.shape[axis:]), axis=axis, epsilon=0.1)
    statistics = [mean, deviation**2] if kind == "Batch" else []
    return g.op(kind + "Normalization", x, scale, bias, *statistics, epsilon=0.1)


@maker
def convolution(g: Graph, x: Tensor) -> Tensor:
    require(x.values.dtype == np.float32 and not (np.abs(x.values) > 1e3).any())
    attributes = window(g, x)
    groups, sizes = g.pick(1, x.shape[1]), attributes["kernel_shape"]
    features = g.between(1, 5)
    bias = g.pick(None, g.sample([groups * features]))
    if g.flag():
        weights = g.sample([groups * features, x.shape[1] // groups, *sizes])
        return g.op("Conv", x, weights, bias, group=groups, **attributes)
    if "pads" in attributes:
        attributes["output_padding"] = [g.between(0, step - 1) for step in attributes["strides"]]
    weights = g.sample([x.shape[1], features, *sizes])
    return g.op("ConvTranspose", x, weights, bias, group=groups, **attributes)


@maker
def pooling(g: Graph, x: Tensor) -> Tensor:
    require_tame(x)
    kind = g.pick("MaxPool", "AveragePool", "LpPool")
    attributes = window(g, x)
    # A dilated window may lie wholly in the padding, where nothing is specified.
    if "dilations" in attributes:
        del attributes["pads"]
    if "auto_pad" not in attributes and g.opset >= 22:
        attributes["ceil_mode"] = g.flag()
    if kind != "MaxPool":
        extra = {"p": g.between(1, 3)} if kind == "LpPool" else {"count_include_pad": g.flag()}
        return g.op(kind, x, **attributes, **extra)
    maxima = g.op(kind, x, exact=True, results=1 + x.exact, **attributes)
    if not x.exact or "pads" not in attributes or "dilations" in attributes:
        return maxima
    attributes.pop("ceil_mode", None)
    return g.op("MaxUnpool", maxima, g.outputs[-1], x.shape, exact=True, **attributes)


@maker
def product(g: Graph, x: Tensor) -> Tensor:
    require_tame(x)
    require(x.rank)
    if x.rank != 2:
        return g.op("MatMul", x, g.sample([x.shape[-1], *g.between(1, 40, g.flag())]))
    flips, columns = g.between(0, 1, 2), g.between(1, 40)
    weights = g.sample([x.shape[1 - flips[0]], columns])
    options = {"transA": flips[0], "transB": flips[1], "alpha": 0.5, "beta": g.pick(0.0, -2.0)}
    return g.op("Gemm", x, weights.T if flips[1] else weights, g.sample([columns]), **options)


@maker
def resizing(g: Graph, x: Tensor) -> Tensor:
    require_tame(x)
    require(x.rank == 4)
    mode = g.pick("nearest", "linear", "cubic")
    # A nearest point is well defined only if the scale is exact.
    factors = [0.5, 0.75, 1.5, 2, 4] + [0.53, 0.7, 1.3] * (mode != "nearest")
    scales = np.array([1, 1, g.pick(*factors), g.pick(*factors)], np.float32)
    sizes = (scales * np.array(x.shape, np.float32)).astype(np.int64)
    # ONNX Runtime copies a tensor whose shape stays, whatever the scales are.
    require(all(sizes[2:] != x.shape[2:]))
    if g.opset < 11:
        return g.op("Resize", x, scales, mode=mode)
    mapping = g.pick("half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric")
    options = {"mode": mode, "coordinate_transformation_mode": mapping}
    if mode == "nearest":
        require(mapping != "align_corners")
        options["nearest_mode"] = g.pick("floor", "ceil", "round_prefer_floor", "round_prefer_ceil")
    elif mode == "cubic":
        options.update(exclude_outside=g.flag(), cubic_coeff_a=g.pick(-0.5, -0.75))
    nothing = np.array([], np.float32)
    given = [scales] if mode == "nearest" or g.flag() else [nothing, sizes]
    return g.op("Resize", x, nothing, *given, **options)


@maker
def attention(g: Graph, _: Tensor) -> Tensor:
    batch, heads, group, queries, keys, past, size = g.between(1, 4, 7)
    q = g.input([batch, heads * group, queries, size])
    k, v, past_k, past_v = (
        g.sample([batch, heads, count, size]) for count in (keys, keys, past, past)
    )
    caches = g.pick([], [past_k, past_v])
    # ONNX Runtime never masks a single query that has a past, as if it came with a single key.
    require(queries > 1 or keys == 1 or not caches)
    mask = g.sample([queries, keys + past * bool(caches)])
    options = {"is_causal": g.flag(), "softcap": g.pick(0.0, 1.5), "scale": g.pick(None, 0.7)}
    return g.op(
        "Attention",
        q,
        k,
        v,
        g.pick(None, mask, mask > 0),
        *caches,
        results=1 + len(caches),
        **options,
    )


@maker
def slicing(g: Graph, x: Tensor) -> Tensor:
    start, end = (g.pick(g.between(-9, 9), g.between(-9, 9), -(2**62), 2**62) for _ in range(2))
    return g.op("Slice", x, [start], [end], [g.axis(x)], [g.pick(1, 2, 3, -1, -2)], exact=True)


@maker
def padding(g: Graph, x: Tensor) -> Tensor:
    mode = g.pick("constant", "edge", "reflect", "wrap")
    require(x.rank)
    pads = [g.between(0, min(2, extent - 1)) for extent in x.shape * 2]
    fill = x.values.dtype.type(3) if mode == "constant" else None
    require(mode != "wrap" or g.opset >= 19)
    return g.op("Pad", x, pads, fill, mode=mode, exact=True)


@maker
def movement(g: Graph, x: Tensor) -> Tensor:
    require(x.rank)
    kind = g.pick("Transpose", "Flatten", "Reshape", "Tile", "Concat", "Trilu", "Split")
    operands, options = {
        "Transpose": ([], {"perm": g.random.permutation(x.rank).tolist()}),
        "Flatten": ([], {"axis": g.axis(x)}),
        "Reshape": ([g.pick([-1], [0, -1], [0, 1, -1, 1])], {}),
        "Tile": ([g.between(1, 2, x.rank)], {}),
        "Concat": ([x], {"axis": g.axis(x)}),
        "Trilu": ([g.between(-2, 2)], {"upper": g.flag()}),
        "Split": ([], {"axis": g.axis(x), "num_outputs": 2, "results": 2}),
    }[kind]
    return g.op(kind, x, *operands, exact=True, **options)


@maker
def indexing(g: Graph, x: Tensor) -> Tensor:
    axis = g.axis(x)
    length = x.shape[axis]
    if g.flag():
        indices = g.random.integers(-length, length, g.between(1, 3, g.between(0, 2)))
        return g.op("Gather", x, indices, axis=axis, exact=True)
    indices = g.random.integers(-length, length, [g.between(1, extent) for extent in x.shape])
    if g.flag():
        return g.op("GatherElements", x, indices, axis=axis, exact=True)
    require_tame(x)
    how = g.pick("add", "mul", "max", "min")
    return g.op("ScatterElements", x, indices, g.sample(indices.shape), axis=axis, reduction=how)


@maker
def quantization(g: Graph, x: Tensor) -> Tensor:
    require(x.exact)
    require_tame(x)
    scale, zero = np.float32(g.pick(0.25, 0.037)), g.pick(np.int8(-3), np.uint8(130))
    return g.op("DequantizeLinear", g.op("QuantizeLinear", x, scale, zero, exact=True), scale, zero)


def generate(seed: int) -> Graph:
    random = np.random.default_rng(seed)
    g = Graph(random, int(random.choice([10, 12, 13, 17, 19, 22, 23, 24])), seed % 3 == 0)
    while len(g.nodes) < 8:
        dtype = g.pick(*[np.float32] * 6, np.float64, np.int32, np.int64, np.uint8)
        extras = g.pick([], AWKWARD[:8], AWKWARD, [np.nan, np.inf, -np.inf, 0], [np.nan])
        shape = [g.pick(1, 2, 3, 4, 5, 7, 8, 17) for _ in range(g.pick(1, 2, 2, 3, 4, 4, 4))]
        x = g.input(shape, dtype, extras if np.dtype(dtype).kind == "f" else [])
        for _ in range(5):
            try:
                x = g.pick(*MAKERS)(g, x)
            except Unsuitable:
                continue
    return g
