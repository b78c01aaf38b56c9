"""Models of the domain ai.onnx.ml that are written out here: random forests, and damaged ones."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

Attributes = dict[str, Any]

MODES = ["BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE", "BRANCH_GT", "BRANCH_EQ", "BRANCH_NEQ"]
MEMBER = 6
TRANSFORMS = ["NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT"]
AGGREGATES = ["AVERAGE", "SUM", "MIN", "MAX"]


def ml_node(op: str, inputs: str, outputs: str, **attributes: Any) -> onnx.NodeProto:
    """Names are split at spaces. Arrays become tensors, and empty lists are left out."""
    given = {
        name: numpy_helper.from_array(value) if isinstance(value, np.ndarray) else value
        for name, value in attributes.items()
        if not (isinstance(value, list) and not value)
    }
    return helper.make_node(op, inputs.split(), outputs.split(), domain="ai.onnx.ml", **given)


def make_model(
    nodes: Sequence[onnx.NodeProto],
    dtype: Any = np.float32,
    shape: Sequence[int | str] = ("rows", 4),
    opset: int = 3,
    outputs: Sequence[str] | None = None,
    **weights: np.ndarray,
) -> onnx.ModelProto:
    """The input is x. By default the outputs are what no node reads."""
    read = {name for node in nodes for name in node.input}
    outputs = outputs or [name for node in nodes for name in node.output if name not in read]
    graph = helper.make_graph(
        nodes,
        "graph",
        [
            helper.make_tensor_value_info(
                "x", helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape
            )
        ],
        [helper.make_empty_tensor_value_info(name) for name in outputs],
        [numpy_helper.from_array(array, name) for name, array in weights.items()],
    )
    opsets = [helper.make_opsetid("ai.onnx.ml", opset), helper.make_opsetid("", 21)]
    return helper.make_model(graph, ir_version=10, opset_imports=opsets)


class RandomForest:
    """Trees whose nodes are listed in preorder. Each branch goes on with probability `fullness`."""

    def __init__(
        self,
        random: np.random.Generator,
        depths: Sequence[int],
        thresholds: Sequence[float] | np.ndarray,
        modes: Sequence[int] = (0,),
        fullness: float = 0.8,
        features: int = 4,
    ):
        self.random, self.thresholds = random, thresholds
        # The tree, the mode or None for a leaf, and the positions of the two children.
        self.nodes: list[tuple[int, int | None, int, int]] = []
        self.roots = []
        for tree, depth in enumerate(depths):
            self.roots.append(len(self.nodes))
            self._grow(tree, depth, True, modes, fullness)
        count = len(self.nodes)
        self.features = random.integers(features, size=count).tolist()
        self.values = random.choice(thresholds, size=count)
        self.tracks = random.integers(2, size=count).tolist()
        self.leaves = [at for at, node in enumerate(self.nodes) if node[1] is None]

    def _grow(
        self, tree: int, depth: int, is_spine: bool, modes: Sequence[int], fullness: float
    ) -> int:
        """One path, the spine, has the whole depth."""
        at = len(self.nodes)
        self.nodes.append((tree, None, at, at))
        if depth and (is_spine or self.random.random() < fullness):
            side = self.random.random() < 0.5
            true, false = [
                self._grow(tree, depth - 1, is_spine and side == which, modes, fullness)
                for which in (True, False)
            ]
            self.nodes[at] = (tree, modes[int(self.random.integers(len(modes)))], true, false)
        return at

    def numbered(
        self, prefix: str, targets: Any, low: float = -1, high: float = 1, doubles: bool = False
    ) -> Attributes:
        """The older form. `targets(tree)` gives those that a leaf of a tree votes for."""
        votes = [(at, int(target)) for at in self.leaves for target in targets(self.nodes[at][0])]
        weights = self.random.uniform(low, high, len(votes))
        numbers = {"nodes_values": self.values.astype(np.float64), f"{prefix}_weights": weights}
        return {
            "nodes_treeids": [tree for tree, *_ in self.nodes],
            "nodes_nodeids": [at - self.roots[node[0]] for at, node in enumerate(self.nodes)],
            "nodes_featureids": self.features,
            "nodes_modes": ["LEAF" if mode is None else MODES[mode] for _, mode, *_ in self.nodes],
            "nodes_truenodeids": [true - self.roots[tree] for tree, _, true, _ in self.nodes],
            "nodes_falsenodeids": [false - self.roots[tree] for tree, _, _, false in self.nodes],
            "nodes_missing_value_tracks_true": self.tracks,
            "nodes_hitrates": [1.0] * len(self.nodes),
            f"{prefix}_treeids": [self.nodes[at][0] for at, _ in votes],
            f"{prefix}_nodeids": [at - self.roots[self.nodes[at][0]] for at, _ in votes],
            f"{prefix}_ids": [target for _, target in votes],
            **{
                name + "_as_tensor" * doubles: array if doubles else array.tolist()
                for name, array in numbers.items()
            },
        }

    def listed(self, targets: int, dtype: Any, low: float = -1, high: float = 1) -> Attributes:
        """The form of TreeEnsemble, in which every tree needs a branch."""
        branches = [at for at, node in enumerate(self.nodes) if node[1] is not None]
        places = {at: place for kind in (branches, self.leaves) for place, at in enumerate(kind)}
        whole = [value for value in self.thresholds if value % 1 == 0]  # as ONNX Runtime demands
        members = [
            member
            for at in branches
            if self.nodes[at][1] == MEMBER
            for member in [*self.random.choice(whole, self.random.integers(1, 6)), np.nan]
        ]
        attributes = {
            "n_targets": targets,
            "tree_roots": [places[root] for root in self.roots],
            "nodes_featureids": [self.features[at] for at in branches],
            "nodes_modes": np.array([self.nodes[at][1] for at in branches], np.uint8),
            "nodes_splits": self.values[branches].astype(dtype),
            "nodes_missing_value_tracks_true": [self.tracks[at] for at in branches],
            "leaf_targetids": self.random.integers(targets, size=len(self.leaves)).tolist(),
            "leaf_weights": self.random.uniform(low, high, len(self.leaves)).astype(dtype),
            "membership_values": np.array(members, dtype) if members else [],
        }
        for side, field in [("true", 2), ("false", 3)]:
            children: list[Any] = [self.nodes[at][field] for at in branches]
            attributes[f"nodes_{side}nodeids"] = [places[child] for child in children]
            attributes[f"nodes_{side}leafs"] = [int(self.nodes[at][1] is None) for at in children]
        return attributes


# One small valid node for each operator that has lists which must agree.
NUMBERED_TREE = {
    "nodes_treeids": [0] * 5,
    "nodes_nodeids": [0, 1, 2, 3, 4],
    "nodes_featureids": [0, 0, 1, 0, 0],
    "nodes_modes": ["BRANCH_LEQ", "LEAF", "BRANCH_EQ", "LEAF", "LEAF"],
    "nodes_values": [0.5, 0.0, 1.0, 0.0, 0.0],
    "nodes_truenodeids": [1, 0, 3, 0, 0],
    "nodes_falsenodeids": [2, 0, 4, 0, 0],
}
VOTES = {"treeids": [0, 0, 0], "nodeids": [1, 3, 4], "ids": [0, 1, 0], "weights": [1.0, 2.0, 3.0]}
VALID: dict[str, Attributes] = {
    "TreeEnsembleRegressor": {
        **NUMBERED_TREE,
        **{f"target_{name}": values for name, values in VOTES.items()},
        "n_targets": 2,
    },
    "TreeEnsembleClassifier": {
        **NUMBERED_TREE,
        **{f"class_{name}": values for name, values in VOTES.items()},
        "classlabels_strings": ["a", "b", "c"],
    },
    "TreeEnsemble": {
        "n_targets": 1,
        "tree_roots": [0],
        "nodes_featureids": [0, 1],
        "nodes_modes": np.array([0, MEMBER], np.uint8),
        "nodes_splits": np.array([0.5, 0], np.float32),
        "nodes_hitrates": np.ones(2, np.float32),
        "membership_values": np.array([1, 3, np.nan], np.float32),
        "nodes_truenodeids": [0, 1],
        "nodes_trueleafs": [1, 1],
        "nodes_falsenodeids": [1, 2],
        "nodes_falseleafs": [0, 1],
        "leaf_targetids": [0, 0, 0],
        "leaf_weights": np.array([1, 2, 3], np.float32),
    },
    "LinearClassifier": {
        "coefficients": [0.5] * 8,
        "intercepts": [0.0, 1.0],
        "classlabels_ints": [1, 2],
    },
    "LinearRegressor": {"coefficients": [0.5] * 8, "targets": 2},
    "SVMClassifier": {
        "classlabels_ints": [1, 2, 3],
        "vectors_per_class": [1, 2, 1],
        "support_vectors": [0.5] * 16,
        "coefficients": [0.5] * 8,
        "rho": [0.0] * 3,
        "prob_a": [-1.0] * 3,
        "prob_b": [0.0] * 3,
        "kernel_type": "RBF",
        "kernel_params": [1.0, 0.0, 3.0],
    },
    "SVMRegressor": {
        "n_supports": 2,
        "support_vectors": [0.5] * 8,
        "coefficients": [1.0, 2.0],
        "rho": [0.0],
    },
    "Scaler": {"offset": [1.0] * 4, "scale": [2.0] * 4},
    "Imputer": {"imputed_value_floats": [1.0] * 4},
    "LabelEncoder": {"keys_floats": [1.0, 2.0], "values_strings": ["a", "b"]},
    "OneHotEncoder": {"cats_int64s": [1, 2]},
    "FeatureVectorizer": {"inputdimensions": [5]},
    "ZipMap": {"classlabels_int64s": [1, 2, 3, 4]},
}

# An operator, what is changed in its valid node, and what the error must say.
DAMAGE: list[tuple[str, Attributes, str]] = [
    (
        "TreeEnsembleRegressor",
        {"nodes_truenodeids": [1, 0, 0, 0, 0]},
        "node 0 of tree 0 leads back to itself",
    ),
    (
        "TreeEnsembleRegressor",
        {"nodes_falsenodeids": [2, 0, 2, 0, 0]},
        "node 2 of tree 0 leads back to itself",
    ),
    (
        "TreeEnsembleRegressor",
        {"nodes_falsenodeids": [2**63 - 1, 0, 4, 0, 0]},
        "which that tree does not have",
    ),
    (
        "TreeEnsembleRegressor",
        {"nodes_nodeids": [0, 1, 2, 3, 3]},
        "node 3 of tree 0 is listed twice",
    ),
    (
        "TreeEnsembleRegressor",
        {"nodes_values": [0.5]},
        '"nodes_values" has 1 values, but there are 5 nodes',
    ),
    (
        "TreeEnsembleRegressor",
        {"nodes_missing_value_tracks_true": [0] * 6},
        "has 6 values, but there are 5",
    ),
    (
        "TreeEnsembleRegressor",
        {"nodes_modes": ["BRANCH"] * 5},
        'node 0 of tree 0 has the mode "BRANCH"',
    ),
    ("TreeEnsembleRegressor", {"nodes_featureids": [-1] * 5}, "node 0 of tree 0 tests feature -1"),
    (
        "TreeEnsembleRegressor",
        {"nodes_featureids": [4] * 5},
        "tests feature 4, but the input has 4 features",
    ),
    (
        "TreeEnsembleRegressor",
        {"target_ids": [0, 2, 0]},
        "node 3 of tree 0 has a weight for target 2",
    ),
    ("TreeEnsembleRegressor", {"target_nodeids": [1, 3, 9]}, "weight 2 is for node 9 of tree 0"),
    ("TreeEnsembleRegressor", {"target_weights": [1.0]}, "has 1 values, but there are 3 weights"),
    ("TreeEnsembleRegressor", {"n_targets": 2**40}, "targets, but must have from 1 to"),
    ("TreeEnsembleRegressor", {"base_values": [1.0] * 3}, '"base_values" has 3 values'),
    ("TreeEnsembleRegressor", {"post_transform": "TANH"}, "must be one of NONE, SOFTMAX"),
    ("TreeEnsembleClassifier", {"classlabels_strings": []}, "needs just one of the attributes"),
    ("TreeEnsembleClassifier", {"class_ids": [0, -1, 0]}, "has a weight for target -1"),
    (
        "TreeEnsemble",
        {"nodes_trueleafs": [1, 0], "nodes_truenodeids": [0, 0]},
        "node 0 leads back to itself",
    ),
    ("TreeEnsemble", {"nodes_truenodeids": [3, 1]}, "node 0 leads to leaf 3, but there are 3"),
    ("TreeEnsemble", {"nodes_falsenodeids": [-1, 2]}, "node 0 leads to node -1, but there are 2"),
    ("TreeEnsemble", {"tree_roots": [2]}, "a tree has the root 2, but there are 2 nodes"),
    ("TreeEnsemble", {"nodes_modes": np.array([0, 7], np.uint8)}, "node 1 has the mode 7"),
    ("TreeEnsemble", {"membership_values": []}, "has no set left for it"),
    (
        "TreeEnsemble",
        {"leaf_targetids": [0, 0]},
        '"leaf_weights" has 3 values, but there are 2 leaves',
    ),
    ("TreeEnsemble", {"leaf_targetids": [0, 0, 1]}, "leaf 2 has a weight for target 1"),
    ("TreeEnsemble", {"aggregate_function": 4}, "is 4 but must be from 0 to 3"),
    (
        "LinearClassifier",
        {"coefficients": [0.5] * 7},
        "has 7 values, which do not make 2 equal rows",
    ),
    ("LinearClassifier", {"intercepts": [0.5] * 3}, "has 3 values, but there are 2 targets"),
    ("LinearRegressor", {"targets": 0}, "do not make 0 equal rows"),
    (
        "LinearRegressor",
        {"targets": 1},
        'the input has 4 features, but the attribute "coefficients" has 8',
    ),
    ("SVMClassifier", {"vectors_per_class": [2, 2]}, "has 2 values, but there are 3 classes"),
    ("SVMClassifier", {"vectors_per_class": [5, -2, 1]}, "has the count -2"),
    ("SVMClassifier", {"coefficients": [0.5] * 6}, '"coefficients" has 6 values, but there are 8'),
    ("SVMClassifier", {"rho": [0.0]}, "has 1 values, but there are 3 pairs of classes"),
    ("SVMClassifier", {"prob_b": []}, '"prob_b" has 0 values'),
    ("SVMClassifier", {"kernel_params": [1.0]}, "but there are 3 parameters"),
    ("SVMRegressor", {"n_supports": 3}, "do not make 3 equal rows"),
    ("SVMRegressor", {"rho": []}, '"rho" is missing'),
    ("Scaler", {"scale": [2.0] * 3}, 'the input has 4 features, but the attribute "scale" has 3'),
    ("Imputer", {"imputed_value_floats": []}, 'needs the attribute "imputed_value_floats"'),
    ("LabelEncoder", {"values_strings": ["a"]}, "it has 2 keys but 1 values"),
    ("LabelEncoder", {"keys_floats": [], "keys_strings": ["a", "b"]}, "but the keys have string"),
    ("OneHotEncoder", {"cats_int64s": []}, 'no attribute "cats_int64s"'),
    ("FeatureVectorizer", {"inputdimensions": [-1]}, "has the length -1"),
    ("ZipMap", {"classlabels_int64s": [1]}, "the input has 4 columns, but there are 1 labels"),
]


def small_model(op: str, changes: Attributes) -> onnx.ModelProto:
    outputs = "label scores" if op.endswith("Classifier") else "y"
    node = ml_node(op, "x", outputs, **{**VALID[op], **changes})
    return make_model([node], opset=5 if op == "TreeEnsemble" else 3)


def small_models() -> Iterator[onnx.ModelProto]:
    """The valid ones, and then the damaged ones."""
    yield from (small_model(op, {}) for op in VALID)
    yield from (small_model(op, changes) for op, changes, _ in DAMAGE)
