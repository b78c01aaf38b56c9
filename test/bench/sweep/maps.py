"""Elementwise functions, broadcasts and conversions."""

from sweep import case

MILLION = "f32[n=1000,1000]"
POSITIVE = f"{MILLION} in 0.1..9"
GATES = """i, f, g, o = Split<axis = 1, num_outputs = 4>(x); si = Sigmoid(i); sf = Sigmoid(f);
    tg = Tanh(g); so = Sigmoid(o); kept = Mul(sf, c); new = Mul(si, tg); y1 = Add(kept, new);
    tc = Tanh(y1); y = Mul(so, tc)"""

CASES = [
    case("add_tiny", "y = Add(a, b)", a="f32[n=16]", b="f32[n=16]"),
    case("add_huge", "y = Add(a, b)", a="f32[n=16000000]", b="f32[n=16000000]"),
    case("add_f16", "y = Add(a, a)", a="f16[n=1000,1000]"),
    case("add_bf16", "h = Cast<to = 16>(a); w = Cast<to = 1>(h); y = Add(w, a)", a=MILLION),
    case("scale_channels", "y = Mul(a, b)", a="f32[n=8,256,h=14,w=14]", b="f32[n=8,256,1,1]"),
    case("all_pairs", "y = Sub(a, b)", a="f32[n=1000,1,3]", b="f32[1,m=500,3]"),
    case(
        "pixels_1080p",
        "f = Cast<to = 1>(x); y = Sub(f, m)",
        x="u8[h=1080,w=1920,3] in 0..256",
        m="const f32[3]",
    ),
    case("where", "c = Greater(a, b); y = Where(c, a, b)", a=MILLION, b=MILLION),
    case("divide_i64", "y = Div(a, b)", a="i64[n=200000] in 0..1e9", b="i64[n=200000] in 1..999"),
    case("exp", "y = Exp(x)", x=MILLION),
    case("log", "y = Log(x)", x=POSITIVE),
    case("power", "y = Pow(x, e)", x=POSITIVE, e=2.2),
    case("root", "y = Sqrt(x)", x=POSITIVE),
    case("sine", "y = Sin(x)", x=MILLION),
    case("sigmoid", "y = Sigmoid(x)", x=MILLION),
    case("tanh", "y = Tanh(x)", x=MILLION),
    case("gelu", "y = Gelu(x)", x=MILLION),
    case("mish", "y = Mish(x)", x=MILLION),
    case("lstm_gates", GATES, x="f32[n=64,2048]", c="f32[n=64,512]"),
]
