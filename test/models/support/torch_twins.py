"""ONNX operators, each beside the PyTorch function that defines its gradient."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch.nn import functional as f

Function = Callable[[torch.Tensor], torch.Tensor]


@dataclass
class Twin:
    """`body` is ONNX text that computes y from x, of [2, 4, 4, 4]. Other names start with t."""

    body: str
    function: Function
    keeps_shape: bool = False


def constant(name: str, text: str) -> str:
    return f"{name} = Constant<value = {text}>() "


def elementwise(node: str, function: Function) -> Twin:
    return Twin(f"y = {node}(x)", function, keeps_shape=True)


def with_transpose(node: str, function: Callable[..., torch.Tensor]) -> Twin:
    body = f"t = Transpose<perm = [0, 1, 3, 2]>(x) y = {node}(x, t)"
    return Twin(body, lambda x: function(x, x.mT), keeps_shape=True)


def over_rows(node: str, function: Callable[..., torch.Tensor]) -> Twin:
    return Twin(
        constant("t", "int64[1] {3}") + f"y = {node}(x, t)", lambda x: function(x, 3, keepdim=True)
    )


def affine(node: str, function: Function, count: int = 2) -> Twin:
    operands = ", t" * count
    return Twin(constant("t", "float[4] {1, 1, 1, 1}") + f"y = {node}(x{operands})", function, True)


ROWS = constant("ta", "int64[1] {3}")
POOL = "<kernel_shape = [2, 2], strides = [2, 2]"
ONES = torch.ones(4)
PLAIN = """abs acos acosh asin asinh atan atanh ceil cos cosh erf exp floor log neg reciprocal relu
    round sigmoid sign sin sinh sqrt tan tanh"""

TWINS = {
    **{name.title(): elementwise(name.title(), getattr(torch, name)) for name in PLAIN.split()},
    "Expm1": elementwise("Expm1", torch.expm1),
    "Log1p": elementwise("Log1p", torch.log1p),
    "Elu": elementwise("Elu<alpha = 1.5>", lambda x: f.elu(x, 1.5)),
    "Celu": elementwise("Celu<alpha = 0.5>", lambda x: f.celu(x, 0.5)),
    "Selu": elementwise("Selu", f.selu),
    "LeakyRelu": elementwise("LeakyRelu<alpha = 0.25>", lambda x: f.leaky_relu(x, 0.25)),
    "ThresholdedRelu": elementwise("ThresholdedRelu", lambda x: f.threshold(x, 1, 0)),
    "Shrink": elementwise("Shrink<bias = 0.5>", f.softshrink),
    "Gelu": elementwise("Gelu", f.gelu),
    "Gelu with tanh": elementwise(
        'Gelu<approximate = "tanh">', lambda x: f.gelu(x, approximate="tanh")
    ),
    "HardSigmoid": elementwise("HardSigmoid<alpha = 0.16666667>", f.hardsigmoid),
    "HardSwish": elementwise("HardSwish", f.hardswish),
    "Mish": elementwise("Mish", f.mish),
    "Swish": elementwise("Swish", f.silu),
    "Softplus": elementwise("Softplus", f.softplus),
    "Softsign": elementwise("Softsign", f.softsign),
    "Softmax": elementwise("Softmax", lambda x: x.softmax(3)),
    "LogSoftmax": elementwise("LogSoftmax", lambda x: x.log_softmax(3)),
    "LRN": elementwise("LRN<size = 3>", lambda x: f.local_response_norm(x, 3)),
    "Clip": Twin(
        constant("tl", "float {-1}") + constant("th", "float {3}") + "y = Clip(x, tl, th)",
        lambda x: x.clamp(-1, 3),
        True,
    ),
    "Clip by a tensor": Twin(
        "t = ReduceMin<keepdims = 0>(x) y = Clip(x, t)", lambda x: x.clamp(x.amin()), True
    ),
    "Pow": Twin(constant("t", "float {2.5}") + "y = Pow(x, t)", lambda x: x**2.5, True),
    "Add": with_transpose("Add", torch.add),
    "Sub": with_transpose("Sub", torch.sub),
    "Mul": with_transpose("Mul", torch.mul),
    "Div": with_transpose("Div", torch.div),
    "Max": with_transpose("Max", torch.maximum),
    "Min": with_transpose("Min", torch.minimum),
    "Max with a constant": Twin(
        constant("t", "float {0}") + "y = Max(x, t)",
        lambda x: torch.maximum(x, torch.tensor(0.0)),
        True,
    ),
    "MatMul": with_transpose("MatMul", torch.matmul),
    "SwiGLU": with_transpose("SwiGLU", lambda a, b: f.silu(a) * b),
    "GeGLU": with_transpose("GeGLU", lambda a, b: f.gelu(a) * b),
    "PRelu": Twin(
        constant("t", "float {0.25}") + "y = PRelu(x, t)",
        lambda x: f.prelu(x, ONES[:1].to(x) / 4),
        True,
    ),
    "ReduceSum": over_rows("ReduceSum", torch.sum),
    "ReduceMean": over_rows("ReduceMean", torch.mean),
    "ReduceProd": over_rows("ReduceProd", torch.prod),
    "ReduceMax": over_rows("ReduceMax", torch.amax),
    "ReduceMin": over_rows("ReduceMin", torch.amin),
    "ReduceLogSumExp": over_rows("ReduceLogSumExp", torch.logsumexp),
    "ReduceLogSum": over_rows("ReduceLogSum", lambda x, axis, keepdim: x.sum(axis, keepdim).log()),
    "ReduceSumSquare": over_rows(
        "ReduceSumSquare", lambda x, axis, keepdim: x.square().sum(axis, keepdim)
    ),
    "ReduceL1": over_rows("ReduceL1", lambda x, axis, keepdim: x.norm(1, axis, keepdim)),
    "ReduceL2": over_rows("ReduceL2", lambda x, axis, keepdim: x.norm(2, axis, keepdim)),
    "CumSum": Twin(constant("t", "int64 {3}") + "y = CumSum(x, t)", lambda x: x.cumsum(3), True),
    "CumProd": Twin(constant("t", "int64 {3}") + "y = CumProd(x, t)", lambda x: x.cumprod(3), True),
    "LogCumSumExp": elementwise("LogCumSumExp<axis = 3>", lambda x: x.logcumsumexp(3)),
    "normalize": Twin(
        ROWS
        + constant("te", "float {1e-12}")
        + "tn = ReduceL2(x, ta) tc = Clip(tn, te) y = Div(x, tc)",
        lambda x: f.normalize(x, dim=3),
        True,
    ),
    "std": Twin(
        ROWS
        + "tm = ReduceMean(x, ta) td = Sub(x, tm) ts = Mul(td, td) "
        + "tv = ReduceMean(ts, ta) y = Sqrt(tv)",
        lambda x: x.std(3, correction=0, keepdim=True),
    ),
    "LpNormalization": elementwise(
        "LpNormalization", lambda x: f.normalize(x, dim=3) * x.ne(0).any(3, keepdim=True)
    ),
    "LayerNormalization": affine("LayerNormalization", lambda x: f.layer_norm(x, [4]) + 1),
    "RMSNormalization": affine("RMSNormalization", lambda x: f.rms_norm(x, [4], eps=1e-5), 1),
    "InstanceNormalization": affine("InstanceNormalization", lambda x: f.instance_norm(x) + 1),
    "GroupNormalization": affine(
        "GroupNormalization<num_groups = 2>", lambda x: f.group_norm(x, 2) + 1
    ),
    "BatchNormalization": affine(
        "BatchNormalization", lambda x: f.batch_norm(x, ONES.to(x), ONES.to(x)) + 1, 4
    ),
    "MaxPool": Twin(f"y = MaxPool{POOL}>(x)", lambda x: f.max_pool2d(x, 2)),
    "AveragePool": Twin(f"y = AveragePool{POOL}>(x)", lambda x: f.avg_pool2d(x, 2)),
    "LpPool": Twin(f"y = LpPool{POOL}, p = 2>(x)", lambda x: f.lp_pool2d(x, 2, 2)),
    "GlobalAveragePool": Twin("y = GlobalAveragePool(x)", lambda x: x.mean([2, 3], True)),
    "GlobalMaxPool": Twin("y = GlobalMaxPool(x)", lambda x: x.amax([2, 3], True)),
    "GlobalLpPool": Twin("y = GlobalLpPool<p = 3>(x)", lambda x: x.norm(3, [2, 3], True)),
    "Conv": Twin(
        "y = Conv<pads = [1, 1, 1, 1], strides = [2, 1]>(x, x)",
        lambda x: f.conv2d(x, x, None, (2, 1), 1),
    ),
    "ConvTranspose": Twin(
        "t = Transpose<perm = [1, 0, 2, 3]>(x) "
        "y = ConvTranspose<strides = [3, 2], dilations = [1, 2]>(x, t)",
        lambda x: f.conv_transpose2d(x, x.transpose(0, 1), stride=(3, 2), dilation=(1, 2)),
    ),
    "Attention": Twin(
        "y = Attention<is_causal = 1>(x, x, x)",
        lambda x: f.scaled_dot_product_attention(x, x, x, is_causal=True),
        True,
    ),
    "Resize": Twin(
        constant("t", "float[4] {1, 1, 2, 1.5}") + 'y = Resize<mode = "linear">(x, "", t)',
        lambda x: f.interpolate(x, scale_factor=(2, 1.5), mode="bilinear"),
    ),
    "Trilu": elementwise("Trilu", torch.triu),
    "Det": Twin("y = Det(x)", lambda x: expand_determinant(x)),
}


def expand_determinant(x: torch.Tensor) -> torch.Tensor:
    """A determinant by Laplace's expansion, a polynomial that is smooth at singular matrices."""
    if x.shape[-1] == 1:
        return x[..., 0, 0]
    minors = [torch.cat([x[..., 1:, :k], x[..., 1:, k + 1 :]], -1) for k in range(x.shape[-1])]
    return torch.stack(
        [(-1) ** k * x[..., 0, k] * expand_determinant(minor) for k, minor in enumerate(minors)]
    ).sum(0)
