"""Models of one matmul or convolution, in each type that has micro-kernels of its own."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import onnx
from onnx_support import add_weights, parse

RANDOM = np.random.default_rng(0)


@dataclass(frozen=True)
class Layer:
    make: Callable[[], onnx.ModelProto]
    flags: tuple[str, ...] = ()


def make_weights(kind: str, *shape: int) -> dict[str, np.ndarray]:
    if kind == "int8":
        return {"w": RANDOM.integers(-128, 128, shape, np.int8)}
    return {"w": RANDOM.standard_normal(shape, np.float32)}


def make_matmul(kind: str, rows: int | str) -> onnx.ModelProto:
    op = "MatMulInteger" if kind == "int8" else "MatMul"
    model = parse(f"({kind}[{rows}, 384] x) => (y) {{ y = {op}(x, w) }}")
    return add_weights(model, make_weights(kind, 384, 384))


def make_convolution(kind: str, channels: int = 96, groups: int = 1) -> onnx.ModelProto:
    """Of 3x3, between tensors with their channels last, as inside a network."""
    op = "ConvInteger" if kind == "int8" else "Conv"
    model = parse(f"""({kind}[1, 22, 26, {channels}] x) => (y) {{
        planes = Transpose<perm = [0, 3, 1, 2]>(x)
        sums = {op}<group = {groups}>(planes, w)
        y = Transpose<perm = [0, 2, 3, 1]>(sums) }}""")
    return add_weights(model, make_weights(kind, channels, channels // groups, 3, 3))


DIRECT, BF16 = ("--no-winograd",), ("--precision", "bf16")
INT4, BYTE_ROWS = ("--quantize", "int4"), ("--precision", "int8")

LAYERS = {
    "f32 matmul": Layer(lambda: make_matmul("float", 240)),
    "f32 3x3": Layer(lambda: make_convolution("float"), DIRECT),
    "int8 matmul": Layer(lambda: make_matmul("int8", 240)),
    "int8 3x3": Layer(lambda: make_convolution("int8")),
    "bf16 matmul": Layer(lambda: make_matmul("float", 240), BF16),
    "bf16 3x3": Layer(lambda: make_convolution("float"), BF16),
    "int8 x 4-bit matmul": Layer(lambda: make_matmul("float", 240), INT4 + BYTE_ROWS),
    "int8 x 8-bit matmul": Layer(
        lambda: make_matmul("float", 240), ("--quantize", "int8", *BYTE_ROWS)
    ),
    "f32 x 4-bit matmul": Layer(lambda: make_matmul("float", 240), INT4),
    "f32 depthwise": Layer(lambda: make_convolution("float", groups=96)),
    "int8 depthwise": Layer(lambda: make_convolution("int8", groups=96)),
    "f32, one row": Layer(lambda: make_matmul("float", 1)),
    "int8, one row": Layer(lambda: make_matmul("int8", 1)),
    "int8 x 4-bit, one row": Layer(lambda: make_matmul("float", 1), INT4 + BYTE_ROWS),
    "f32 x 4-bit, one row": Layer(lambda: make_matmul("float", 1), INT4),
}
