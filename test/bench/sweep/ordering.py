"""Selection, sorting, scans, suppression and distinct values."""

import numpy as np

from sweep import Case, Make, case

TOP = "y, y1 = TopK(x, k)"
SUM = "y = CumSum(x, axis)"


def make_boxes(count: int, extent: float) -> Make:
    """Of up to 100 by 100, on a square of that extent."""

    def make(random: np.random.Generator) -> np.ndarray:
        corners = random.random((count, 2)) * extent
        return np.concatenate([corners, corners + 10 + 90 * random.random((count, 2))], axis=1)

    return make


def shuffle(count: int, power: float = 1) -> Make:
    """Different numbers from 0 to 1, which leave no doubt about their order."""
    return lambda random: (random.permutation(count) / count) ** power


def suppression(
    name: str,
    count: int,
    classes: int,
    limit: int,
    threshold: float | None = None,
    extent: float = 640,
) -> Case:
    # Under a threshold, a detector gives most boxes next to nothing.
    power = 1 if threshold is None else 400
    return case(
        name,
        f"y = NonMaxSuppression(boxes, scores, limit, iou{', least' if threshold else ''})",
        boxes=(f"f32[1,n={count},4]", make_boxes(count, extent)),
        scores=(f"f32[1,{classes},n={count}]", shuffle(count * classes, power)),
        limit=[limit],
        iou=[0.5],
        **({"least": [threshold]} if threshold else {}),
    )


CASES = [
    case("top_50_of_vocabulary", TOP, x="f32[1,n=151936]", k=[50]),
    case("top_300_of_24000", TOP, x="f32[1,n=24000]", k=[300]),
    case("top_300_of_a_million", TOP, x="f32[1,n=1000000]", k=[300]),
    case("top_300_of_ascending", TOP, x=("f32[1,n=100000]", lambda _: np.arange(100000)), k=[300]),
    case("top_1_of_rows", TOP, x="f32[m=256,n=1000]", k=[1]),
    case("top_5_of_rows", TOP, x="f32[m=256,n=1000]", k=[5]),
    case("top_2_of_8_experts", TOP, x="f32[m=4096,n=8]", k=[2]),
    case("top_8_of_128_experts", TOP, x="f32[m=2048,n=128]", k=[8]),
    case("top_of_columns", "y, y1 = TopK<axis = 0>(x, k)", x="f32[n=1000,m=256]", k=[10]),
    case("top_f64", TOP, x="f64[1,n=100000]", k=[100]),
    case("top_i64", TOP, x="i64[1,n=100000] in 0..1000000", k=[100]),
    case("sort", TOP, x="f32[1,100000]", k=[100000]),
    case("sort_rows", TOP, x="f32[m=512,100]", k=[100]),
    case("sort_f64", TOP, x="f64[1,100000]", k=[100000]),
    case("running_sum", SUM, x="f32[n=1000000] in 0..1", axis=0),
    case("running_sum_of_rows", SUM, x="f32[m=1024,n=1024] in 0..1", axis=1),
    case("running_sum_of_short_rows", SUM, x="f32[m=100000,n=10] in 0..1", axis=1),
    case("running_sum_of_columns", SUM, x="f32[m=1024,n=1024] in 0..1", axis=0),
    case("running_sum_of_points", SUM, x="f32[m=200000,3] in 0..1", axis=0),
    case("running_sum_of_mask", SUM, x="i64[m=8,n=512] in 0..2", axis=1),
    suppression("suppress_100000", 100000, 1, 300),
    suppression("suppress_and_keep_thousands", 20000, 1, 20000, extent=2000),
    suppression("suppress_80_classes", 8400, 80, 100),
    suppression("suppress_80_classes_above", 8400, 80, 100, 0.25),
    suppression("suppress_80_classes_above_little", 8400, 80, 300, 0.001),
    suppression("suppress_200", 200, 1, 100),
    case("unique", "y, y1, y2, y3 = Unique(x)", x="i64[n=200000] in 0..100000"),
    case("unique_of_few", "y, y1, y2, y3 = Unique(x)", x="i64[n=200000] in 0..20"),
    case("unique_floats", "y = Unique<sorted = 0>(x)", x="f32[n=200000]"),
    case("nonzero", "y = NonZero(x)", x="bool[m=1000,n=1000]"),
    case("compress", "y = Compress(x, mask)", x="f32[n=1000000]", mask="bool[n=1000000]"),
]
