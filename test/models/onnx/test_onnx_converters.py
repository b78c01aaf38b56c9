"""Models that scikit-learn, XGBoost and LightGBM have trained, as their converters write them."""

import importlib

import numpy as np
import pytest
from classical_support import assert_matches_onnxruntime
from sklearn import (
    compose,
    decomposition,
    ensemble,
    impute,
    linear_model,
    naive_bayes,
    neighbors,
    neural_network,
    preprocessing,
    svm,
    tree,
)
from sklearn.pipeline import make_pipeline

pytestmark = [pytest.mark.pretrained, pytest.mark.filterwarnings("ignore")]

FEATURES = 8
NAMES = np.array(["setosa", "versicolor", "virginica"])


def sample(count, seed, missing=False):
    """The last two features are categories."""
    random = np.random.default_rng(seed)
    x = random.normal(size=(count, FEATURES)).astype(np.float32)
    x[:, -2:] = random.integers(12, size=(count, 2))
    value = (
        x[:, 0] * x[:, 1]
        + x[:, 2]
        + np.isin(x[:, -1], [1, 4, 5, 9])
        + random.normal(size=count) / 3
    )
    if missing:
        x[:, :4][random.random((count, 4)) < 0.15] = np.nan
    three = np.digitize(value, [-0.3, 0.8])
    return x, {
        "value": value,
        "values": np.stack([value, -(value**2)], 1),
        "two": (value > 0.3).astype(np.int64),
        "three": three * 10,
        "indices": three,
        "names": NAMES[three],
    }


def compare(model, missing, folder):
    batches = [sample(count, count, missing)[0] for count in (1, 300)]
    assert_matches_onnxruntime(model, batches, folder, tolerance=1e-4)


def by_column():
    return compose.make_column_transformer(
        (make_pipeline(impute.SimpleImputer(), preprocessing.StandardScaler()), list(range(6))),
        (preprocessing.OneHotEncoder(handle_unknown="ignore"), [6, 7]),
    )


# The steps, what they learn, and whether features may be missing.
PIPELINES = {
    "logistic": (
        [preprocessing.StandardScaler(), linear_model.LogisticRegression()],
        "names",
        False,
    ),
    "logistic_binary": ([by_column(), linear_model.LogisticRegression()], "two", True),
    "ridge": ([preprocessing.PolynomialFeatures(), linear_model.Ridge()], "values", False),
    "forest": (
        [impute.SimpleImputer(strategy="median"), ensemble.RandomForestClassifier()],
        "names",
        True,
    ),
    "forest_binary": ([ensemble.RandomForestClassifier(51)], "two", True),
    "extra_trees": ([by_column(), ensemble.ExtraTreesRegressor(30)], "values", True),
    "tree": ([preprocessing.Binarizer(), tree.DecisionTreeClassifier()], "three", False),
    "boosting": (
        [preprocessing.RobustScaler(), ensemble.GradientBoostingClassifier()],
        "three",
        False,
    ),
    "boosting_binary": ([ensemble.GradientBoostingClassifier()], "two", False),
    "histogram_boosting": ([ensemble.HistGradientBoostingRegressor()], "value", True),
    "adaboost": ([ensemble.AdaBoostClassifier(n_estimators=10)], "names", False),
    "isolation_forest": ([ensemble.IsolationForest(n_estimators=5)], "value", False),
    "svc": ([preprocessing.StandardScaler(), svm.SVC(probability=True)], "names", False),
    "svc_votes": ([preprocessing.StandardScaler(), svm.SVC(kernel="poly")], "three", False),
    "svr": ([preprocessing.MinMaxScaler(), decomposition.PCA(5), svm.SVR()], "value", False),
    "gradient_descent": (
        [preprocessing.Normalizer(), linear_model.SGDClassifier(loss="log_loss")],
        "two",
        False,
    ),
    "one_class_svm": ([svm.OneClassSVM()], "value", False),
    "perceptron": (
        [preprocessing.MaxAbsScaler(), neural_network.MLPClassifier(max_iter=30)],
        "names",
        False,
    ),
    "naive_bayes": ([naive_bayes.GaussianNB()], "names", False),
    "neighbors": (
        [preprocessing.StandardScaler(), neighbors.KNeighborsClassifier()],
        "names",
        False,
    ),
}


@pytest.mark.parametrize("name", PIPELINES)
def test_scikit_learn(name, tmp_path):
    skl2onnx = pytest.importorskip("skl2onnx")
    steps, target, missing = PIPELINES[name]
    x, targets = sample(400, 0, missing)
    np.random.seed(0)  # for every step that has no seed of its own
    pipeline = make_pipeline(*steps).fit(x, targets[target])
    compare(
        skl2onnx.to_onnx(pipeline, x[:1], target_opset={"": 21, "ai.onnx.ml": 3}), missing, tmp_path
    )


@pytest.mark.parametrize("target", ["value", "two", "indices"])
@pytest.mark.parametrize(("package", "prefix"), [("xgboost", "XGB"), ("lightgbm", "LGBM")])
def test_boosted_trees(package, prefix, target, tmp_path):
    onnxmltools = pytest.importorskip("onnxmltools")
    kind = getattr(
        pytest.importorskip(package), prefix + ("Regressor" if target == "value" else "Classifier")
    )
    x, targets = sample(2000, 0, missing=True)
    options = {"categorical_feature": [6, 7]} if package == "lightgbm" else {}
    trained = kind(n_estimators=60, n_jobs=1, verbosity=0).fit(x, targets[target], **options)
    types = importlib.import_module("onnxmltools.convert.common.data_types")
    inputs = [("x", types.FloatTensorType([None, FEATURES]))]
    compare(
        getattr(onnxmltools, f"convert_{package}")(trained, initial_types=inputs), True, tmp_path
    )
