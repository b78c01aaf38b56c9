"""XLA and IREE as contenders on one thread, for graphs of elementwise operators and joins."""

from collections.abc import Callable
from typing import Any

import iree.compiler
import iree.runtime
import jax
import jax.numpy as jnp
import numpy as np
import onnx
from contenders import Contender, Problem

jax.config.update("jax_cpu_enable_async_dispatch", False)


def split(x: Any, sizes: Any = None, axis: int = 0, num_outputs: int = 0) -> Any:
    return jnp.split(x, num_outputs if sizes is None else np.cumsum(sizes)[:-1].tolist(), axis)


OPERATORS: dict[str, Callable[..., Any]] = {
    "Abs": jnp.abs,
    "Add": jnp.add,
    "Concat": lambda *inputs, axis: jnp.concatenate(inputs, axis),
    "Div": jnp.divide,
    "Max": jnp.maximum,
    "Min": jnp.minimum,
    "Mul": jnp.multiply,
    "Neg": jnp.negative,
    "Pow": lambda x, y: x ** (int(y) if y == int(y) else y),
    "Relu": jax.nn.relu,
    "Reshape": lambda x, shape: x.reshape(shape.tolist()),
    "Sigmoid": jax.nn.sigmoid,
    "Split": split,
    "Sub": jnp.subtract,
    "Tanh": jnp.tanh,
}


def translate(problem: Problem) -> Any:
    """The graph as a jitted function of its inputs."""
    graph = onnx.load(problem.path).graph

    def evaluate(*inputs: Any) -> list[Any]:
        values = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in graph.initializer}
        values.update(zip(problem.inputs, inputs, strict=True))
        for node in graph.node:
            attributes = {attribute.name: attribute.i for attribute in node.attribute}
            result = OPERATORS[node.op_type](*(values[name] for name in node.input), **attributes)
            results = result if len(node.output) > 1 else [result]
            values.update(zip(node.output, results, strict=True))
        return [values[output.name] for output in graph.output]

    return jax.jit(evaluate)


def xla(problem: Problem) -> Contender:
    """Compiled for the exact shapes, with its inputs already on the device."""
    inputs = [jax.device_put(array) for array in problem.inputs.values()]
    function = translate(problem).lower(*inputs).compile()
    return Contender(
        lambda: function(*inputs)[0].block_until_ready(),
        lambda: [np.asarray(output) for output in function(*inputs)],
    )


def iree_cpu(problem: Problem) -> Contender:
    """The same function's StableHLO at -O3 for this CPU, on the synchronous driver."""
    compiled = iree.compiler.compile_str(
        translate(problem).lower(*problem.inputs.values()).as_text(),
        input_type="stablehlo",
        target_backends=["llvm-cpu"],
        extra_args=["--iree-llvmcpu-target-cpu=host", "--iree-opt-level=O3"],
    )
    device = iree.runtime.get_driver("local-sync").create_default_device()
    config = iree.runtime.Config(device=device)
    module = iree.runtime.VmModule.copy_buffer(config.vm_instance, compiled)
    function = iree.runtime.load_vm_module(module, config)["main"]
    inputs = [iree.runtime.asdevicearray(device, array) for array in problem.inputs.values()]
    return Contender(lambda: function(*inputs), lambda: [function(*inputs).to_host()])
