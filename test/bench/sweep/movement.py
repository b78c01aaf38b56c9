"""Operators that only move elements, by fixed patterns or by indices."""

from sweep import case


def transpose(*order: int) -> str:
    return f"y = Transpose<perm = {list(order)}>(x)"


CASES = [
    case("transpose_square", transpose(1, 0), x="f32[m=2048,n=2048]"),
    case("transpose_heads", transpose(0, 2, 1, 3), x="f32[b=8,n=197,12,64]"),
    case("transpose_to_planes", transpose(2, 0, 1), x="u8[h=1080,w=1920,3] in 0..256"),
    case("transpose_to_pixels", transpose(0, 2, 3, 1), x="f32[1,64,h=112,w=112]"),
    case("transpose_f16", transpose(1, 0), x="f16[m=1000,n=1000]"),
    case(
        "pixel_shuffle",
        'y = DepthToSpace<blocksize = 4, mode = "CRD">(x)',
        x="f32[1,48,h=180,w=320]",
    ),
    case("space_to_depth", "y = SpaceToDepth<blocksize = 2>(x)", x="f32[1,3,h=640,w=640]"),
    case("concat_channels", "y = Concat<axis = 1>(a, a)", a="f32[1,128,h=80,w=80]"),
    case(
        "concat_short_rows",
        "y = Concat<axis = 1>(a, b)",
        a="f32[n=200000,j=2]",
        b="f32[n=200000,k=3]",
    ),
    case("split", "y, y1, y2 = Split<axis = 1, num_outputs = 3>(x)", x="f32[n=512,2304]"),
    case(
        "every_other",
        "y = Slice(x, a, b, axes, by)",
        x="f32[3,h=1080,w=1920]",
        a=[0, 0],
        b=[9999, 9999],
        axes=[1, 2],
        by=[2, 2],
    ),
    case(
        "pad_reflect",
        'y = Pad<mode = "reflect">(x, pads)',
        x="f32[1,32,h=128,w=128]",
        pads=[0, 0, 4, 4] * 2,
    ),
    case("tile", "y = Tile(x, times)", x="f32[n=100,256]", times=[8, 4]),
    case("triangle", "y = Trilu(x)", x="f32[n=1024,n=1024]"),
    case(
        "embedding",
        "y = Gather(table, x)",
        table="const f32[30000,384]",
        x="i64[n=2048] in 0..30000",
    ),
    case(
        "gather_columns",
        "y = Gather<axis = 1>(a, x)",
        a="f32[m=256,4096]",
        x="i64[n=1000] in 0..4096",
    ),
    case(
        "gather_elements",
        "y = GatherElements<axis = 1>(a, x)",
        a="f32[n=512,1024]",
        x="i64[n=512,k=512] in 0..1024",
    ),
    case(
        "one_hot",
        "y = OneHot(x, depth, values)",
        x="i64[n=1024] in 0..1000",
        depth=1000,
        values=[0.0, 1.0],
    ),
    case("nonzero", "y = NonZero(x)", x="bool[m=512,n=512]"),
    case("compress", "y = Compress<axis = 0>(a, x)", a="f32[n=25200,85]", x="bool[n=25200]"),
]
