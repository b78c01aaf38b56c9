"""The backend of torch.compile. Each graph that Dynamo captures is exported at its first call."""

import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch.fx import Graph, GraphModule, Node
from torch.utils._pytree import tree_leaves

from ._cache import compile_cached
from ._model import Model
from .torch import Module, _expose, _to_tensor


def get_example(node: Node) -> Any:
    return node.meta.get("example_value")


def list_memory(values: object) -> list[int]:
    return [x.untyped_storage()._cdata for x in tree_leaves(values) if torch.is_tensor(x)]


def find_base(node: Node) -> Node | None:
    """The operand whose memory a view, or the result of an operator in place, has."""
    own = set(list_memory(get_example(node)))
    operands = node.all_input_nodes
    return next((x for x in operands if own.intersection(list_memory(get_example(x)))), None)


def split_off_views(module: GraphModule) -> tuple[GraphModule, GraphModule]:
    """Compiled code gives dense tensors with memory of their own. Python may go on to write to an
    output that is a view of an input or of another output, or to rely on its strides. So this
    gives the graph to compile, and one that makes the real outputs of the inputs and its results.
    """
    core, rest = Graph(), Graph()
    copies: dict[Node, Node] = {}
    core.graph_copy(module.graph, copies)
    inputs = module.graph.find_nodes(op="placeholder")
    made = {node: rest.placeholder(node.name) for node in inputs}
    computed = rest.placeholder("computed")
    results: list[Node] = []
    outputs = module.graph.output_node()
    seen = list_memory([get_example(node) for node in {*inputs, *outputs.all_input_nodes}])

    def take_result(node: Node) -> Node:
        example = get_example(node)
        taken = rest.call_function(operator.getitem, (computed, len(results)))
        results.append(copies[node])
        if not torch.is_tensor(example):
            return rest.call_method("item", (taken,))
        if (order := example.dim_order()) != tuple(range(example.ndim)):
            results[-1] = core.call_method("permute", (copies[node], order))
            taken = rest.call_method("permute", (taken, [*map(order.index, range(len(order)))]))
        return taken if example.requires_grad else rest.call_method("detach", (taken,))

    def make(node: Node) -> Node:
        if node not in made:
            example = get_example(node)
            is_shared = any(seen.count(memory) > 1 for memory in list_memory(example))
            if not (base := find_base(node) if is_shared else None):
                made[node] = take_result(node)
            elif example is get_example(base):
                made[node] = make(base)
            else:
                made[node] = rest.node_copy(node, make)
        return made[node]

    rest.output(torch.fx.map_arg(outputs.args[0], make))
    core.output(tuple(results))
    return GraphModule(module, core), GraphModule(module, rest)


class Signature(torch.nn.Module):
    """Dynamo passes each dynamic extent as a number. This takes it from its tensor instead, where
    export knows it for a dimension, and holds the `frozen` arguments as weights."""

    def __init__(self, graph: GraphModule, frozen: Mapping[int, torch.Tensor]) -> None:
        super().__init__()
        self.graph = graph
        self.examples = [get_example(node) for node in graph.graph.find_nodes(op="placeholder")]
        for position, tensor in frozen.items():
            self.register_buffer(f"frozen_{position}", tensor.detach())
        axes = {
            str(extent): (position, axis)
            for position, example in enumerate(self.examples)
            if torch.is_tensor(example)
            for axis, extent in enumerate(example.shape)
        }
        self.extents = {
            position: axes[str(example)]
            for position, example in enumerate(self.examples)
            if isinstance(example, torch.SymInt) and str(example) in axes
        }
        self.frozen = list(frozen)
        self.passed = [k for k in range(len(self.examples)) if k not in {*frozen, *self.extents}]

    def list_dynamic_shapes(self) -> list[object]:
        def mark(extent: object) -> object:
            return torch.export.Dim.AUTO if isinstance(extent, torch.SymInt) else None

        examples = (self.examples[position] for position in self.passed)
        return [[*map(mark, x.shape)] if torch.is_tensor(x) else mark(x) for x in examples]

    def forward(self, arguments: Sequence[Any]) -> Any:
        values = dict(zip(self.passed, arguments, strict=True))
        values |= {position: getattr(self, f"frozen_{position}") for position in self.frozen}
        values |= {k: values[tensor].shape[axis] for k, (tensor, axis) in self.extents.items()}
        # A graph that only writes to its inputs would have no outputs, which a model needs.
        return *self.graph(*(values[position] for position in sorted(values))), torch.zeros(())


@dataclass
class Variant:
    """A compiled graph, and what it assumes beyond Dynamo's own guards."""

    model: Model
    layer: Module | None  # with gradients
    inputs: list[int]  # for each input of the model, its position among the graph's
    written: list[int]  # for each of the last outputs, the argument whose next value it is
    frozen: dict[int, tuple[torch.Tensor, int]]  # with their versions
    numbers: dict[int, object]  # those that the export has fixed
    is_random: bool

    def is_stale(self, arguments: Sequence[Any]) -> bool:
        return any(
            arguments[position].data_ptr() != tensor.data_ptr()
            or arguments[position]._version != version
            for position, (tensor, version) in self.frozen.items()
        )

    def __call__(self, arguments: Sequence[Any]) -> Sequence[torch.Tensor]:
        if self.is_random:  # so that torch.manual_seed decides
            self.model.set_seed(int(torch.randint(2**62, ())))
        if self.layer:
            # The backward pass reads the inputs as they were.
            inputs = (
                arguments[k].clone() if k in self.written else torch.as_tensor(arguments[k])
                for k in self.inputs
            )
            results = tree_leaves(self.layer(*inputs))
        else:
            arrays = self.model(*(_expose(arguments[position]) for position in self.inputs))
            results = [*map(_to_tensor, arrays if isinstance(arrays, tuple) else [arrays])]
        for position, value in zip(self.written[::-1], results[::-1], strict=False):
            target = arguments[position]
            with torch.set_grad_enabled(target.grad_fn is not None and torch.is_grad_enabled()):
                target.copy_(value)
        return results


class CompiledGraph:
    def __init__(self, graph: GraphModule, freezes: bool, flags: Sequence[str]) -> None:
        self.graph, self.freezes, self.flags = graph, freezes, list(flags)
        self.core, self.finish = split_off_views(graph)
        self.variants: list[Variant] = []

    def compile(self, arguments: Sequence[Any], frozen: Mapping[int, torch.Tensor]) -> Variant:
        if devices := {x.device.type for x in arguments if torch.is_tensor(x)} - {"cpu"}:
            raise ValueError(f"the tenon backend takes tensors on the CPU, not on {devices.pop()}")
        signature = Signature(self.core, frozen)
        program = torch.export.export(
            signature,
            ([arguments[position] for position in signature.passed],),
            dynamic_shapes=(signature.list_dynamic_shapes(),),
        )
        positions = {f"arguments_{k}": position for k, position in enumerate(signature.passed)}
        grad = [name for name, position in positions.items() if is_tracked(arguments[position])]
        if not any(getattr(get_example(x), "requires_grad", False) for x in self.graph.graph.nodes):
            grad = []
        # A pattern may match what no gradient reaches, where a name would be refused.
        patterns = [f"[a]{name[1:]}" for name in grad]
        model = compile_cached(program, patterns, self.flags, torch.get_num_threads())
        if written := {state.name for state in model.states}:
            kept = {k: tensor for k, tensor in frozen.items() if f"frozen_{k}" not in written}
            return self.compile(arguments, kept)
        inputs = [positions[info.name] for info in model.inputs]
        names = (info.name.removesuffix("_next") for info in model.outputs)
        graphs = (m.graph for m in program.graph_module.modules() if isinstance(m, GraphModule))
        return Variant(
            model,
            Module(model) if grad else None,
            inputs,
            [positions[name] for name in names if name in positions],
            {position: (tensor.detach(), tensor._version) for position, tensor in frozen.items()},
            {k: arguments[k] for k in signature.passed if k not in inputs},
            any(is_random(node) for graph in graphs for node in graph.nodes),
        )

    def __call__(self, *arguments: Any) -> Any:
        if self.freezes:
            self.variants = [each for each in self.variants if not each.is_stale(arguments)]
        for variant in self.variants:
            if all(arguments[k] == number for k, number in variant.numbers.items()):
                try:
                    return self.run(variant, arguments)
                except ValueError as error:
                    if "export" not in str(error):
                        raise
        frozen = {k: x for k, x in enumerate(arguments) if self.freezes and is_frozen_weight(x)}
        self.variants.append(self.compile(arguments, frozen))
        return self.run(self.variants[-1], arguments)

    def run(self, variant: Variant, arguments: Sequence[Any]) -> Any:
        if variant.written:
            memory = list_memory(arguments)
            if any(memory.count(list_memory(arguments[k])[0]) > 1 for k in variant.written):
                return self.graph(*arguments)  # Only PyTorch knows what such a write changes.
        return self.finish(*arguments, variant(arguments))


def is_tracked(value: object) -> bool:
    return torch.is_grad_enabled() and getattr(value, "requires_grad", False)


def is_frozen_weight(value: Any) -> bool:
    is_weight = isinstance(value, torch.nn.Parameter) or hasattr(value, "_dynamo_static_input_type")
    return is_weight and not is_tracked(value) and not value.is_inference()


def is_random(node: Node) -> bool:
    if torch.Tag.nondeterministic_seeded not in getattr(node.target, "tags", ()):
        return False
    given = dict(zip((x.name for x in node.target._schema.arguments), node.args, strict=False))
    is_attention = "attention" in str(node.target)
    return bool(given.get("dropout_p") if is_attention else given.get("train", True))


def backend(
    graph: GraphModule, example_inputs: Sequence[Any], options: Mapping[str, Any] | None = None
) -> Callable[..., Any]:
    settings = {"freezing": False, "flags": (), **(options or {})}
    if unknown := set(settings) - {"freezing", "flags"}:
        raise TypeError(f'the tenon backend has no option "{unknown.pop()}"; use freezing or flags')
    return CompiledGraph(graph, settings["freezing"], settings["flags"])
