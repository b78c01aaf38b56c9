"""Tenon as a backend of the `onnx` package, which its conformance runner accepts."""

from collections.abc import Mapping, Sequence
from itertools import count, takewhile
from typing import Any

import numpy as np
import onnx
from onnx.backend import base

from ._compiler import CompileError, compile
from ._model import MODEL, Model

__all__ = [
    "Backend",
    "PreparedModel",
    "is_compatible",
    "prepare",
    "run_model",
    "run_node",
    "supports_device",
]

Inputs = Mapping[str, Any] | Sequence[Any] | np.ndarray


class PreparedModel(base.BackendRep):
    """Where the compiler must know an input's value or shape, compiling waits for `run`, and is
    repeated when that changes."""

    def __init__(self, proto: onnx.ModelProto, options: Mapping[str, Any]) -> None:
        self._contents, self._options = proto.SerializeToString(), options
        graph = proto.graph
        weights = {tensor.name for tensor in graph.initializer}
        weights |= {tensor.values.name for tensor in graph.sparse_initializer}
        weights |= set(options.get("constants", ()))
        self._input_names = [value.name for value in graph.input if value.name not in weights]
        self._outputs = list(graph.output)
        self._list_names = {
            value.name
            for value in graph.input
            if value.type.WhichOneof("value") in ("sequence_type", "optional_type")
        }
        self._constant_names: set[str] = set()
        self._fixes_shapes = False
        self._key: object = None
        self._model: Model | None = None
        if self._list_names:
            return
        try:
            self._compile({}, {})
        except CompileError as error:
            if not self._learn_from(error):
                raise

    def _learn_from(self, error: CompileError) -> bool:
        """Follows the compiler's advice, and tells whether there was any that is new."""
        asked = {name for name in self._input_names if f"--const {name}=" in str(error)}
        if asked - self._constant_names:
            self._constant_names |= asked
            return True
        if "--shape" in str(error) and not self._fixes_shapes:
            self._fixes_shapes = True
            return True
        return False

    def _compile(self, given: Mapping[str, np.ndarray], lengths: Mapping[str, int | None]) -> Model:
        constants = {name: given[name] for name in sorted(self._constant_names)}
        shapes = {n: x.shape for n, x in given.items() if self._fixes_shapes and n not in constants}
        key = (
            lengths,
            shapes,
            [(name, x.dtype, x.shape, x.tobytes()) for name, x in constants.items()],
        )
        if self._model is None or key != self._key:
            options = dict(self._options)
            options["constants"] = {**options.get("constants", {}), **constants}
            options["shapes"] = {**shapes, **options.get("shapes", {})}
            options["lengths"] = lengths
            self._model, self._key = compile(self._contents, **options), key
        return self._model

    def run(self, inputs: Inputs, **options: Any) -> tuple[Any, ...]:
        """Takes the inputs in order or by name. The outputs can be indexed in both ways too."""
        given: dict[str, np.ndarray] = {}
        lengths: dict[str, int | None] = {}
        for name, value in name_inputs(inputs, self._input_names).items():
            if name in self._list_names and value is None:
                lengths[name] = None
            elif name in self._list_names and isinstance(value, list):
                lengths[name] = len(value)
                given |= {f"{name}.{k}": to_bytes(tensor) for k, tensor in enumerate(value)}
            else:
                given[name] = to_bytes(value)
        while True:
            try:
                model = self._compile(given, lengths)
                break
            except CompileError as error:
                if not self._learn_from(error):
                    raise
        outputs = model._run(MODEL, tuple(given[info.name] for info in model.inputs))
        found = {info.name: array for info, array in zip(model.outputs, outputs, strict=True)}
        if not self._options.get("outputs") and not self._options.get("state"):
            found = {v.name: restore(v.name, v.type, found) for v in self._outputs}
        return base.namedtupledict("Outputs", list(found))(*found.values())


def to_bytes(value: Any) -> np.ndarray:
    """Compiled code takes an array of one of ONNX's small types as its bytes."""
    array = np.asarray(value)
    if array.dtype.name in ("int2", "int4"):
        return array.view(np.int8)
    return array.view(np.uint8) if array.itemsize == 1 and array.dtype.isbuiltin != 1 else array


def restore(name: str, declared: onnx.TypeProto, found: Mapping[str, np.ndarray]) -> Any:
    """An output as the model declares it, from the tensors that compiled code gives."""
    if declared.HasField("optional_type"):
        is_present = name in found or f"{name}.0" in found
        return restore(name, declared.optional_type.elem_type, found) if is_present else None
    if declared.HasField("sequence_type"):
        names = takewhile(found.__contains__, (f"{name}.{k}" for k in count()))
        return [restore(each, declared.sequence_type.elem_type, found) for each in names]
    if declared.tensor_type.elem_type <= onnx.TensorProto.BFLOAT16:
        return found[name]
    dtype = onnx.helper.tensor_dtype_to_np_dtype(declared.tensor_type.elem_type)
    return found[name].view(dtype) if "float" in dtype.name else found[name].astype(dtype)


def name_inputs(inputs: Inputs, names: Sequence[str]) -> dict[str, Any]:
    if not isinstance(inputs, Mapping):
        values = [inputs] if isinstance(inputs, np.ndarray) else inputs
        if len(values) != len(names):
            raise TypeError(f"{len(values)} inputs are given, but the model takes {names}")
        inputs = dict(zip(names, values, strict=True))
    if set(inputs) != set(names):
        raise TypeError(f"the inputs {list(inputs)} are given, but the model takes {names}")
    return dict(inputs)


class Backend(base.Backend):
    @classmethod
    def supports_device(cls, device: str) -> bool:
        return device.partition(":")[0] == "CPU"

    @classmethod
    def is_compatible(cls, model: onnx.ModelProto, device: str = "CPU", **options: Any) -> bool:
        """Whether the device is supported. What a model lacks is for `prepare` to say."""
        return cls.supports_device(device)

    @classmethod
    def prepare(cls, model: onnx.ModelProto, device: str = "CPU", **options: Any) -> PreparedModel:
        """`options` are those of `tenon.compile`."""
        if not cls.supports_device(device):
            raise ValueError(f'the device is "{device}", but must be "CPU"')
        # The conformance runner passes a case's tolerances along.
        return PreparedModel(model, {k: v for k, v in options.items() if k not in ("rtol", "atol")})

    @classmethod
    def run_node(
        cls,
        node: onnx.NodeProto,
        inputs: Any,
        device: str = "CPU",
        outputs_info: Any = None,
        **options: Any,
    ) -> tuple[Any, ...]:
        named = name_inputs(inputs, [name for name in node.input if name])
        given = {name: np.asarray(value) for name, value in named.items()}
        helper = onnx.helper
        declared = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for name, x in given.items()
        ]
        results = [helper.make_empty_tensor_value_info(name) for name in node.output if name]
        version = options.pop("opset_version", onnx.defs.onnx_opset_version())
        model = helper.make_model(
            helper.make_graph([node], "node", declared, results),
            opset_imports=[helper.make_opsetid(node.domain, version)],
        )
        return cls.prepare(model, device, **options).run(given)


is_compatible = Backend.is_compatible
prepare = Backend.prepare
run_model = Backend.run_model
run_node = Backend.run_node
supports_device = Backend.supports_device
