"""The domain ai.onnx.ml but for trees, against ONNX Runtime; its labels; and damaged attributes."""

import re

import numpy as np
import onnx
import pytest
from classical_models import DAMAGE, TRANSFORMS, VALID, make_model, ml_node, small_model
from classical_support import assert_matches_onnxruntime
from onnx import helper
from onnx_support import run, save
from support import BUILD, build_program, convert, execute, inspect, run_model, tenon

NUMBER_TYPES = [np.float32, np.float64, np.int32, np.int64]


@pytest.fixture
def random():
    return np.random.default_rng(0)


def floats(random, count, low=-1.0, high=1.0):
    return random.uniform(low, high, count).tolist()


def rows(random, dtype=np.float32, low=-1, high=1):
    return [random.uniform(low, high, (count, 4)).astype(dtype) for count in (1, 70)]


def test_every_operator_but_those_of_maps_has_a_row():
    tables = execute(BUILD / "bin" / "tenon-operator-tables").stdout
    sections = [part for part in tables.split("### ") if part.startswith("ai.onnx.ml")]
    names = set(re.findall(r"^\| (\w+) \| \d", "".join(sections), re.M))
    defined = {
        schema.name for schema in onnx.defs.get_all_schemas() if schema.domain == "ai.onnx.ml"
    }
    assert names == defined - {"CastMap", "DictVectorizer"}


@pytest.mark.parametrize("transform", TRANSFORMS)
def test_linear_models(transform, random, tmp_path):
    """Scores stay below a half, near which the formula for PROBIT is mostly rounding error."""

    def node(op, outputs, count, **attributes):
        weights = {
            "coefficients": floats(random, 4 * count, -0.04, 0.04),
            "intercepts": floats(random, count, 0.23, 0.27),
        }
        return ml_node(op, "x", outputs, post_transform=transform, **{**weights, **attributes})

    nodes = [
        node("LinearRegressor", "one", 1),
        node("LinearRegressor", "three", 3, targets=3),
        node("LinearClassifier", "a b", 3, classlabels_strings=["u", "v", "w"], multi_class=1),
        node("LinearClassifier", "c d", 2, classlabels_ints=[9, 4]),
    ]
    if transform != "PROBIT":  # ONNX Runtime leaves half of these scores unwritten.
        nodes.append(node("LinearClassifier", "e f", 1, classlabels_ints=[9, 4], intercepts=[0.0]))
        nodes.append(node("LinearRegressor", "plain", 2, targets=2, intercepts=[]))
    assert_matches_onnxruntime(
        make_model(nodes), rows(random), tmp_path, tolerance=2e-4 if transform == "PROBIT" else 1e-5
    )


def svm(random, name, counts, probabilities=False, **attributes):
    classes, total = len(counts), sum(counts)
    pairs = classes * (classes - 1) // 2
    if probabilities:
        attributes |= {"prob_a": floats(random, pairs, -3, -1), "prob_b": floats(random, pairs)}
    return ml_node(
        "SVMClassifier",
        "x",
        f"{name}_label {name}_scores",
        classlabels_ints=list(range(10, 10 + classes)),
        vectors_per_class=counts,
        support_vectors=floats(random, 4 * total),
        coefficients=floats(random, (classes - 1) * total),
        rho=floats(random, pairs, -0.2, 0.2),
        **attributes,
    )


@pytest.mark.parametrize("kernel", ["LINEAR", "POLY", "RBF", "SIGMOID"])
def test_support_vector_kernels(kernel, random, tmp_path):
    common = {"kernel_type": kernel, "kernel_params": [0.7, 0.3, 3.0]}
    regression = {
        "n_supports": 5,
        "support_vectors": floats(random, 20),
        "coefficients": floats(random, 5),
        "rho": [0.1],
    }
    nodes = [
        svm(random, "two", [3, 2], **common),
        svm(random, "four", [3, 0, 1, 5], **common),
        ml_node("SVMRegressor", "x", "value", **regression, **common),
        ml_node("SVMRegressor", "x", "inlier", one_class=1, **regression, **common),
    ]
    assert_matches_onnxruntime(make_model(nodes), rows(random), tmp_path)


@pytest.mark.parametrize("counts", [[3, 4], [2, 3, 1, 4, 2]], ids=len)
def test_support_vector_probabilities(counts, random, tmp_path):
    node = svm(random, "y", counts, True, kernel_type="RBF", kernel_params=[0.5, 0.0, 0.0])
    assert_matches_onnxruntime(make_model([node]), rows(random), tmp_path)


def test_large_shares_of_two_classes_cancel(random, tmp_path):
    vectors, weights = random.integers(1, 9, (300, 4)), random.uniform(500, 1000, 300)
    node = ml_node(
        "SVMClassifier",
        "x",
        "label scores",
        classlabels_ints=[0, 1],
        vectors_per_class=[300, 300],
        support_vectors=np.vstack([vectors, vectors[::-1]]).ravel().astype(float).tolist(),
        coefficients=[*weights, *-weights[::-1]],
        rho=[0.125],
    )
    _, scores = run(
        make_model([node]), [random.integers(9, size=(9, 4)).astype(np.float32)], tmp_path
    )
    np.testing.assert_allclose(np.abs(scores), 0.125, rtol=1e-5)


def test_support_vector_transforms_and_linear_form(random, tmp_path):
    common = {"kernel_params": [0.0, 0.0, 0.0]}
    nodes = [
        svm(random, f"{transform}{len(counts)}", counts, post_transform=transform, **common)
        for transform in ["SOFTMAX", "LOGISTIC"]
        for counts in ([2, 2], [1, 2, 1])
    ]
    common["rho"] = [0.25]
    nodes += [
        ml_node(
            "SVMClassifier",
            "x",
            "a b",
            coefficients=floats(random, 12),
            classlabels_strings=["p", "q", "r"],
            **common,
        ),
        ml_node(
            "SVMRegressor",
            "x",
            "c",
            coefficients=floats(random, 4),
            n_supports=0,
            post_transform="LOGISTIC",
            **common,
        ),
    ]
    assert_matches_onnxruntime(make_model(nodes), rows(random), tmp_path)


@pytest.mark.parametrize("dtype", NUMBER_TYPES)
def test_preprocessing(dtype, random, tmp_path):
    nodes = [
        ml_node("Scaler", "x", "each", offset=floats(random, 4), scale=floats(random, 4)),
        ml_node("Scaler", "x", "all", offset=[1.5], scale=[0.25]),
        *(ml_node("Normalizer", "x", norm, norm=norm) for norm in ["MAX", "L1", "L2"]),
        ml_node("ArrayFeatureExtractor", "x picks", "picked"),
        ml_node("FeatureVectorizer", "x x x", "joined", inputdimensions=[4, 2, 6]),
        ml_node(
            "LinearClassifier",
            "x",
            "label scores",
            coefficients=floats(random, 12),
            intercepts=floats(random, 3),
            classlabels_ints=[0, 1, 2],
        ),
    ]
    if dtype != np.int32:
        nodes.append(ml_node("OneHotEncoder", "x", "hot", cats_int64s=[3, -1, 0, 2**40, 1]))
    if dtype == np.float32:
        nodes += [
            ml_node("Binarizer", "x", "positive"),
            ml_node("Binarizer", "x", "large", threshold=1.5),
        ]
    batches = rows(random, dtype, -4, 4)
    batches[1][:2] = [[0, 0, 0, 0], [-3, -2, -1, -2]]
    model = make_model(nodes, dtype, picks=np.array([[3, 0], [0, 2]]))
    assert_matches_onnxruntime(model, batches, tmp_path)


def test_a_vector_is_one_row(random, tmp_path):
    nodes = [
        ml_node("Scaler", "x", "scaled", **VALID["Scaler"]),
        ml_node("Normalizer", "x", "unit", norm="L2"),
        ml_node("ArrayFeatureExtractor", "x picks", "picked"),
        ml_node("FeatureVectorizer", "x", "joined", inputdimensions=[5]),
        ml_node("LinearClassifier", "x", "label scores", **VALID["LinearClassifier"]),
        ml_node("ZipMap", "x", "map", classlabels_strings=["d", "c", "b", "a"]),
    ]
    model = make_model(nodes, shape=["features"], picks=np.array([2, 1]))
    assert_matches_onnxruntime(model, [rows(random)[0][0]], tmp_path)


def test_imputer(random, tmp_path):
    nodes = [
        ml_node(
            "Imputer",
            "x",
            "nan",
            imputed_value_floats=floats(random, 4),
            replaced_value_float=np.nan,
        ),
        ml_node("Imputer", "x", "one", imputed_value_floats=[7.0], replaced_value_float=1.0),
        helper.make_node("Cast", ["nan"], ["whole"], to=onnx.TensorProto.INT64),
        ml_node(
            "Imputer",
            "whole",
            "two",
            imputed_value_int64s=[5, 6, 7, 2**60 + 1],
            replaced_value_int64=2,
        ),
    ]
    x = random.choice(np.array([0, 1, 2, np.nan], np.float32), (30, 4))
    assert_matches_onnxruntime(
        make_model(nodes, outputs=["nan", "one", "two"]), [x], tmp_path, tolerance=0
    )


def test_unknown_category_can_be_an_error(tmp_path):
    model = make_model(
        [ml_node("OneHotEncoder", "x", "y", cats_int64s=[5, 3], zeros=0)], np.int64, ["n"]
    )
    assert_matches_onnxruntime(model, [np.array([3, 5, 3])], tmp_path)
    with pytest.raises(AssertionError, match="out of range"):
        run(model, [np.array([3, 4])], tmp_path)


@pytest.mark.parametrize("opset", [2, 4])
def test_label_encoder(opset, random, tmp_path):
    keys = [*random.permutation(37).astype(float), 3.0, -0.5, np.nan, np.inf]
    numbers = [2**60 + position for position in range(len(keys))]
    nodes = [
        ml_node("LabelEncoder", "x", "numbers", keys_floats=keys, values_int64s=numbers),
        ml_node(
            "LabelEncoder",
            "x",
            "floats",
            keys_floats=keys,
            values_floats=floats(random, len(keys)),
            default_float=9.0,
        ),
        ml_node(
            "LabelEncoder",
            "numbers",
            "names",
            keys_int64s=numbers[:4],
            values_strings=["a", "b", "a", "c"],
            default_string="?",
        ),
        ml_node(
            "LabelEncoder",
            "names",
            "back",
            keys_strings=["?", "a", "z"],
            values_int64s=[1, 2, 3],
            default_int64=-7,
        ),
        ml_node("OneHotEncoder", "names", "hot", cats_strings=["c", "a"]),
    ]
    outputs = ["numbers", "floats", "names", "back", "hot"]
    model = make_model(nodes, shape=["n"], opset=opset, outputs=outputs)
    assert_matches_onnxruntime(
        model, [np.array([*keys, -0.0, 0.5, -9, 99], np.float32)], tmp_path, tolerance=0
    )


def test_label_encoder_with_tensors(tmp_path):
    keys = np.array([0.1, 1e300, -2])
    texts = {
        "values_tensor": np.array(["a", "b", "c"], object),
        "default_tensor": np.array(["d"], object),
    }
    nodes = [
        ml_node(
            "LabelEncoder",
            "x",
            "y",
            keys_tensor=keys,
            values_tensor=keys[::-1],
            default_tensor=np.array([5.0]),
        ),
        ml_node("LabelEncoder", "x", "names", keys_tensor=keys, **texts),
    ]
    model = make_model(nodes, np.float64, ["n"], opset=4)
    assert_matches_onnxruntime(model, [np.array([*keys, np.float32(0.1)])], tmp_path, tolerance=0)


def test_categories_both_ways(tmp_path):
    categories = {"cats_int64s": [7, 1, 7, 2], "cats_strings": ["a", "b", "c", "d"]}
    nodes = [
        ml_node("CategoryMapper", "x", "names", default_string="none", **categories),
        ml_node("CategoryMapper", "names", "numbers", default_int64=-5, **categories),
        ml_node("LabelEncoder", "x", "classes", classes_strings=["b", "q", "d"]),
        ml_node("LabelEncoder", "names", "positions", classes_strings=["b", "q", "d"]),
    ]
    model = make_model(nodes, np.int64, ["n"], 1, ["names", "numbers", "classes", "positions"])
    assert_matches_onnxruntime(model, [np.arange(-1, 9)], tmp_path)


def test_strings_go_through_operators_that_move_them(tmp_path):
    nodes = [
        ml_node("ArrayFeatureExtractor", "first x", "a"),
        helper.make_node("Reshape", ["a", "flat"], ["b"]),
        helper.make_node("Cast", ["b"], ["c"], to=onnx.TensorProto.STRING),
        helper.make_node("Gather", ["second", "x"], ["d"]),
        helper.make_node("Concat", ["c", "d"], ["joined"], axis=0),
        helper.make_node("Equal", ["c", "d"], ["same"]),
        helper.make_node("Where", ["same", "both", "d"], ["chosen"]),
    ]
    texts = {"first": ["u", "v", "u"], "second": ["w", "v", "u"], "both": ["both"]}
    weights = {name: np.array(words, object) for name, words in texts.items()}
    model = make_model(
        nodes, np.int64, ["n"], 3, ["joined", "same", "chosen"], flat=np.array([-1]), **weights
    )
    assert_matches_onnxruntime(model, [np.array([2, 0, 1, 1])], tmp_path)


def refusal(model, folder):
    return tenon("compile", save(model, folder), "--emit", "import", status=1).stderr


def test_other_uses_of_strings_are_refused(tmp_path):
    encoder = ml_node("LabelEncoder", "x", "y", keys_strings=["a"], values_int64s=[1])
    assert re.search(
        'input "x".*element type string', refusal(make_model([encoder], object), tmp_path)
    )
    nodes = [
        ml_node("LabelEncoder", "x", "names", **VALID["LabelEncoder"]),
        helper.make_node("Cast", ["names"], ["y"], to=onnx.TensorProto.INT64),
    ]
    assert "(Cast): input 0 has the element type string" in refusal(make_model(nodes), tmp_path)


LABELS = ['quote" back\\slash', "*/ ??/\n#error", "é1\x1b[2J\x00end", ""]


@pytest.fixture
def labelled(tmp_path):
    weights = {"coefficients": np.eye(4).ravel().tolist(), "intercepts": [0.0] * 4}
    nodes = [
        ml_node("LinearClassifier", "x", "label scores", classlabels_strings=LABELS, **weights),
        ml_node("ZipMap", "scores", "map", classlabels_int64s=[10, -2, 3, 4]),
    ]
    return save(make_model(nodes), tmp_path)


def test_labels_stay_text_in_the_header(labelled, tmp_path):
    tenon("compile", labelled, "-o", tmp_path / "model.o", "--cpu=native")
    source = r"""#include <stdio.h>
        #include "model.h"
        int main(void) {
          const char *names[MODEL_LABEL_CLASSES] = MODEL_LABEL_LABELS;
          const char *columns[] = MODEL_MAP_LABELS;
          for (int k = 0; k < MODEL_MAP_CLASSES; ++k) printf("%s|%s|", names[k], columns[k]);
        }"""
    printed = execute(build_program(source, [tmp_path / "model.o"], tmp_path)).stdout.split("|")
    assert printed[:-1:2] == [label.partition("\0")[0] for label in LABELS]
    assert printed[1::2] == ["10", "-2", "3", "4"]


def test_labels_in_inspect(labelled):
    text = tenon("inspect", labelled).stdout
    assert "labels: 10, -2, 3, 4" in text
    assert "\x1b" not in text
    assert "\n#error" not in text
    assert [output["labels"] for output in inspect(labelled)["outputs"]] == [
        LABELS,
        ["10", "-2", "3", "4"],
    ]


@pytest.mark.parametrize("name", ["model.tenon", "model.json", "model.mlir"])
def test_labels_are_stored(name, labelled, tmp_path):
    if name.endswith(".mlir"):
        tenon("compile", labelled, "--emit", "fuse", "-o", tmp_path / name)
    else:
        convert(labelled, tmp_path / name)
    assert inspect(tmp_path / name)["outputs"] == inspect(labelled)["outputs"]
    assert run_model(tmp_path / name, [np.eye(4, dtype=np.float32)], tmp_path)[0].tolist() == [
        0,
        1,
        2,
        3,
    ]


def test_stored_labels_need_their_tensor(labelled, tmp_path):
    path = convert(labelled, tmp_path / "model.json")
    path.write_text(path.read_text().replace('{"output": "map"', '{"output": "other"'))
    assert 'labels for "other", which is not a tensor' in tenon("inspect", path, status=1).stderr


def test_labels_in_python(labelled):
    from python_support import tenon as package

    model = package.compile(labelled)
    label, _ = model(np.eye(4, dtype=np.float32)[[2, 0]])
    assert [model.outputs[0].labels[index] for index in label] == [LABELS[2], LABELS[0]]
    assert model.outputs[1].labels == ("10", "-2", "3", "4")
    assert model.inputs[0].labels == ()


@pytest.mark.parametrize("op", VALID)
def test_undamaged_model_imports(op, tmp_path):
    tenon("compile", save(small_model(op, {}), tmp_path), "--emit", "import")


@pytest.mark.parametrize(
    ("op", "changes", "cause"),
    DAMAGE,
    ids=[f"{op}-{next(iter(changes))}" for op, changes, _ in DAMAGE],
)
def test_damaged_model_is_refused(op, changes, cause, tmp_path):
    message = refusal(small_model(op, changes), tmp_path)
    assert f"({op}): " in message
    assert cause in message
