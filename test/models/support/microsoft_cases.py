"""Single nodes of ONNX Runtime's own operators, with inputs for several sizes."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import onnx
from onnx import helper

Sizes = Mapping[str, int]
Shape = tuple[int | str, ...]

# Batch, tokens, past and total. Some operators take several tokens after a past only for one
# sequence, and none takes a past with a prompt for several.
SIZES: list[Sizes] = [
    {"B": 1, "S": 3, "P": 4, "T": 7},
    {"B": 3, "S": 1, "P": 5, "T": 6},
    {"B": 2, "S": 7, "P": 0, "T": 7},
]
RANDOM = np.random.default_rng(0)


@dataclass(frozen=True)
class Data:
    """An input of the model. `make` takes a generator, the shape and the sizes."""

    shape: Shape
    dtype: Any
    make: Callable[[np.random.Generator, list[int], Sizes], Any]


def real(*shape: int | str, dtype: Any = np.float32) -> Data:
    return Data(shape, dtype, lambda random, extents, _: random.standard_normal(extents))


def whole(low: int, high: int, *shape: int | str, dtype: Any = np.int32) -> Data:
    return Data(shape, dtype, lambda random, extents, _: random.integers(low, high, extents))


def codes(dtype: Any, *shape: int | str) -> Data:
    return whole(np.iinfo(dtype).min, np.iinfo(dtype).max + 1, *shape, dtype=dtype)


def computed(formula: Callable[[Sizes], Any], *shape: int | str) -> Data:
    return Data(shape, np.int32, lambda _, extents, sizes: np.broadcast_to(formula(sizes), extents))


def weights(*shape: int, scale: float = 0.4) -> np.ndarray:
    return np.asarray(RANDOM.standard_normal(shape) * scale, np.float32)


def byte_weights(dtype: Any, *shape: int) -> np.ndarray:
    """Of 7 bits, so that no kernel of ONNX Runtime saturates."""
    low = -64 if dtype == np.int8 else 0
    return np.asarray(RANDOM.integers(low, low + 128, shape), dtype)


def scales(size: float, *shape: int) -> np.ndarray:
    return np.asarray(RANDOM.uniform(size, 2 * size, shape), np.float32)


def get_extent(extent: int | str, sizes: Sizes) -> int:
    """A name may be a product, such as "2*B". To the model that is a dimension of its own."""
    return math.prod(int(sizes.get(part, part)) for part in str(extent).split("*"))


@dataclass
class Case:
    """An array among the inputs is an initializer, and None is left out."""

    operator: str
    inputs: Sequence[Data | np.ndarray | None]
    attributes: dict[str, Any]
    outputs: Sequence[int] = (0,)
    domain: str = "com.microsoft"
    opset: int = 17
    sizes: Sequence[Sizes] = field(default_factory=lambda: SIZES)

    def build(self, prefix: str = "") -> onnx.GraphProto:
        graph = onnx.GraphProto(name="graph")
        names = [f"{prefix}in{k}" * (value is not None) for k, value in enumerate(self.inputs)]
        for name, value in zip(names, self.inputs, strict=True):
            if isinstance(value, Data):
                kind = helper.np_dtype_to_tensor_dtype(np.dtype(value.dtype))
                graph.input.append(helper.make_tensor_value_info(name, kind, value.shape))
            elif value is not None:
                graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(value), name))
        results = [f"{prefix}out{k}" for k in range(max(self.outputs) + 1)]
        if self.operator == "MoEGroupRouter" and 0 not in self.outputs:
            results[0] = ""  # it gives either that or the others
        graph.node.append(
            helper.make_node(self.operator, names, results, domain=self.domain, **self.attributes)
        )
        graph.output.extend(onnx.ValueInfoProto(name=results[k]) for k in self.outputs)
        # ONNX Runtime cannot infer the type of these scores.
        if "MultiHead" in self.operator and 3 in self.outputs:
            graph.output[-1].type.tensor_type.elem_type = onnx.TensorProto.FLOAT
        return graph

    def feed(self, sizes: Sizes, prefix: str = "") -> dict[str, np.ndarray]:
        random = np.random.default_rng(1)
        return {
            f"{prefix}in{k}": np.array(
                value.make(random, [get_extent(e, sizes) for e in value.shape], sizes),
                value.dtype,
            )
            for k, value in enumerate(self.inputs)
            if isinstance(value, Data)
        }


def make_model(graph: onnx.GraphProto, opset: int = 17) -> onnx.ModelProto:
    opsets = [helper.make_opsetid("", opset), helper.make_opsetid("com.microsoft", 1)]
    return helper.make_model(graph, ir_version=10, opset_imports=opsets)


def case(operator: str, *inputs: Any, **attributes: Any) -> Case:
    options = {
        name: attributes.pop(name)
        for name in ("outputs", "domain", "opset", "sizes")
        if name in attributes
    }
    if "softmax_opset" in attributes:
        attributes["opset"] = attributes.pop("softmax_opset")
    return Case(operator, inputs, attributes, **options)


X, IMAGE = real("B", "S", 16), real("B", 4, "T", 6)
I8, U8 = np.int8, np.uint8


def unofficial() -> Iterator[Case]:
    old = {"domain": "", "opset": 8}
    yield case("Affine", X, alpha=1.5, beta=-2.0, **old)
    yield case("Scale", X, scale=0.3, **old)
    yield case("ScaledTanh", X, alpha=1.5, beta=0.4, **old)
    yield case("ParametricSoftplus", X, alpha=1.5, beta=0.4, **old)
    yield case("ThresholdedRelu", X, alpha=0.2, **old)
    yield case("ImageScaler", IMAGE, scale=0.5, bias=[1.0, 2.0, 3.0, 4.0], **old)
    yield case("Crop", IMAGE, border=[1, 2, 0, 1], **old)
    yield case("Crop", IMAGE, border=[1, 2, 0, 0], scale=[3, 2], **old)
    yield case("DynamicSlice", IMAGE, np.array([1]), np.array([-1]), np.array([2]), **old)
    yield case("MeanVarianceNormalization", IMAGE, **old)
    yield case("MeanVarianceNormalization", IMAGE, across_channels=1, normalize_variance=0, **old)
    yield case("LayerNormalization", X, weights(16), weights(16), outputs=(0, 1, 2), **old)
    yield case("SimplifiedLayerNormalization", X, weights(16), outputs=(0, 1), epsilon=0.1, **old)
    yield case("SimplifiedLayerNormalization", real("B", 3, 4), weights(3, 4), axis=1, **old)


def fused() -> Iterator[Case]:
    yield case("Gelu", X)
    yield case("BiasGelu", X, weights(16))
    yield case("FastGelu", X)
    yield case("FastGelu", X, weights(16))
    yield case("QuickGelu", X)
    yield case("QuickGelu", X, alpha=1.0)
    yield case("ScaledSiLU", X, alpha=0.5)
    yield case("ScaledSiLU", X, weights())
    yield case("GatedAdd", X, X, real("B", "S", 1))
    filters = weights(6, 2, 3, 3)
    parameters = {"LeakyRelu": [0.1], "Clip": [-0.2, 0.7], "HardSigmoid": [0.3, 0.4]}
    for name in [*parameters, "Relu", "Tanh", "Sigmoid", "HardSwish"]:
        given = {"activation_params": parameters[name]} if name in parameters else {}
        yield case("FusedConv", IMAGE, filters, weights(6), group=2, activation=name, **given)
    residual = real("B", 6, "T", 6)
    same = {"group": 2, "pads": [2, 1, 2, 1], "dilations": [2, 1], "activation": "Relu"}
    yield case("FusedConv", IMAGE, filters, weights(6), residual, **same)
    yield case("FusedConv", IMAGE, filters, None, residual, **same)
    yield case("FusedConv", IMAGE, filters, group=2, strides=[2, 2], auto_pad="SAME_LOWER")
    factors = {"activation_alpha": 0.3, "activation_beta": 0.6, "activation_gamma": 1.2}
    names = "Relu Tanh Sigmoid LeakyRelu HardSigmoid Elu Selu Softplus Softsign ThresholdedRelu"
    for name in [*names.split(), "ScaledTanh", "ParametricSoftplus"]:
        yield case("FusedGemm", real("S", 5), weights(5, 4), activation=name, **factors)
    flags = {"transA": 1, "transB": 1, "alpha": 0.5, "beta": 2.0}
    yield case("FusedGemm", real(5, "S"), weights(4, 5), weights(4), activation="Relu", **flags)
    yield case("FusedMatMul", X, X, transB=1, alpha=0.25)
    yield case("FusedMatMul", real(16), X, transA=1, transB=1)
    yield case("TransposeMatMul", X, X, transA=1)
    yield case("FusedMatMul", real("S", "B", 2, 5), real("B", 2, 5, 3), transBatchA=1)
    batched = {"transBatchA": 1, "transBatchB": 1, "transA": 1, "transB": 1}
    yield case("FusedMatMul", real(5, "B", 2, "S"), real(3, "B", 2, 5), **batched)


def norms() -> Iterator[Case]:
    row, every = weights(16), (0, 1, 2, 3)
    yield case("SkipLayerNormalization", X, X, row)
    yield case("SkipLayerNormalization", X, X, row, weights(16), weights(16), outputs=every)
    yield case("SkipLayerNormalization", X, real("S", 16), row, None, row, epsilon=0.5)
    yield case("SkipSimplifiedLayerNormalization", X, X, row, weights(16), outputs=every)
    yield case("SkipSimplifiedLayerNormalization", X, real(1, "S", 16), row, outputs=(0, 3))
    yield case("GatedRMSNorm", X, weights(4), X)
    yield case("GatedRMSNorm", X, row, X, activation="sigmoid", epsilon=0.1)
    ids, segments, mask = whole(0, 9, "B", "S"), whole(0, 2, "B", "S"), whole(0, 3, "B", "S")
    words, places, kinds = weights(9, 16), weights(10, 16), weights(2, 16)
    embed = "EmbedLayerNormalization"
    yield case(embed, ids, None, words, places, None, row, row, outputs=(0, 1))
    yield case(embed, ids, segments, words, places, kinds, row, row, mask, outputs=(0, 1, 2))
    tables = [words, places, kinds, row, row]
    for positions in (whole(0, 10, "B", "S"), whole(0, 10, 1, "S")):
        yield case(embed, ids, segments, *tables, None, positions, outputs=(0, 1))
    tables = [byte_weights(U8, *shape) for shape in [(9, 16), (10, 16), (2, 16), (16,), (16,)]]
    factors, zeros = [scales(0.01) for _ in tables], [byte_weights(U8) for _ in tables]
    yield case("Q" + embed, ids, segments, *tables, mask, *factors, *zeros, outputs=(0, 1))
    inputs = [ids, segments, *tables, mask, *factors, *zeros]
    needed = [None if k in (1, 4, 7, 10, 15) else value for k, value in enumerate(inputs)]
    yield case("Q" + embed, *needed, outputs=(0, 1))


def attention() -> Iterator[Case]:
    packed, bias, two = weights(16, 48), weights(48), {"num_heads": 2}
    ends = computed(lambda n: np.maximum(n["S"] - np.arange(n["B"]), 1), "B")
    spans = computed(lambda n: [n["S"]] * n["B"] + [n["S"] // 2] * n["B"], "2*B")
    masks = [ends, spans, whole(0, 2, "B", "S"), whole(0, 2, "B", "S", "S"), whole(0, 1, "B", 1)]
    yield case("Attention", X, packed, None, **two)
    for mask in masks:
        yield case("Attention", X, packed, bias, mask, mask_filter_value=-3.0, **two)
    yield case("Attention", X, packed, bias, ends, qkv_hidden_sizes=[12, 12, 24], scale=0.3, **two)
    past, extra = real(2, "B", 2, "P", 8), real(1, 2, "S", "S")
    causal = {"unidirectional": 1, "outputs": (0, 1), **two}
    seen = whole(1, 2, "B", "T")
    yield case("Attention", X, packed, bias, None, None, extra, **causal)
    yield case("Attention", X, packed, bias, seen, past, **causal)
    for kind, shape in [(I8, ()), (U8, (48,))]:
        product = [codes(U8, "B", "S", 16), byte_weights(kind, 16, 48), bias]
        product += [scales(0.005), scales(0.005, *shape)]
        zeros = [np.array(120, U8), byte_weights(kind, *shape)]
        yield case("QAttention", *product, ends, *zeros, **two)
    yield case("QAttention", *product, seen, *zeros, past, scale=0.1, **causal)

    name, other, cache = "MultiHeadAttention", real("B", "T", 16), real("B", 2, "P", 8)
    every, heads = (0, 1, 2, 3), real("B", 2, "T", 8)
    yield case(name, X, other, real("B", "T", 6), weights(38), ends, **two)
    yield case(name, X, other, other, unidirectional=1, **two)
    yield case(name, X, heads, heads, bias, whole(0, 2, "B", "T"), mask_filter_value=-2.0, **two)
    yield case(name, X, X, X, None, masks[3], extra, mask_filter_value=-2.0, outputs=every, **two)
    extra = real("B", 1, "S", "T")
    causal["outputs"] = (0, 1, 2)
    yield case(name, X, X, X, bias, seen, extra, cache, cache, scale=0.2, **causal)
    fixed, length = real("B", 2, 9, 8), computed(lambda n: n["P"], 1)
    yield case(name, X, X, X, bias, None, None, fixed, fixed, length, **causal)

    name, token = "DecoderMaskedMultiHeadAttention", real("B", 1, 16)
    beams = {"past_present_share_buffer": 1, "outputs": (0, 1, 2), "sizes": SIZES[1:2], **two}
    yield case(name, token, heads, heads, **two)
    state = [token, token, token, seen, real(1, 2, 1, "T"), fixed, fixed, length]
    yield case(name, *state, np.array([1], np.int32), whole(0, 1, "B", 1, 9), bias, **beams)


def language_models() -> Iterator[Case]:
    name, heads = "GroupQueryAttention", {"num_heads": 4, "kv_num_heads": 2, "outputs": (0, 1, 2)}
    q, k, cache = real("B", "S", 64), real("B", "S", 32), real("B", 2, "P", 16)
    total, tables = computed(lambda n: n["T"]), [weights(12, 8), weights(12, 8)]
    last = computed(lambda n: n["T"] - 1 - 2 * np.arange(n["B"]), "B")
    usual, none = [q, k, k, cache, cache, last, total], [None, None]
    yield case(name, *usual, **heads)
    yield case(name, *usual, causal=0, scale=0.1, **heads)
    # What padding sees through a window differs between ONNX Runtime's own kernels.
    even = computed(lambda n: n["T"] - 1, "B")
    unpadded = [q, k, k, cache, cache, even, total]
    yield case(name, *unpadded, *tables, do_rotary=1, local_window_size=2, softcap=1.5, **heads)
    positions = whole(0, 5, "B", "S", dtype=np.int64)
    yield case(name, *usual, *tables, positions, do_rotary=1, rotary_interleaved=1, **heads)
    wide = real("B", 2, "P", 32)
    packed = [real("B", "S", 256), None, None, wide, wide, last, total]
    yield case(name, *packed, *tables, do_rotary=1, **heads)
    yield case(name, *usual, smooth_softmax=1, **heads)
    bias, scores = real("B", 1, "S", "T"), heads | {"outputs": (0, 1, 2, 3)}
    yield case(name, *unpadded, *none, None, bias, weights(4), local_window_size=3, **heads)
    for stage in (1, 2):
        yield case(name, *usual, *none, None, bias, qk_output=stage, softcap=2.0, **scores)
    prompt = [computed(lambda n: n["S"] - 1 - np.arange(n["B"]) // 2 * (n["S"] > 2), "B")]
    prompt.append(computed(lambda n: n["S"]))
    yield case(name, q, k, k, *none, *prompt, *tables, do_rotary=1, local_window_size=2, **heads)
    fixed = real("B", 2, 10, 16)
    yield case(name, q, k, k, fixed, fixed, last, total, *tables, do_rotary=1, **heads)
    empty, whole_cache = real("B", 0, 32), real("B", 2, "T", 16)
    borrowing = [q, empty, empty, whole_cache, whole_cache, even, total, *tables]
    yield case(name, *borrowing, do_rotary=1, **heads | {"outputs": (0,)})
    counts = computed(lambda n: n["S"], "B")
    room = [q, k, k, fixed, fixed, even, computed(lambda n: 10), *tables, *[None] * 7, counts]
    yield case(name, *room, do_rotary=1, **heads)
    for mode, shape in [("PER_TENSOR", (1,)), ("PER_CHANNEL", (1, 2, 1, 16))]:
        quantized = codes(I8, "B", 2, "P", 16)
        inputs = [q, k, k, quantized, quantized, last, total, *[None] * 5]
        modes = {"k_quant_type": mode, "v_quant_type": mode, "kv_cache_bit_width": 8}
        yield case(name, *inputs, scales(0.01, *shape), scales(0.01, *shape), **modes, **heads)


def positions() -> Iterator[Case]:
    name, tables = "RotaryEmbedding", [weights(12, 4), weights(12, 4)]
    ids, heads = whole(0, 12, "B", "S", dtype=np.int64), real("B", 2, "S", 8)
    yield case(name, X, ids, *tables)
    yield case(name, X, whole(0, 5, 1, dtype=np.int64), *tables, interleaved=1, scale=2.0)
    yield case(name, heads, ids, *tables, is_packed_batching=1)
    yield case(name, X, ids, *tables, num_heads=1, rotary_embedding_dim=8)
    short = [weights(12, 2), weights(12, 2)]
    yield case(name, X, ids, *short, num_heads=2, rotary_embedding_dim=4, interleaved=1)
    name, ids = "MRotaryEmbedding", whole(0, 12, 3, "B", "S", dtype=np.int64)
    yield case(name, heads, ids, *tables, mrope_section=[1, 2, 1], scale=0.5)
    tables = [weights(12, 8), weights(12, 8)]
    yield case(name, X, ids, *tables, mrope_section=[5, 2, 1], mrope_layout=1, num_heads=1)


def recurrent() -> Iterator[Case]:
    name, filters, samples = "CausalConvWithState", weights(6, 1, 3), real("B", 6, "S")
    yield case(
        name, samples, filters, weights(6), real("B", 6, 2), activation="silu", outputs=(0, 1)
    )
    split = [real("B", "S", 2, 3), filters, None, real("B", 4, 2, 3)]
    yield case(name, *split, channels_last=1, dilation=2, outputs=(0, 1))
    gate = real("B", "S", 2)
    inputs = [X, X, X, real("B", 2, 8, 8), gate]
    heads = {"q_num_heads": 2, "kv_num_heads": 2, "outputs": (0, 1)}
    yield case("LinearAttention", *inputs, update_rule="gated", **heads)
    yield case("LinearAttentionGate", gate, weights(2), weights(2), gate, outputs=(0, 1))
    for kind, sides, shape in [(I8, 1, ()), (I8, 2, (20,)), (U8, 2, ())]:
        matrices = [byte_weights(kind, sides, 6, 20), byte_weights(kind, sides, 5, 20)]
        zero = np.full((sides, *shape), 0 if kind == I8 else 60, kind)
        state = [real(sides, "B", 5), real(sides, "B", 5), weights(sides, 15)]
        yield case(
            "DynamicQuantizeLSTM",
            *[real("S", "B", 6), *matrices, weights(sides, 40), None],
            *(state if sides == 2 else [None] * 3),
            *[scales(0.005, sides, *shape), zero, scales(0.005, sides, *shape), zero],
            hidden_size=5,
            direction="bidirectional" if sides == 2 else "reverse",
            outputs=(0, 1, 2),
        )


def delta_networks() -> Iterator[Case]:
    name, both = "GatedDeltaNet", {"outputs": (0, 1), "qk_l2_norm": 1}
    key, value, state = real("B", "S", 2, 8), real("B", "S", 4, 3), real("B", 4, 3, 8)
    gate, gates = real("B", "S", 4), {"beta_activation": "sigmoid", **both}
    yield case(name, key, key, value, update_rule="linear", scale=0.5)
    rest = [None, gate, gate, state, weights(4), weights(4)]
    yield case(name, key, key, value, *rest, gate_activation="softplus", **gates)
    rest = [None, real("B*S", 4, 8), real("B*S", 4), state, weights(4), weights(32)]
    gates["gate_activation"] = "kda"
    yield case(name, real("B*S", 44), None, None, *rest, gate_lower_bound=-2.0, **gates)
    key, value, gate = real("T", 2, 8), real("T", 2, 3), real("T", 2)
    offsets = computed(lambda n: [0, 2, 3, n["T"]], 4)
    yield case(name, key, key, value, offsets, gate, gate, real(3, 2, 3, 8), **both)


def branches() -> Iterator[Case]:
    streams, flat, gate = real("B", "S", 2, 16), real("B", "S", 32), real("B", "S", 2)
    yield case("BranchwiseRMSNorm", streams, epsilon=0.1)
    for scale in (weights(16), weights(32), weights(2, 16)):
        yield case("BranchwiseRMSNorm", flat, scale, num_branches=2)
    yield case("HyperConnectionPreMix", streams, gate, reduction_scale=0.5)
    yield case("HyperConnectionPreMix", flat, flat, num_branches=2)
    yield case("HyperConnectionPostMix", streams, X, gate)
    yield case("HyperConnectionPostMix", flat, X, streams, real("B", "S", 2, 2), num_branches=2)
    factors = [weights(2, 16) for _ in range(3)]
    yield case("EngramGate", streams, streams, X, *factors, epsilon=0.1, outputs=(0, 1))


def experts() -> Iterator[Case]:
    tokens, scores = real("T", 8), real("T", 5)
    layers = [weights(5, 6, 8), weights(5, 6), weights(5, 8, 6), weights(5, 8)]
    for name in ["relu", "gelu", "silu", "identity"]:
        yield case("MoE", tokens, scores, *layers, activation_type=name, k=2)
    yield case("MoE", real("B", "S", 8), real("B*S", 5), layers[0], None, layers[2])
    yield case("MoE", real(1, 8), np.zeros((1, 5), np.float32), *layers, k=2)
    name, bias = "MoEGroupRouter", weights(16)
    yield case(name, X, bias, top_k=2, router_sentinel=-5.0)
    yield case(name, X, bias, top_k=3, n_group=4, topk_group=2, group_topk=3)
    yield case(name, real("T", 256), bias, weights(16, 256, scale=0.1), top_k=2, outputs=(1, 2))
    gated: dict[str, Any] = {"activation_alpha": 1.7, "activation_beta": 1.0, "swiglu_limit": 0.8}
    gated |= {"activation_type": "swiglu", "swiglu_fusion": 1, "normalize_routing_weights": 1}
    yield case("MoE", tokens, scores, weights(5, 12, 8), weights(5, 12), *layers[2:], k=3, **gated)


def quantized() -> Iterator[Case]:
    def quantizer(kind: Any, size: float = 0.02) -> list[np.ndarray]:
        return [scales(size), byte_weights(kind)]

    def tensor(kind: Any, *shape: int | str) -> list[Any]:
        return [codes(kind, *shape), *quantizer(kind)]

    for kind, shape in [(I8, ()), (U8, (5,))]:
        b, factor, zero = (
            byte_weights(kind, 16, 5),
            scales(0.01, *shape),
            byte_weights(kind, *shape),
        )
        yield case("DynamicQuantizeMatMul", X, b, factor, zero, weights(5))
        rows = codes(U8, "B", "S", 16)
        yield case("MatMulIntegerToFloat", rows, b, scales(0.1), factor, byte_weights(U8), zero)
        a, sums = tensor(U8, "S", 16), np.arange(5, dtype=np.int32) * 300
        yield case("QGemm", *a, b, factor, zero, sums, alpha=0.7)
        a = tensor(U8, 16, "S")
        result = quantizer(U8, 0.2)
        yield case("QGemm", *a, b.T, factor, zero, sums, *result, transA=1, transB=1, alpha=0.7)
    yield case("DynamicQuantizeMatMul", X, b, factor)
    yield case(
        "MatMulIntegerToFloat", codes(U8, "S", 16), b, scales(0.1), factor, None, None, factor
    )
    yield case("MatMulInteger16", codes(np.int16, "S", 3), whole(-99, 99, 3, 2, dtype=np.int16))
    yield case("QuantizeLinear", X, scales(0.001, 16), np.arange(16, dtype=np.uint16), axis=2)
    yield case("DequantizeLinear", codes(np.int16, "B", 3), scales(0.1), np.array(7, np.int16))
    for kind in (I8, U8):
        x, image, out = tensor(kind, "B", "S", 16), tensor(kind, "B", 4, "T", 6), quantizer(kind)
        yield case("QLinearAdd", *x, *tensor(kind, 16), *quantizer(kind, 0.04))
        yield case("QLinearMul", *x, *tensor(kind, "S", 1), *quantizer(kind, 0.1))
        yield case("QLinearSigmoid", *x[:2], None, scales(0.01), None)
        yield case("QLinearLeakyRelu", *x, *out, alpha=0.2)
        yield case("QLinearConcat", *out, *x, *tensor(kind, "B", "T", 16), axis=-2)
        yield case("QLinearWhere", whole(0, 2, "S", 1, dtype=bool), *x, *tensor(kind, 16), *out)
        last = {"channels_last": int(kind == I8)}
        yield case("QLinearGlobalAveragePool", *image, *out, **last)
        window = {"kernel_shape": [3, 2], "strides": [2, 2], "pads": [1, 0, 1, 1]}
        yield case(
            "QLinearAveragePool", *image, *out, count_include_pad=kind == I8, **window, **last
        )
        yield case("NhwcMaxPool", image[0], ceil_mode=1, **window)
        lowest = np.array(np.iinfo(kind).min, kind)
        opset = 13 if kind == I8 else 12
        yield case("QLinearSoftmax", *x, scales(0.005), lowest, axis=1, softmax_opset=opset)
    yield case("QLinearAveragePool", *image, *out, kernel_shape=[2, 4], strides=[2, 3], ceil_mode=1)
    filters = [byte_weights(I8, 5, 4, 3, 3), scales(0.001, 5), np.zeros(5, I8)]
    for x, is_last in [(image, 0), (tensor(U8, "B", "T", 6, 4), 1)]:
        yield case(
            "QLinearConv", *x, *filters, *out, sums, pads=[1, 1, 0, 0], channels_last=is_last
        )


def tensors() -> Iterator[Case]:
    for metric in ("sqeuclidean", "euclidean"):
        yield case("CDist", real("S", 5), real("T", 5), metric=metric)
    yield case("ExpandDims", X, np.array(-2, np.int32))
    yield case("GatherND", X, whole(0, 1, "T", 2))
    yield case("GridSample", IMAGE, real("B", 3, "S", 2), padding_mode="border", align_corners=1)
    yield case("Pad", X, np.array([0, 1, 2, 1, 0, -3]), weights(1))
    yield case("Pad", X, np.array([[0, 0, 2, 0, 0, 3]]), mode="reflect")
    yield case("Range", np.array([1], np.int32), computed(lambda n: n["T"]), np.array(2, np.int32))
    yield case("Trilu", X, np.array(1), upper=0)
    yield case("UnfoldTensor", IMAGE, dim=2, size=3, step=2)
    yield case("Unique", Data(("T",), np.float32, whole(0, 4).make), outputs=(0, 1, 2))

    def shuffled(random: np.random.Generator, extents: list[int], _: Sizes) -> np.ndarray:
        return np.roll(np.eye(extents[-1]), 1, axis=0) * 5 + random.standard_normal(extents) / 2

    yield case("Inverse", Data(("B", "S", "S"), np.float32, shuffled))
    boxes = Data(("S", 4), np.float32, lambda random, shape, _: random.uniform(-0.1, 1.1, shape))
    for mode, size in [("bilinear", [3, 4]), ("nearest", [1, 5])]:
        inputs = [IMAGE, boxes, computed(lambda n: n["B"] - 1, "S"), np.array(size, np.int32)]
        yield case("CropAndResize", *inputs, mode=mode, extrapolation_value=2.0)


FAMILIES = {
    family.__name__: list(family())
    for family in (
        *(unofficial, fused, norms, attention, language_models),
        *(positions, recurrent, delta_networks, branches, experts, quantized, tensors),
    )
}
