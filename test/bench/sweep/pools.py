"""Sliding and global pools."""

from sweep import Case, case


def pool(name: str, x: str, window: int, pad: int = 0, stride: int = 1) -> Case:
    op = "MaxPool" if name.startswith("max") else "AveragePool"
    rank = x.count(",") - 1
    lists = f"kernel_shape = {[window] * rank}, pads = {[pad] * 2 * rank}"
    return case(name, f"y = {op}<{lists}, strides = {[stride] * rank}>(x)", x=x)


CASES = [
    pool("max_2", "f32[n=32,32,28,28]", 2, stride=2),
    pool("max_3_stride_2", "f32[1,64,h=112,w=112]", 3, pad=1, stride=2),
    pool("max_5", "f32[1,256,h=20,w=20]", 5, pad=2),
    pool("max_13", "f32[1,512,h=19,w=19]", 13, pad=6),
    pool("max_15", "f32[1,32,h=128,w=128]", 15, pad=7),
    pool("max_31_one_channel", "f32[1,1,h=480,w=640]", 31, pad=15),
    pool("max_1d", "f32[1,64,t=16000]", 4, stride=4),
    pool("max_3d", "f32[1,32,d=16,h=56,w=56]", 2, stride=2),
    pool("max_f16", "f16[1,64,h=112,w=112]", 3, pad=1, stride=2),
    pool("average_2_1080p", "f32[1,3,h=1080,w=1920]", 2, stride=2),
    pool("average_3", "f32[1,192,h=35,w=35]", 3, pad=1),
    pool("average_3_small_map", "f32[1,1280,h=8,w=8]", 3, pad=1),
    pool("average_15", "f32[1,32,h=128,w=128]", 15, pad=7),
    pool("average_31", "f32[1,1,h=256,w=256]", 31, pad=15),
    pool("average_1d_25", "f32[n=32,21,t=720]", 25, pad=12),
    case("global_average", "y = GlobalAveragePool(x)", x="f32[n=1,2048,h=7,w=7]"),
    case("global_max", "y = GlobalMaxPool(x)", x="f32[n=1,64,h=112,w=112]"),
    case(
        "max_with_indices",
        "y, y1 = MaxPool<kernel_shape = [2,2], strides = [2,2]>(x)",
        x="f32[1,64,h=112,w=112]",
    ),
    case("local_response", "y = LRN<size = 5>(x)", x="f32[n=1,96,27,27]"),
]
