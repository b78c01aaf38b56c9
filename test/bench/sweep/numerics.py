"""Functions of f64, Fourier transforms, determinants, sampling and scatters."""

import numpy as np

from sweep import Case, case

DFT = "y = DFT(x)"
FOLD = "y = Col2Im<strides = [{0}, {0}]>(x, image, block)"
GRID = "y = GridSample(x, grid)"
FILL_ROWS = """y = Loop(count, always, x) <body = fill (int64 i, bool go, float[?,?] old) => (
    bool again, float[?,?] new) {
        again = Identity(go); where = Reshape(i, shape); row = GatherND(old, where)
        changed = Add(row, one); new = ScatterND(old, where, changed) }>"""


def function(name: str, values: str = "-2..2") -> Case:
    return case(
        f"{name.lower()}_f64", f"y = {name}(x)", x=f"f64[n=200000] in {values}", tolerance=1e-12
    )


CASES = [
    *map(function, ["Tanh", "Exp", "Sigmoid", "Sin", "Cos"]),
    function("Log", "0.01..100"),
    case("pow_f64", "y = Pow(x, z)", x="f64[n=200000] in 0.1..9", z="f64[n=200000]"),
    case("dft_1024", DFT, x="f32[m=64,n=1024,1]"),
    case("dft_1000", DFT, x="f32[m=64,n=1000,2]"),
    case("dft_prime_257", DFT, x="f32[m=64,n=257,2]"),
    case("dft_prime_4093", DFT, x="f32[m=1,n=4093,1]"),
    case("dft_prime_4093_batch", DFT, x="f32[m=16,n=4093,2]"),
    case("dft_65536", DFT, x="f32[m=1,n=65536,2]"),
    case("det_3", "y = Det(x)", x="f32[m=10000,3,3]"),
    case("det_8", "y = Det(x)", x="f32[m=2000,8,8] in -1..1"),
    case("det_32", "y = Det(x)", x="f32[m=64,n=32,n=32] in -0.5..0.5"),
    case("det_256", "y = Det(x)", x="f32[n=256,n=256] in -0.18..0.18", tolerance=1e-2),
    case("grid_features", GRID, x="f32[1,64,h=96,w=96]", grid="f32[1,h=96,w=96,2] in -1..1"),
    case("grid_picture", GRID, x="f32[1,3,h=512,w=512]", grid="f32[1,h=512,w=512,2] in -1..1"),
    case("grid_plane", GRID, x="f32[n=1024,1,32,32]", grid="f32[n=1024,9,9,2] in -1..1"),
    case("grid_points", GRID, x="f32[8,32,h=80,w=80]", grid="f32[8,n=300,4,2] in -1..1"),
    case("fold_32", FOLD.format(16), x="f32[n=1,3072,225]", image=[256, 256], block=[32, 32]),
    case("fold_3", FOLD.format(1), x="f32[n=1,576,2916]", image=[56, 56], block=[3, 3]),
    case(
        "scatter_in_a_loop",
        FILL_ROWS,
        x="f32[n=512,256]",
        count=512,
        always=np.array(True),
        shape=[1, 1],
        one=1.0,
    ),
    case(
        "scatter_into_a_result",
        "r = Relu(x); y = ScatterND(r, where, rows)",
        x="f32[n=2048,256]",
        where=("i64[8,1]", lambda _: np.arange(8) * 9),
        rows="f32[8,256]",
    ),
]
