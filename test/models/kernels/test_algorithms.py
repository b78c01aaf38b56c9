"""Sorting, scans and suppression, on each of their kernels' paths, against NumPy and ORT."""

import itertools

import numpy as np
import pytest
from loaded_model import TYPES, LoadedModel, guarded
from onnx_support import assert_same, open_session, parse, run_onnxruntime, save
from support import inspect, node, run_model, tenon, write_graph

each_width = pytest.mark.parametrize("width", [16, 64])
REAL_TYPES = [name for name in TYPES if not name.startswith("complex")]


def draw(name, shape, random):
    """Any bits at all, among which are NaNs of both signs, and the values at the type's edges."""
    dtype = TYPES[name]
    if name == "bool":
        return random.random(shape) < 0.5
    values = random.integers(0, 256, (*shape, dtype.itemsize), np.uint8).view(dtype)[..., 0]
    if name[0] in "iu":
        edges = [np.iinfo(dtype).min, np.iinfo(dtype).max, 0, 1]
    else:
        edges = [0.0, -0.0, np.inf, -np.inf, np.nan]
    return np.where(
        random.random(shape) < 0.1, random.choice(np.array(edges, dtype), shape), values
    )


def rank(x, largest):
    if x.dtype.kind not in "iub":
        with np.errstate(invalid="ignore"):
            x = np.where(np.isnan(x.astype(float)), np.inf, x.astype(float))
    if largest:
        x = -x if x.dtype.kind == "f" else ~x
    return np.argsort(x, axis=-1, kind="stable").astype(np.int32)


def compile_selection(name, largest, folder, width):
    """Its second input only says how many are wanted."""
    inputs = {"x": (name, ["rows", "n"]), "room": ("u8", ["k"])}
    nodes = [node("sort", "x", "y", count="k", largest=largest)]
    path = write_graph(folder / "top.json", inputs, nodes, ["y"])
    model = LoadedModel(path, folder, "--vector-bytes", width)
    return lambda x, count: model(guarded(x), np.zeros(count, np.uint8))


@pytest.mark.parametrize(("number", "name"), list(enumerate(REAL_TYPES)))
def test_selection_from_every_type(number, name, tmp_path):
    largest = number % 2 == 0
    select = compile_selection(name, largest, tmp_path, [16, 32, 64][number % 3])
    random = np.random.default_rng(number)
    for length in 0, 1, 3, 16, 33, 65, 257, 700, 5003:
        x = draw(name, (3, length), random)
        for count in {min(wanted, length) for wanted in (0, 1, 8, 9, 70, 600, length)}:
            assert_same(select(x, count), [rank(x, largest)[:, :count]])


@each_width
@pytest.mark.parametrize(("name", "largest"), [("f32", True), ("i64", False)])
def test_selection_from_rows_that_defeat_a_first_bound(name, largest, width, tmp_path):
    select = compile_selection(name, largest, tmp_path, width)
    steps = np.arange(20_011)
    rows = [steps, steps * 0, steps // 5000, steps % 7]
    # All the best are in one of the groups that the kernel deals a row into.
    rows += [np.where(steps % period == 3, steps, 0) for period in (16, 112, 608)]
    x = np.concatenate([rows, np.negative(rows)]).astype(TYPES[name])
    edge = np.full((1, len(steps)), np.inf if largest else np.iinfo(np.int64).min, x.dtype)
    x = np.concatenate([x, edge])
    for count in 1, 5, 50, 300:
        assert_same(select(x, count), [rank(x, largest)[:, :count]])


@pytest.mark.parametrize("flags", [["--threads", 1], ["--threads", 3], ["--reference"]])
def test_sorts_of_static_shapes(flags, tmp_path):
    shapes = [(40, 2), (40, 8), (0, 5), (21, 100), (37, 3000), (70_000,)]
    inputs = {f"x{n}": ("f32", list(shape)) for n, shape in enumerate(shapes)}
    nodes = [node("sort", x, f"{x}_all") for x in inputs]
    nodes += [node("sort", x, f"{x}_best", count=2, largest=True) for x in inputs]
    path = write_graph(tmp_path / "m.json", inputs, nodes, [n["outputs"][0] for n in nodes])
    arrays = [draw("f32", shape, np.random.default_rng(0)) for shape in shapes]
    expected = [rank(x, False) for x in arrays] + [rank(x, True)[..., :2] for x in arrays]
    assert_same(run_model(path, arrays, tmp_path, *flags), expected)


def test_selection_needs_memory_only_for_what_is_wanted(tmp_path):
    nodes = [node("sort", "x", "y", count=50, largest=True)]
    path = write_graph(tmp_path / "m.json", {"x": ("f32", [1, 1_000_000])}, nodes, ["y"])
    assert 0 < inspect(path)["arena"]["size"] < 8192


FUNCTIONS = {"add": np.add, "mul": np.multiply, "min": np.minimum, "max": np.maximum}


def scan(x, function, axis, exclusive, is_reversed):
    wide = np.moveaxis(x if x.dtype.kind in "iub" else x.astype(float), axis, 0)
    wide = wide[::-1] if is_reversed else wide
    totals = FUNCTIONS[function].accumulate(wide, axis=0, dtype=wide.dtype)
    if exclusive:
        low, high = (False, True) if x.dtype == bool else (-np.inf, np.inf)
        if x.dtype.kind in "iu":
            low, high = np.iinfo(x.dtype).min, np.iinfo(x.dtype).max
        totals = np.roll(totals, 1, axis=0)
        totals[:1] = {"add": 0, "mul": 1, "min": high, "max": low}[function]
    return np.moveaxis(totals[::-1] if is_reversed else totals, 0, axis).astype(x.dtype)


@pytest.mark.parametrize(("number", "name"), list(enumerate(REAL_TYPES)))
def test_scans_of_every_type(number, name, tmp_path):
    random = np.random.default_rng(number)
    ways = [
        (function, 1, bool((number + turn) & 1), bool((number + turn) & 2))
        for turn, function in enumerate(FUNCTIONS)
    ]
    nodes = [
        node("scan", "x", function, function=function, axis=axis, exclusive=e, reversed=r)
        for function, axis, e, r in ways
    ]
    path = write_graph(tmp_path / "m.json", {"x": (name, ["a", "n", "b"])}, nodes, list(FUNCTIONS))
    model = LoadedModel(path, tmp_path, "--vector-bytes", [16, 32, 64][number % 3])
    for shape in [(2, 0, 3), (2, 3, 0), (3, 1, 1), (3, 16, 1), (4, 75, 1), (2, 9, 3), (3, 5, 1100)]:
        x = draw(name, shape, random)
        if name[0] == "f" or name == "bf16":
            # These have exact sums and products.
            x = random.choice([-2, -1, 0.5, 1, np.nan], shape, p=[0.2, 0.3, 0.2, 0.297, 0.003])
            x = x.astype(TYPES[name])
        with np.errstate(over="ignore"):
            for have, way in zip(model(guarded(x)), ways, strict=True):
                want = scan(x, *way)
                assert have.dtype == want.dtype
                np.testing.assert_array_equal(
                    *(y.astype(float) if name == "bf16" else y for y in (have, want))
                )


@pytest.mark.parametrize("flags", [[], ["--reference"]])
def test_scans_of_static_shapes(flags, tmp_path):
    ways = list(itertools.product(["add"], [0, 1, 2], [False, True], [False, True]))
    nodes = [
        node("scan", "x", f"y{n}", function=function, axis=axis, exclusive=e, reversed=r)
        for n, (function, axis, e, r) in enumerate(ways)
    ]
    outputs = [one["outputs"][0] for one in nodes]
    path = write_graph(tmp_path / "m.json", {"x": ("f32", [4, 30, 5])}, nodes, outputs)
    x = np.random.default_rng(0).integers(-9, 9, (4, 30, 5)).astype("f")
    assert_same(run_model(path, [x], tmp_path, *flags), [scan(x, *way) for way in ways])


def test_long_running_sums_are_rounded_once_with_any_threads(tmp_path):
    nodes = [node("scan", "x", "y", function="add", axis=1)]
    path = write_graph(tmp_path / "m.json", {"x": ("f32", [3, "n", "b"])}, nodes, ["y"])
    for shape in (3, 500_000, 1), (3, 5000, 130):
        x = np.random.default_rng(0).random(shape, np.float32)
        alone, shared = (run_model(path, [x], tmp_path, "--threads", n) for n in (1, 4))
        assert_same(alone, shared)
        np.testing.assert_allclose(alone[0], np.cumsum(x, 1, float), rtol=2**-24 * 1.001)


def make_boxes(random, batch, count, extent):
    corners = random.random((batch, count, 2)) * extent
    # Some are given by their other corners, and some have no area.
    sizes = random.integers(-40, 40, (batch, count, 2))
    return np.concatenate([corners, corners + sizes], axis=2).astype("f")


SUPPRESSION = """(float[b,n,4] boxes, float[b,c,n] scores, int64[1] most, float[1] iou{}) =>
    (int64[k,3] y) {{ y = NonMaxSuppression(boxes, scores, most, iou{}) }}"""


@each_width
@pytest.mark.parametrize("least", [None, 0.6])
def test_suppression(least, width, tmp_path):
    model = parse(SUPPRESSION.format(*([", float[1] least", ", least"] if least else ["", ""])))
    compiled = LoadedModel(save(model, tmp_path), tmp_path, "--vector-bytes", width)
    session, random = open_session(model), np.random.default_rng(0)
    # Crowds need more boxes ranked than at first, and the last three keep enough to need the tree.
    for batch, classes, count, extent, most, iou in [
        (1, 1, 1, 10, 5, 0.5),
        (2, 19, 3, 10, 2, 0.1),
        (2, 3, 70, 60, 0, 0.5),
        (2, 3, 70, 60, 1000, 0.3),
        (1, 2, 3000, 5, 40, 0.05),
        (1, 2, 9000, 900, 2**40, 0.3),
        (2, 1, 9000, 2000, 1500, 0.0),
        (1, 1, 9001, 300, 3000, 0.5),
    ]:
        inputs = {
            "boxes": make_boxes(random, batch, count, extent),
            "scores": random.integers(0, 500, (batch, classes, count)).astype("f") / 500,
            "most": np.int64([most]),
            "iou": np.float32([iou]),
        } | ({"least": np.float32([least])} if least else {})
        assert_same(compiled(*map(guarded, inputs.values())), session.run(None, inputs))


def test_suppression_of_what_is_not_finite_is_as_defined(tmp_path):
    inputs = {"boxes": ("f32", [1, "n", 4]), "scores": ("f32", [1, 2, "n"])}
    inputs |= {"iou": ("f32", []), "most": ("i64", []), "least": ("f32", [])}
    nodes = [
        node("suppress", "boxes scores iou most", "all", most="n"),
        node("suppress", "boxes scores iou most least", "above", most="n"),
    ]
    path = write_graph(tmp_path / "m.json", inputs, nodes, ["all", "above"])
    model, random = LoadedModel(path, tmp_path), np.random.default_rng(0)

    def spoil(x):
        odd = random.choice(np.float32([np.nan, np.inf, -np.inf, 1e30, -0.0]), x.shape)
        return np.where(random.random(x.shape) < 0.03, odd, x)

    for iou, most, least in (0.2, 9999, -np.inf), (-1, 9999, 0), (np.nan, 900, np.nan), (0, -3, 0):
        arrays = [spoil(make_boxes(random, 1, 3000, 700)), spoil(random.random((1, 2, 3000), "f"))]
        arrays += [np.array(iou, "f"), np.array(most), np.array(least, "f")]
        assert_same(model(*arrays), run_model(path, arrays, tmp_path, "--reference"))


def test_the_classes_of_a_detector_share_their_kernels(tmp_path):
    def build(classes):
        nodes = "".join(
            f"""label{n} = Constant<value = int64 {{{n}}}>()  own{n} = Gather(scores, label{n})
            passes{n} = Greater(own{n}, half)  kept{n} = Compress(own{n}, passes{n})
            some{n} = Compress<axis = 1>(boxes, passes{n})  row{n} = Unsqueeze(kept{n}, axes)
            y{n} = NonMaxSuppression(some{n}, row{n}, most, half) """
            for n in range(classes)
        )
        return parse(
            f"""(float[1,300,4] boxes, float[30,300] scores) => (int64[k,3] y)
            <float half = {{0.5}}, int64[2] axes = {{0, 1}}, int64[1] most = {{20}}> {{ {nodes}
            y = Concat<axis = 0>({", ".join(f"y{n}" for n in range(classes))}) }}"""
        )

    def count_kernels(classes):
        listing = tenon("compile", save(build(classes), tmp_path), "--emit", "fuse").stdout
        return listing.count("func.func private")

    assert count_kernels(30) <= count_kernels(20) + 20
    random = np.random.default_rng(0)
    inputs = {"boxes": make_boxes(random, 1, 300, 100), "scores": random.random((30, 300), "f")}
    actual = run_model(save(build(30), tmp_path), inputs, tmp_path)
    assert_same(actual, run_onnxruntime(build(30), inputs))


@pytest.mark.parametrize(
    ("refused", "message"),
    [
        (node("sort", "x", "y", count=9), "cannot pick 9 of 4 elements"),
        (node("sort", "z", "y"), "cannot order complex64[4]"),
        (node("scan", "x", "y", function="sub", axis=0), "sub"),
        (node("scan", "x", "y", function="add", axis=1), "axis 1"),
        (node("suppress", "x x x x", "y", most=1), "need three axes each"),
        (node("suppress", "x x x x x x", "y", most=1), "4 or 5 inputs"),
    ],
)
def test_misfits_are_refused(refused, message, tmp_path):
    inputs = {"x": ("f32", [4]), "z": ("complex64", [4])}
    path = write_graph(tmp_path / "m.json", inputs, [refused], ["y"])
    assert message in tenon("inspect", path, status=1).stderr
