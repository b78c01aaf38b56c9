"""Ensembles of trees, against ONNX Runtime."""

import numpy as np
import pytest
from classical_models import (
    AGGREGATES,
    MEMBER,
    NUMBERED_TREE,
    TRANSFORMS,
    RandomForest,
    make_model,
    ml_node,
)
from classical_support import assert_matches_onnxruntime
from onnx import helper
from onnx_support import assert_same, run, run_onnxruntime, save
from support import convert, inspect, run_model

# Rows take the values of the thresholds, so that every comparison meets its boundary.
EDGES = [-np.inf, -3e38, -2, -1, -1e-45, -0.0, 0.0, 1e-45, 0.1, 1, 2, 3e38, np.inf]
ALL_MODES = range(6)


@pytest.fixture
def random():
    return np.random.default_rng(0)


def rows(random, dtype=np.float32, values=EDGES, counts=(1, 301)):
    values = np.array([*values, np.nan], dtype)
    with np.errstate(over="ignore"):
        near = np.concatenate([values, *(np.nextafter(values, dtype(end)) for end in (-9, 9))])
    return [random.choice(near, (count, 4)) for count in counts]


def regressor(name, forest, count, targets, doubles=False, low=-1.0, high=1.0, **attributes):
    votes = forest.numbered("target", targets, low, high, doubles)
    return ml_node("TreeEnsembleRegressor", "x", name, n_targets=count, **votes, **attributes)


def test_each_mode_at_its_boundaries(random, tmp_path):
    """Each tree is one test, and has a target of its own."""
    forest = RandomForest(random, [1] * 400, [*EDGES, np.nan], ALL_MODES)
    model = make_model([regressor("y", forest, 400, lambda tree: [tree])])
    assert_matches_onnxruntime(model, rows(random), tmp_path, tolerance=0)


@pytest.mark.parametrize(
    "depths",
    [[0], [5], [0, 3, 1], [4] * 13, [6] * 70, [40, 3, 3], [14] * 9 + [2] * 90],
    ids=lambda depths: f"{len(depths)}x{max(depths)}",
)
def test_forests_of_any_shape(depths, random, tmp_path):
    forest = RandomForest(random, depths, EDGES, ALL_MODES, fullness=0.55)
    nodes = [
        regressor("one", forest, 1, lambda tree: [0], base_values=[0.5]),
        regressor("in_turn", forest, 3, lambda tree: [tree % 3]),
        regressor("all", forest, 5, lambda tree: range(5)),
    ]
    assert_matches_onnxruntime(make_model(nodes), rows(random), tmp_path)


@pytest.mark.parametrize("aggregate", AGGREGATES)
def test_aggregates_with_targets_that_get_no_vote(aggregate, random, tmp_path):
    forest = RandomForest(random, [3] * 4, EDGES, ALL_MODES)
    common = {"aggregate_function": aggregate}
    nodes = [
        regressor("one", forest, 1, lambda tree: [0], **common),
        regressor("some", forest, 7, lambda tree: random.choice(6, 2), **common),
    ]
    (x,), base = rows(random, counts=[301]), np.arange(7, dtype=np.float32)
    # ONNX Runtime drops the base value of such a target, against the specification.
    one, some = run_onnxruntime(make_model(nodes), {"x": x})
    nodes[1].attribute.append(helper.make_attribute("base_values", base.tolist()))
    assert_same(run(make_model(nodes), [x], tmp_path), [one, some + base], 1e-5)


def test_post_transforms(random, tmp_path):
    forest = RandomForest(random, [3] * 3, EDGES)
    nodes = [
        regressor(
            f"{transform}{count}",
            forest,
            count,
            lambda tree, count=count: [tree % count],
            low=0.02,
            high=0.14,
            post_transform=transform,
        )
        for transform in TRANSFORMS
        for count in (1, 4 if transform != "PROBIT" else 3)
    ]
    assert_matches_onnxruntime(make_model(nodes), rows(random), tmp_path, tolerance=1e-4)


def test_doubles_are_compared_as_doubles(random, tmp_path):
    edges = [-1e300, -0.0, 0.1, 0.1 + 1e-12, 1, 1e-320]
    forest = RandomForest(random, [4] * 20, edges, ALL_MODES)
    nodes = [
        regressor("one", forest, 1, lambda tree: [0], True, base_values_as_tensor=np.array([0.25])),
        regressor("two", forest, 2, lambda tree: [0, 1], True),
    ]
    assert_matches_onnxruntime(
        make_model(nodes, np.float64), rows(random, np.float64, edges), tmp_path
    )


def test_floats_meet_double_thresholds_exactly(random, tmp_path):
    """ONNX Runtime takes such thresholds only for doubles, so it gets the same rows as those."""
    edges = [-1e300, -1e-60, 1e-60, 0.1, 0.7, 1, 1e300]
    nodes = [
        regressor("y", RandomForest(random, [2] * 60, edges, ALL_MODES), 1, lambda tree: [0], True)
    ]
    (x,) = rows(random, values=[-np.inf, 0, 0.1, 0.7, 1, np.inf], counts=[500])
    expected = run_onnxruntime(make_model(nodes, np.float64), {"x": x.astype(np.float64)})
    assert_same(run(make_model(nodes), [x], tmp_path), expected, 1e-5)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_newer_form_with_sets(dtype, random, tmp_path):
    edges = [-2, -1, 0, 0.5, 1, 2, 3, 40, 1000]
    forest = RandomForest(random, [4] * 12, edges, [*ALL_MODES, MEMBER, MEMBER])
    nodes = [
        ml_node(
            "TreeEnsemble",
            "x",
            f"y{kind}",
            aggregate_function=kind % 4,
            post_transform=kind,
            **forest.listed(3, dtype, 0.1, 0.9),
        )
        for kind in range(5)
    ]
    model = make_model(nodes, dtype, opset=5)
    # Whole numbers, since ONNX Runtime cuts off a fraction before it looks in a set.
    x = random.choice(np.array([*np.floor(edges), 7, np.nan], dtype), (200, 4))
    actual = run(model, [x], tmp_path)
    # It also takes the specification's numbers for SOFTMAX and LOGISTIC the other way round.
    for node in model.graph.node[1:3]:
        (transform,) = [field for field in node.attribute if field.name == "post_transform"]
        transform.i = 3 - transform.i
    assert_same(actual, run_onnxruntime(model, {"x": x}), 1e-4)


def classifier(name, forest, targets, low, **attributes):
    votes = forest.numbered("class", targets, low, low + 0.3)
    return ml_node(
        "TreeEnsembleClassifier", "x", f"{name}_label {name}_scores", **votes, **attributes
    )


def test_classifiers(random, tmp_path):
    forest = RandomForest(random, [3] * 6, EDGES, ALL_MODES)
    names, numbers = (
        {"classlabels_strings": ["c", "a", "b"]},
        {"classlabels_int64s": [7, -1, 2**40]},
    )
    nodes = [
        classifier("shares", forest, lambda tree: range(3), 0, **names),
        classifier(
            "boosted",
            forest,
            lambda tree: [tree % 3],
            -0.1,
            post_transform="SOFTMAX",
            base_values=[0.1, 0.0, -0.1],
            **numbers,
        ),
        # A class without a vote scores 0, but loses even to negative scores.
        classifier(
            "sparse",
            forest,
            lambda tree: random.choice(3, 1),
            -1,
            post_transform="SOFTMAX_ZERO",
            **numbers,
        ),
        classifier("absent", forest, lambda tree: [1, 2], -1, post_transform="LOGISTIC", **names),
    ]
    assert_matches_onnxruntime(make_model(nodes), rows(random), tmp_path)


@pytest.mark.parametrize("transform", ["NONE", "LOGISTIC", "SOFTMAX"])
def test_two_classes_with_one_score(transform, random, tmp_path):
    forest = RandomForest(random, [3] * 3, EDGES)
    cases = [(0, []), (0, [0.1]), (0, [0.1, 0.2]), (1, [])]
    nodes = [
        classifier(
            f"y{number}{low}",
            forest,
            lambda tree, target=target: [target],
            low,
            classlabels_int64s=[5, 7],
            base_values=base,
            post_transform=transform,
        )
        for number, (target, base) in enumerate(cases)
        for low in (0, -0.15)
    ]
    assert_matches_onnxruntime(make_model(nodes), rows(random, counts=[200]), tmp_path)


def test_two_classes_with_two_scores_give_the_greater(random, tmp_path):
    """ONNX Runtime's label here is 1 for any positive score, even where no class is called that."""
    forest = RandomForest(random, [3] * 3, EDGES)
    model = make_model([classifier("y", forest, lambda tree: [0, 1], 0, classlabels_int64s=[5, 7])])
    (x,) = rows(random, counts=[100])
    _, scores = run_onnxruntime(model, {"x": x})
    assert_same(run(model, [x], tmp_path), [np.array([5, 7])[scores.argmax(1)], scores], 1e-5)


def test_equal_votes_tie(random, tmp_path):
    """Each leaf gives a hundredth to one class. The first of those with the most votes wins."""
    forest = RandomForest(random, [2] * 100, EDGES)
    votes = forest.numbered("class", lambda tree: random.choice(5, 1), 0.01, 0.01)
    node = ml_node(
        "TreeEnsembleClassifier", "x", "label scores", classlabels_int64s=list(range(5)), **votes
    )
    model, (x,) = make_model([node]), rows(random, counts=[500])
    counts = np.sort(np.round(run_onnxruntime(model, {"x": x})[1] * 100))
    assert (counts[:, -1] == counts[:, -2]).sum() > 10
    assert_matches_onnxruntime(model, [x], tmp_path)


@pytest.mark.parametrize("dtype", [np.int32, np.int64])
def test_integer_features(dtype, random, tmp_path):
    forest = RandomForest(random, [4] * 9, [-2, -0.5, 0, 1, 2.5], ALL_MODES)
    node = classifier("y", forest, lambda tree: range(3), 0, classlabels_int64s=[0, 1, 2])
    model = make_model([node], dtype, ("rows", "features"))
    assert_matches_onnxruntime(model, [random.integers(-3, 4, (50, 6)).astype(dtype)], tmp_path)


def ladder(length, modes, values, true, false):
    """Branches 0 to `length` - 1, and then two leaves."""
    count = length + 2
    return {
        "nodes_treeids": [0] * count,
        "nodes_nodeids": list(range(count)),
        "nodes_featureids": [0] * count,
        "nodes_modes": [modes] * length + ["LEAF"] * 2,
        "nodes_values": [float(value) for value in [*values, 0, 0]],
        "nodes_truenodeids": [*true, 0, 0],
        "nodes_falsenodeids": [*false, 0, 0],
        "target_treeids": [0, 0],
        "target_nodeids": [length, length + 1],
        "target_ids": [0, 0],
        "target_weights": [1.0, 2.0],
        "n_targets": 1,
    }


def run_ladder(attributes, x, folder):
    model = make_model(
        [ml_node("TreeEnsembleRegressor", "x", "y", **attributes)], shape=("rows", 1)
    )
    return run(model, [x[:, None].astype(np.float32)], folder)[0][:, 0]


def test_very_deep_tree(tmp_path):
    count = 50_000
    tree = ladder(count, "BRANCH_NEQ", range(count), range(1, count + 1), [count + 1] * count)
    x = np.array([0, 0.5, count - 1, count, np.nan])
    np.testing.assert_array_equal(run_ladder(tree, x, tmp_path), [2, 1, 2, 1, 1])


def test_shared_children_do_not_multiply(tmp_path):
    """Each node leads to the next two, so there are more than 10^40 paths."""
    count = 200
    tree = ladder(count, "BRANCH_LT", range(count), range(1, count + 1), range(2, count + 2))

    def walk(value, at=0):
        return at - count + 1 if at >= count else walk(value, at + (1 if value < at else 2))

    x = np.arange(190.0, 201.0)
    np.testing.assert_array_equal(run_ladder(tree, x, tmp_path), [walk(value) for value in x])
    assert inspect(tmp_path / "model.onnx")["weight_bytes"] < 4096


def test_a_row_of_equalities_is_a_set(random, tmp_path):
    members = random.choice(100, 40).tolist()
    tree = ladder(40, "BRANCH_EQ", members, [41] * 40, range(1, 41))
    tree["nodes_missing_value_tracks_true"] = [0] * 20 + [1] + [0] * 21
    x = np.array([*range(100), 0.5, np.nan])
    np.testing.assert_array_equal(
        run_ladder(tree, x, tmp_path), 1 + (np.isin(x, members) | np.isnan(x))
    )


def test_too_few_features_at_run_time(tmp_path):
    votes = {
        "target_treeids": [0],
        "target_nodeids": [3],
        "target_ids": [0],
        "target_weights": [1.0],
    }
    node = ml_node("TreeEnsembleRegressor", "x", "y", n_targets=1, **NUMBERED_TREE, **votes)
    model = make_model([node], shape=("rows", "features"))
    with pytest.raises(
        AssertionError, match="a tree tests feature 1, but the input has 1 features"
    ):
        run(model, [np.zeros((2, 1), np.float32)], tmp_path)


def test_every_way_to_run(random, tmp_path):
    forest = RandomForest(random, [14] * 3 + [3] * 70, EDGES, ALL_MODES, fullness=0.5)
    model = make_model(
        [
            regressor("one", forest, 1, lambda tree: [0]),
            regressor("two", forest, 2, lambda tree: [0, 1]),
        ]
    )
    (x,) = rows(random, counts=[37])
    path, expected = save(model, tmp_path), run_onnxruntime(model, {"x": x})
    for flags in [["--reference"], ["-O0"], ["--cpu=portable", "--variant=baseline"]]:
        assert_same(run_model(path, [x], tmp_path, *flags), expected, 1e-5)
    assert_same(run_model(convert(path, tmp_path / "model.tenon"), [x], tmp_path), expected, 1e-5)
    assert [y.shape for y in run_model(path, [x[:0]], tmp_path)] == [(0, 1), (0, 2)]
