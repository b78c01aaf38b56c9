"""Whole layers that are one operator: recurrences, attention and quantized products."""

import numpy as np

from sweep import Case, case


def recurrent(name: str, op: str, x: str, inputs: int, width: int) -> Case:
    rows = width * {"LSTM": 4, "GRU": 3}[op]
    w, r = (f"const f32[1,{rows},{columns}] in -0.1..0.1" for columns in (inputs, width))
    return case(name, f"y = {op}<hidden_size = {width}>(x, w, r)", x=x, w=w, r=r)


def attention(name: str, q: str, k: str, is_causal: int = 0) -> Case:
    return case(name, f"y = Attention<is_causal = {is_causal}>(q, k, v)", q=q, k=k, v=k, opset=23)


# Weights of 7 bits, whose products ONNX Runtime sums exactly on every CPU.
BYTES, WEIGHTS = " in 0..256", " in -64..64"

CASES = [
    recurrent("lstm", "LSTM", "f32[t=100,n=1,128]", 128, 256),
    recurrent("lstm_batch_32", "LSTM", "f32[t=50,n=32,128]", 128, 256),
    recurrent("gru", "GRU", "f32[t=200,n=1,64]", 64, 128),
    attention("attention", "f32[1,12,n=197,64]", "f32[1,12,n=197,64]"),
    attention("attention_causal", "f32[1,8,n=512,64]", "f32[1,2,n=512,64]", is_causal=1),
    attention("attention_one_query", "f32[1,16,1,64]", "f32[1,16,n=2048,64]"),
    case(
        "matmul_integer",
        "y = MatMulInteger(x, w)",
        x=f"u8[n=128,768]{BYTES}",
        w=f"const i8[768,768]{WEIGHTS}",
    ),
    case(
        "conv_integer",
        "y = ConvInteger<pads = [1,1,1,1]>(x, w)",
        x=f"u8[1,64,h=56,w=56]{BYTES}",
        w="const u8[64,64,3,3] in 0..128",
    ),
    case(
        "quantize",
        "y = QuantizeLinear(x, scale, zero)",
        x="f32[n=1000,1000]",
        scale=1 / 64,
        zero=np.uint8(128),
    ),
    case(
        "dequantize",
        "y = DequantizeLinear(x, scale, zero)",
        x=f"u8[n=1000,1000]{BYTES}",
        scale=0.02,
        zero=np.uint8(128),
    ),
]
