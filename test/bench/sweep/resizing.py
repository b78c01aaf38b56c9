"""Resize and RoiAlign."""

from sweep import Case, case


def resize(name: str, mode: str, x: str, scale: float, more: str = "") -> Case:
    scales = [1.0, 1.0] + [float(scale)] * (x.count(",") - 1)
    return case(name, f'y = Resize<mode = "{mode}"{more}>(x, , scales)', x=x, scales=scales)


CASES = [
    resize("nearest_twice", "nearest", "f32[1,256,h=40,w=40]", 2),
    resize("linear_twice", "linear", "f32[1,64,h=64,w=64]", 2),
    resize("linear_8_times", "linear", "f32[1,21,h=64,w=64]", 8),
    resize("linear_from_1080p", "linear", "f32[1,3,h=1080,w=1920]", 0.25),
    resize("antialiased", "linear", "f32[1,3,h=720,w=1280]", 0.25, ", antialias = 1"),
    resize("cubic", "cubic", "f32[1,3,h=128,w=128]", 2),
    resize("linear_3d", "linear", "f32[1,8,d=16,h=32,w=32]", 2),
    case(
        "roi_align",
        "y = RoiAlign<output_height = 7, output_width = 7, sampling_ratio = 2>(x, boxes, images)",
        x="f32[1,256,h=50,w=50]",
        boxes=("f32[n=100,4]", lambda random: random.random((100, 4)) * 24 + [0, 0, 25, 25]),
        images="i64[n=100] in 0..1",
    ),
]
