"""Tenon as a backend of the `onnx` package, which its conformance runner accepts."""

from collections.abc import Mapping, Sequence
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
        self._constant_names: set[str] = set()
        self._fixes_shapes = False
        self._key: object = None
        self._model: Model | None = None
        try:
            self._compile({})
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

    def _compile(self, given: Mapping[str, np.ndarray]) -> Model:
        constants = {name: given[name] for name in sorted(self._constant_names)}
        shapes = {n: x.shape for n, x in given.items() if self._fixes_shapes and n not in constants}
        key = shapes, [(name, x.dtype, x.shape, x.tobytes()) for name, x in constants.items()]
        if self._model is None or key != self._key:
            options = dict(self._options)
            options["constants"] = {**options.get("constants", {}), **constants}
            options["shapes"] = {**shapes, **options.get("shapes", {})}
            self._model, self._key = compile(self._contents, **options), key
        return self._model

    def run(self, inputs: Inputs, **options: Any) -> tuple[Any, ...]:
        """Takes the inputs in order or by name. The outputs can be indexed in both ways too."""
        given = name_inputs(inputs, self._input_names)
        while True:
            try:
                model = self._compile(given)
                break
            except CompileError as error:
                if not self._learn_from(error):
                    raise
        outputs = model._run(MODEL, tuple(given[info.name] for info in model.inputs))
        return base.namedtupledict("Outputs", [info.name for info in model.outputs])(*outputs)


def name_inputs(inputs: Inputs, names: Sequence[str]) -> dict[str, np.ndarray]:
    if not isinstance(inputs, Mapping):
        values = [inputs] if isinstance(inputs, np.ndarray) else inputs
        if len(values) != len(names):
            raise TypeError(f"{len(values)} inputs are given, but the model takes {names}")
        inputs = dict(zip(names, values, strict=True))
    if set(inputs) != set(names):
        raise TypeError(f"the inputs {list(inputs)} are given, but the model takes {names}")
    return {name: np.asarray(value) for name, value in inputs.items()}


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
        given = name_inputs(inputs, [name for name in node.input if name])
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
