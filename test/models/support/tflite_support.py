"""Building small TFLite models, and running them with LiteRT."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from numpy.typing import ArrayLike, DTypeLike

SAME, VALID = schema.Padding.SAME, schema.Padding.VALID
Activation = schema.ActivationFunctionType
# LiteRT's reference kernels define the results of quantized operators.
REFERENCE = OpResolverType.BUILTIN_REF

# The table of options of each operator whose name does not spell it.
OPTIONS = {
    "AVERAGE_POOL_2D": "Pool2D",
    "CONV_3D_TRANSPOSE": "Conv3D",
    "L2_NORMALIZATION": "L2Norm",
    "L2_POOL_2D": "Pool2D",
    "MAX_POOL_2D": "Pool2D",
    "DEPTHWISE_CONV_2D": "DepthwiseConv2D",
    "UNIDIRECTIONAL_SEQUENCE_RNN": "SequenceRNN",
    **dict.fromkeys(["MULTINOMIAL", "RANDOM_STANDARD_NORMAL", "RANDOM_UNIFORM"], "Random"),
    **dict.fromkeys(["MEAN", "SUM", "REDUCE_ALL", "REDUCE_ANY"], "Reducer"),
    **dict.fromkeys(["REDUCE_MAX", "REDUCE_MIN", "REDUCE_PROD"], "Reducer"),
}


def members(enumeration: type) -> dict[str, int]:
    return {name: value for name, value in vars(enumeration).items() if not name.startswith("_")}


@dataclass
class Quantized:
    """An element type with a scale and a zero point, or one of each for each index of `axis`."""

    dtype: DTypeLike
    scale: ArrayLike
    zero_point: ArrayLike = 0
    axis: int = 0


Type = DTypeLike | Quantized


@dataclass
class Tensor:
    index: int
    type: Type
    stored: Any  # the schema's object


def dtype_of(kind: Type) -> np.dtype:
    return np.dtype(kind.dtype if isinstance(kind, Quantized) else kind)


@dataclass
class Graph:
    """A subgraph. Computed tensors are stored with no shape, so a reader has to infer it."""

    model: "Model"
    index: int
    stored: Any
    feeds: list[np.ndarray] = field(default_factory=list)

    def tensor(self, kind: Type, shape: Sequence[int] = (), name: str | None = None) -> Tensor:
        index = len(self.stored.tensors)
        stored = schema.TensorT()
        stored.name = name or f"t{self.index}_{index}"
        stored.shape = list(shape)
        stored.type = getattr(schema.TensorType, dtype_of(kind).name.upper())
        if isinstance(kind, Quantized):
            stored.quantization = schema.QuantizationParametersT()
            scales, zero_points = np.broadcast_arrays(np.ravel(kind.scale), kind.zero_point)
            stored.quantization.scale = scales.tolist()
            stored.quantization.zeroPoint = zero_points.tolist()
            stored.quantization.quantizedDimension = kind.axis
        self.stored.tensors.append(stored)
        return Tensor(index, kind, stored)

    def input(
        self,
        array: np.ndarray,
        kind: Type | None = None,
        name: str | None = None,
        dynamic: Sequence[int] = (),
    ) -> Tensor:
        """An input that is fed `array`. The axes `dynamic` are left open, and stored as 1."""
        shape = [1 if axis in dynamic else extent for axis, extent in enumerate(array.shape)]
        tensor = self.tensor(kind or array.dtype, shape, name)
        if dynamic:
            tensor.stored.shapeSignature = [-1 if a in dynamic else e for a, e in enumerate(shape)]
        self.stored.inputs.append(tensor.index)
        self.feeds.append(array.astype(dtype_of(tensor.type)))
        return tensor

    def constant(
        self, values: ArrayLike, kind: Type | None = None, name: str | None = None
    ) -> Tensor:
        """Python's numbers become i32 or f32."""
        array = np.asarray(values)
        if kind is None and not isinstance(values, np.ndarray | np.generic):
            kind = {"i": np.int32, "f": np.float32, "b": np.bool_}[array.dtype.kind]
        tensor = self.tensor(kind or array.dtype, array.shape, name)
        tensor.stored.buffer = self.model.buffer(array.astype(dtype_of(tensor.type)).tobytes())
        return tensor

    def variable(self, shape: Sequence[int], kind: Type = np.float32) -> Tensor:
        tensor = self.tensor(kind, shape)
        tensor.stored.isVariable = True
        return tensor

    def multiple(
        self, name: str, inputs: Sequence[Any], outputs: Sequence[Type], /, **options: Any
    ) -> list[Tensor]:
        """Adds an operator. An input is a tensor, the values of a constant, or None."""
        operator = schema.OperatorT()
        operator.opcodeIndex = self.model.opcode(name)
        operator.inputs = [
            -1
            if given is None
            else (given if isinstance(given, Tensor) else self.constant(given)).index
            for given in inputs
        ]
        results = [self.tensor(kind) for kind in outputs]
        for result in results:
            result.stored.name = f"{name.lower()}_{self.index}_{result.index}"
        operator.outputs = [result.index for result in results]
        if name == "SHAPE":
            options = {"outType": results[0].stored.type}
        if name in ("ARG_MAX", "ARG_MIN"):
            options = {"outputType": results[0].stored.type}
        wanted = OPTIONS.get(name, name).replace("_", "").lower() + "options"
        for union, suffix in [(schema.BuiltinOptions, ""), (schema.BuiltinOptions2, "2")]:
            for table, number in members(union).items():
                if table.lower() == wanted:
                    setattr(operator, f"builtinOptions{suffix}Type", number)
                    stored = getattr(schema, table + "T")(**options)
                    setattr(operator, f"builtinOptions{suffix}", stored)
                    options = {}
        assert not options, f"{name} has no options"
        self.stored.operators.append(operator)
        return results

    def op(self, name: str, /, *inputs: Any, to: Type | None = None, **options: Any) -> Tensor:
        """An operator with one output, of the type `to` or else that of its first tensor."""
        kind = to or next(given.type for given in inputs if isinstance(given, Tensor))
        return self.multiple(name, inputs, [kind], **options)[0]

    def output(self, *tensors: Tensor) -> None:
        self.stored.outputs += [tensor.index for tensor in tensors]

    def show(self, name: str, /, *inputs: Any, to: Type | None = None, **options: Any) -> Tensor:
        """An operator whose result is an output."""
        self.output(result := self.op(name, *inputs, to=to, **options))
        return result


class Model:
    def __init__(self) -> None:
        self.stored = schema.ModelT(3, [], [], buffers=[schema.BufferT()], signatureDefs=[])
        self.operator_names: list[str] = []
        self.kernels = REFERENCE
        self.main = self.graph()

    def graph(self) -> Graph:
        self.stored.subgraphs.append(stored := schema.SubGraphT([], [], [], []))
        return Graph(self, len(self.stored.subgraphs) - 1, stored)

    def buffer(self, data: bytes) -> int:
        self.stored.buffers.append(schema.BufferT(np.frombuffer(data, np.uint8)))
        return len(self.stored.buffers) - 1

    def opcode(self, name: str) -> int:
        """A name that is no builtin's is that of a custom operator."""
        if name not in self.operator_names:
            code = getattr(schema.BuiltinOperator, name, schema.BuiltinOperator.CUSTOM)
            custom = name if code == schema.BuiltinOperator.CUSTOM else None
            version = 2 if name == "BROADCAST_TO" else 1  # LiteRT has no version 1 of it
            self.stored.operatorCodes.append(
                schema.OperatorCodeT(min(code, 127), custom, version, code)
            )
            self.operator_names.append(name)
        return self.operator_names.index(name)

    def sign(
        self, key: str, graph: Graph, inputs: dict[str, Tensor], outputs: dict[str, Tensor]
    ) -> None:
        maps = [
            [schema.TensorMapT(name, tensor.index) for name, tensor in tensors.items()]
            for tensors in (inputs, outputs)
        ]
        self.stored.signatureDefs.append(schema.SignatureDefT(*maps, key, graph.index))

    def pack(self) -> bytes:
        builder = flatbuffers.Builder()
        builder.Finish(self.stored.Pack(builder), b"TFL3")
        return bytes(builder.Output())

    def save(self, folder: Path) -> Path:
        path = folder / "model.tflite"
        path.write_bytes(self.pack())
        return path


def open_litert(path: Path, kernels: OpResolverType = REFERENCE) -> Interpreter:
    """MediaPipe's operators have no reference kernels, so a model with them goes to XNNPACK."""
    if re.search(rb"Convolution2DTransposeBias|MaxPoolingWithArgmax2D", path.read_bytes()):
        kernels = OpResolverType.AUTO
    return Interpreter(str(path), experimental_op_resolver_type=kernels)


def prepare(interpreter: Interpreter, inputs: Sequence[np.ndarray]) -> None:
    for detail, array in zip(interpreter.get_input_details(), inputs, strict=True):
        interpreter.resize_tensor_input(detail["index"], array.shape, strict=True)
    interpreter.allocate_tensors()


def invoke(interpreter: Interpreter, inputs: Sequence[np.ndarray]) -> list[np.ndarray]:
    for detail, array in zip(interpreter.get_input_details(), inputs, strict=True):
        interpreter.set_tensor(detail["index"], array)
    interpreter.invoke()
    return [interpreter.get_tensor(detail["index"]) for detail in interpreter.get_output_details()]


def run_litert(
    path: Path, inputs: Sequence[np.ndarray], kernels: OpResolverType = REFERENCE
) -> list[np.ndarray]:
    interpreter = open_litert(path, kernels)
    prepare(interpreter, inputs)
    return invoke(interpreter, inputs)


def sample_inputs(path: Path, batch: int = 1, seed: int = 0) -> list[np.ndarray]:
    """Smooth noise for a model's inputs, since white noise drives classifiers to one answer."""
    random = np.random.default_rng(seed)
    inputs = []
    for detail in open_litert(path).get_input_details():
        shape = list(detail["shape"])
        if shape and detail["shape_signature"][0] == -1:
            shape[0] = batch
        waves = np.sin(np.cumsum(random.normal(0, 0.1, shape), axis=None)).reshape(shape)
        if np.issubdtype(dtype := detail["dtype"], np.integer):
            limits = np.iinfo(dtype) if detail["quantization"][0] else np.iinfo(np.uint8)
            waves = limits.min + (waves + 1) / 2 * (limits.max - limits.min)
        inputs.append(waves.astype(dtype))
    return inputs


def assert_matches(
    actual: Sequence[np.ndarray],
    expected: Sequence[np.ndarray],
    tolerance: float,
    steps: int = 0,
    names: Sequence[str] = (),
) -> None:
    """Floats may differ by `tolerance` times the largest magnitude, and integers by `steps`."""
    faults = []
    for position, (have, want) in enumerate(zip(actual, expected, strict=True)):
        name = names[position] if names else f"output {position}"
        if (have.dtype, have.shape) != (want.dtype, want.shape):
            faults.append(f"{name} is {have.dtype}{have.shape}, not {want.dtype}{want.shape}")
            continue
        errors = np.abs(have.astype(np.complex128) - want)
        # The neutral elements of a minimum or a maximum say nothing of the others' size.
        largest = np.abs(want[np.abs(want) < 1e30]).max(initial=0)
        wrong = ~(errors <= (tolerance * largest if want.dtype.kind in "fc" else steps))
        if wrong.any():
            faults.append(f"{name}: {wrong.sum()} of {want.size} are off by up to {errors.max()}")
    assert not faults, "\n".join(faults)
