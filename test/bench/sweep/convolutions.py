"""Convolutions in one to three dimensions: dense, grouped, depthwise, dilated and transposed."""

from sweep import Case, case


def conv(
    name: str, x: str, w: str, pad: int = 0, stride: int = 1, dilation: int = 1, group: int = 1
) -> Case:
    op = "ConvTranspose" if name.startswith("transposed") else "Conv"
    rank = w.count(",") - 1
    steps = f"strides = {[stride] * rank}, dilations = {[dilation] * rank}"
    nodes = f"y = {op}<pads = {[pad] * 2 * rank}, {steps}, group = {group}>(x, w)"
    return case(name, nodes, x=x, w=f"const {w}", tolerance=4e-3 if "f16" in x else 1e-3)


CASES = [
    conv("tiny", "f32[n=1,1,28,28]", "f32[8,1,5,5]"),
    conv("stem", "f32[1,3,h=224,w=224]", "f32[64,3,7,7]", pad=3, stride=2),
    conv("patches", "f32[n=1,3,224,224]", "f32[768,3,16,16]", stride=16),
    conv("3x3", "f32[1,64,h=56,w=56]", "f32[64,64,3,3]", pad=1),
    conv("3x3_batch_32", "f32[n=32,128,14,14]", "f32[128,128,3,3]", pad=1),
    conv("3x3_small_map", "f32[n=1,512,7,7]", "f32[512,512,3,3]", pad=1),
    conv("3x3_stride_2", "f32[1,64,h=56,w=56]", "f32[128,64,3,3]", pad=1, stride=2),
    conv("3x3_1080p", "f32[1,3,h=1080,w=1920]", "f32[8,3,3,3]", pad=1),
    conv("3x3_from_3_channels", "f32[1,3,h=224,w=224]", "f32[64,3,3,3]", pad=1),
    conv("3x3_to_3_channels", "f32[1,64,h=256,w=256]", "f32[3,64,3,3]", pad=1),
    conv("3x3_to_1_channel", "f32[1,32,h=256,w=256]", "f32[1,32,3,3]", pad=1),
    conv("blur_1080p", "f32[1,1,h=1080,w=1920]", "f32[1,1,5,5]", pad=2),
    conv("1x1", "f32[1,256,h=56,w=56]", "f32[64,256,1,1]"),
    conv("1x1_widening", "f32[1,16,h=112,w=112]", "f32[96,16,1,1]"),
    conv("3x3_f16", "f16[1,64,h=56,w=56]", "f16[64,64,3,3]", pad=1),
    conv("1x1_f16", "f16[1,256,h=28,w=28]", "f16[512,256,1,1]"),
    conv("dilated_2", "f32[1,128,h=32,w=32]", "f32[128,128,3,3]", pad=2, dilation=2),
    conv("dilated_24", "f32[1,256,h=33,w=33]", "f32[256,256,3,3]", pad=24, dilation=24),
    conv("dilated_36", "f32[n=1,256,28,28]", "f32[256,256,3,3]", pad=36, dilation=36),
    conv("groups_of_4", "f32[1,128,h=56,w=56]", "f32[128,4,3,3]", pad=1, group=32),
    conv("groups_of_8", "f32[1,256,h=28,w=28]", "f32[256,8,3,3]", pad=1, group=32),
    conv("groups_of_32", "f32[1,256,h=28,w=28]", "f32[256,32,3,3]", pad=1, group=8),
    conv("depthwise_3", "f32[1,144,h=56,w=56]", "f32[144,1,3,3]", pad=1, group=144),
    conv("depthwise_3_f16", "f16[1,144,h=56,w=56]", "f16[144,1,3,3]", pad=1, group=144),
    conv("depthwise_5_stride_2", "f32[1,240,h=28,w=28]", "f32[240,1,5,5]", 2, 2, group=240),
    conv("depthwise_7", "f32[1,96,h=56,w=56]", "f32[96,1,7,7]", pad=3, group=96),
    conv("depthwise_7_small_map", "f32[1,768,h=7,w=7]", "f32[768,1,7,7]", pad=3, group=768),
    conv("depthwise_13", "f32[1,512,h=7,w=7]", "f32[512,1,13,13]", pad=6, group=512),
    conv("depthwise_31", "f32[1,256,h=14,w=14]", "f32[256,1,31,31]", pad=15, group=256),
    conv("depthwise_doubling", "f32[1,32,h=112,w=112]", "f32[64,1,3,3]", pad=1, group=32),
    conv("1d", "f32[1,80,t=3000]", "f32[384,80,3]", pad=1),
    conv("1d_waveform", "f32[1,1,t=160000]", "f32[128,1,10]", stride=5),
    conv("1d_dilated", "f32[1,64,t=8000]", "f32[64,64,7]", pad=15, dilation=5),
    conv("1d_filter", "f32[1,1,t=160000]", "f32[1,1,255]", pad=127),
    conv("1d_depthwise_31", "f32[1,256,t=500]", "f32[256,1,31]", pad=15, group=256),
    conv("3d", "f32[1,32,d=16,h=28,w=28]", "f32[32,32,3,3,3]", pad=1),
    conv("3d_depthwise", "f32[1,48,d=16,h=28,w=28]", "f32[48,1,3,3,3]", pad=1, group=48),
    conv("transposed_2x2", "f32[1,128,h=64,w=64]", "f32[128,64,2,2]", stride=2),
    conv("transposed_4x4", "f32[1,256,h=16,w=16]", "f32[256,128,4,4]", pad=1, stride=2),
    conv("transposed_to_3_channels", "f32[1,64,h=128,w=128]", "f32[64,3,4,4]", pad=1, stride=2),
    conv("transposed_3x3_to_3", "f32[1,64,h=128,w=128]", "f32[64,3,3,3]", pad=1, stride=2),
    conv("transposed_1d", "f32[1,256,t=200]", "f32[256,128,16]", pad=4, stride=8),
]
