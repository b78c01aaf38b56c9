"""Reductions along each kind of axis, softmax and norms."""

from sweep import case

LAYER_NORM = "y = LayerNormalization(x, g, g)"

CASES = [
    case("sum_all", "y = ReduceSum(x)", x="f32[n=4000000] in 0..1"),
    case("sum_rows", "y = ReduceSum(x, axes)", x="f32[n=4096,k=768]", axes=[1]),
    case("sum_short_rows", "y = ReduceSum(x, axes)", x="f32[n=500000,3]", axes=[1]),
    case("sum_columns", "y = ReduceSum(x, axes)", x="f32[n=4096,k=1024]", axes=[0]),
    case("sum_f64", "y = ReduceSum(x, axes)", x="f64[n=2048,512]", axes=[1]),
    case("mean_tokens", "y = ReduceMean(x, axes)", x="f32[b=32,n=128,384]", axes=[1]),
    case("mean_f16", "y = ReduceMean(x, axes)", x="f16[n=2048,768]", axes=[1], tolerance=4e-3),
    case("max_channels", "y = ReduceMax(x, axes)", x="f32[1,80,n=8400]", axes=[1]),
    case("max_rows", "y = ReduceMax(x, axes)", x="f32[n=8400,80]", axes=[1]),
    case("length", "y = ReduceL2(x, axes)", x="f32[n=4096,384]", axes=[1]),
    case("log_sum_exp", "y = ReduceLogSumExp(x, axes)", x="f32[n=256,1000]", axes=[1]),
    case("argmax_vocabulary", "y = ArgMax<axis = 1>(x)", x="f32[n=1,151936]"),
    case("argmax_channels", "y = ArgMax<axis = 1>(x)", x="f32[1,21,h=256,w=256]"),
    case("softmax_tiny", "y = Softmax(x)", x="f32[n=1,10]"),
    case("softmax_scores", "y = Softmax(x)", x="f32[12,n=384,n=384]"),
    case("softmax_pairs", "y = Softmax(x)", x="f32[n=100000,2]"),
    case("softmax_channels", "y = Softmax<axis = 1>(x)", x="f32[1,21,h=256,w=256]"),
    case("log_softmax", "y = LogSoftmax(x)", x="f32[n=32,32000]"),
    case("layer_norm", LAYER_NORM, x="f32[n=512,768]", g="const f32[768]"),
    case("layer_norm_f16", LAYER_NORM, x="f16[n=512,768]", g="const f16[768]", tolerance=4e-3),
    case(
        "rms_norm", "y = RMSNormalization(x, g)", x="f32[n=128,4096]", g="const f32[4096]", opset=23
    ),
    case(
        "instance_norm",
        "y = InstanceNormalization(x, g, g)",
        x="f32[1,32,h=256,w=256]",
        g="const f32[32]",
    ),
    case(
        "group_norm",
        "y = GroupNormalization<num_groups = 32>(x, g, g)",
        x="f32[1,320,h=64,w=64]",
        g="const f32[320]",
    ),
    case(
        "batch_norm",
        "y = BatchNormalization(x, g, g, g, g)",
        x="f32[n=32,64,28,28]",
        g="const f32[64] in 1..2",
    ),
]
