"""The domain ai.onnx.ml, in which scikit-learn's models are exported: scalers, linear models and trees."""

from collections.abc import Callable

import numpy as np

from tosa_deploy.importers.lowerings.arrays import activations, indexing, moves
from tosa_deploy.importers.lowerings.arrays.arithmetic import absolute, cast, divide, equal, sqrt, where
from tosa_deploy.importers.lowerings.arrays.dtypes import BOOL, FLOAT, INT32, Unsupported, checked_shape
from tosa_deploy.importers.lowerings.arrays.indexing import take
from tosa_deploy.importers.lowerings.arrays.loops import Values, scan
from tosa_deploy.importers.lowerings.arrays.products import dense
from tosa_deploy.importers.lowerings.arrays.reductions import argmax, reduce
from tosa_deploy.importers.lowerings.arrays.value import Value
from tosa_deploy.importers.onnx.node import Node
from tosa_deploy.importers.onnx.table import CLASSICAL, operator
from tosa_deploy.spec.elements import Array

_LABELS = "Labels are integers"
_BRANCHES: dict[str, Callable[[Value, Value], Value]] = {
    "BRANCH_LEQ": Value.__le__,
    "BRANCH_LT": Value.__lt__,
    "BRANCH_GTE": Value.__ge__,
    "BRANCH_GT": Value.__gt__,
    "BRANCH_EQ": equal,
}


def _samples(x: Value) -> Value:
    return cast(x, FLOAT).with_rank(2)


@operator(CLASSICAL + "Scaler")
def scaler(node: Node, x: Value) -> Value:
    return (cast(x, FLOAT) - np.array(node["offset"])) * np.array(node["scale"])


@operator(CLASSICAL + "Normalizer")
def normalizer(node: Node, x: Value) -> Value:
    x, norm = cast(x, FLOAT), node.choice("norm", "MAX", "L1", "L2")
    if norm == "MAX":
        size = reduce("MAX", x, [-1])
    else:
        size = reduce("SUM", absolute(x), [-1]) if norm == "L1" else sqrt(reduce("SUM", x * x, [-1]))
    return divide(x, where(equal(size, 0), 1, size))


@operator(CLASSICAL + "ArrayFeatureExtractor")
def features(node: Node, x: Value, indices: Value) -> Value:
    return take(x.with_rank(2), cast(indices, INT32).reshape((-1,)), -1)


@operator(CLASSICAL + "ZipMap", limits="The scores stay a tensor, in the order of the labels")
def labelled(node: Node, x: Value) -> Value:
    return x


def _transformed(node: Node, scores: Value) -> Value:
    kind = node.choice("post_transform", "NONE", "LOGISTIC", "SOFTMAX")
    if kind != "NONE" and scores.shape[1] == 1:
        raise Unsupported(f"its post_transform '{kind}' is not supported for a single score")
    if kind == "SOFTMAX":
        return activations.softmax(scores, 1)
    return activations.sigmoid(scores) if kind == "LOGISTIC" else scores


def _labels(node: Node, attribute: str) -> Value:
    if not node.get(attribute):
        raise Unsupported("its labels are strings; train the model on labels that are integers")
    return node.constant(node[attribute])


def _linear(node: Node, x: Value) -> Value:
    x = _samples(x)
    weights = x.constant(np.reshape(node["coefficients"], (-1, x.shape[1])))
    return dense(x, weights, x.constant(np.broadcast_to(node.get("intercepts") or 0, weights.shape[:1])))


@operator(CLASSICAL + "LinearRegressor")
def linear_regressor(node: Node, x: Value) -> Value:
    return _transformed(node, _linear(node, x))


@operator(CLASSICAL + "LinearClassifier", limits=_LABELS)
def linear_classifier(node: Node, x: Value) -> list[Value]:
    labels, scores = _labels(node, "classlabels_ints"), _linear(node, x)
    if scores.shape[1] != labels.size:
        raise Unsupported("it needs a row of coefficients for each class")
    return [take(labels, argmax(scores, 1).squeeze(1), 0), _transformed(node, scores)]


def _numbers(node: Node, name: str) -> Array:
    if node.get(f"{name}_as_tensor") is not None:
        raise Unsupported(f"its attribute '{name}_as_tensor' is not supported; export the model in float32")
    return np.array(node.get(name, ()), np.float32)


def _depth(children: Array, is_leaf: Array, roots: Array) -> int:
    for depth in range(len(children)):
        if not (roots := roots[~is_leaf[roots]]).size:
            return depth
        roots = np.unique(children[roots])
    raise ValueError("one of its trees has a cycle")


def _tree_scores(node: Node, x: Value, kind: str, width: int) -> Value:
    """[samples, trees, width]. All the trees go down a level at a time, and a leaf is its own child."""
    x, modes, trees = _samples(x), node["nodes_modes"], node["nodes_treeids"]
    tests = set(modes) - {"LEAF"} or {"BRANCH_LEQ"}
    if len(tests) > 1 or not tests <= _BRANCHES.keys():
        raise Unsupported(f"its trees must all branch in one of these ways: {', '.join(_BRANCHES)}")
    places = {key: place for place, key in enumerate(zip(trees, node["nodes_nodeids"], strict=True))}
    sides = zip(trees, modes, node["nodes_falsenodeids"], node["nodes_truenodeids"], strict=True)
    children = np.array(
        [
            [place if mode == "LEAF" else places[tree, child] for child in pair]
            for place, (tree, mode, *pair) in enumerate(sides)
        ]
    )
    roots = np.unique(trees, return_index=True)[1]
    is_leaf = np.array(modes) == "LEAF"
    columns = np.where(is_leaf, 0, node["nodes_featureids"])
    if not 0 <= columns.min() <= columns.max() < x.shape[1]:
        raise ValueError(f"its trees test a feature that is not among the {x.shape[1]} of its input")
    columns_of, children_of = (node.constant(one.ravel(), INT32) for one in (columns, children))
    thresholds, takes_nan = (
        x.constant(_numbers(node, "nodes_values")),
        node.get("nodes_missing_value_tracks_true"),
    )

    def descend(_: Value, states: Values) -> tuple[Values, Values]:
        (at,) = states
        values = indexing.gather(x.unsqueeze(2), take(columns_of, at, 0)).squeeze(2)
        holds = _BRANCHES[min(tests)](values, take(thresholds, at, 0))
        if any(takes_nan or ()):
            holds |= ~equal(values, values) & take(node.constant(takes_nan, BOOL), at, 0)
        return [take(children_of, at + at + cast(holds, INT32), 0)], []

    start = moves.broadcast(node.constant(roots, INT32), (x.shape[0], roots.size))
    (leaves,), _ = scan(x, _depth(children, is_leaf, roots), [start], descend)
    rows = [places[key] for key in zip(node[f"{kind}_treeids"], node[f"{kind}_nodeids"], strict=True)]
    table = np.zeros(checked_shape((len(modes), width)), np.float32)
    np.add.at(table, (rows, node[f"{kind}_ids"] if width > 1 else 0), _numbers(node, f"{kind}_weights"))
    return take(x.constant(table), leaves, 0)


def _total(node: Node, scores: Value, count: int = 1) -> Value:
    base = _numbers(node, "base_values")
    if base.size not in (0, scores.shape[2]):
        raise Unsupported("it needs one base value for each score")
    return divide(reduce("SUM", scores, [1]).squeeze(1), count) + (base if base.size else 0)


@operator(CLASSICAL + "TreeEnsembleRegressor", limits="The trees are summed or averaged")
def tree_regressor(node: Node, x: Value) -> Value:
    scores = _tree_scores(node, x, "target", node["n_targets"])
    is_mean = node.choice("aggregate_function", "SUM", "AVERAGE") == "AVERAGE"
    return _transformed(node, _total(node, scores, scores.shape[1] if is_mean else 1))


@operator(CLASSICAL + "TreeEnsembleClassifier", limits=_LABELS)
def tree_classifier(node: Node, x: Value) -> list[Value]:
    labels = _labels(node, "classlabels_int64s")
    if labels.size > 2:
        scores = _total(node, _tree_scores(node, x, "class", labels.size))
        return [take(labels, argmax(scores, 1).squeeze(1), 0), _transformed(node, scores)]
    if labels.size < 2 or set(node["class_ids"]) != {0}:
        raise Unsupported("with two classes, its leaves must hold one score, for class 0")
    # That score is the second class's: a probability if no leaf is negative, and otherwise a margin.
    score = _total(node, _tree_scores(node, x, "class", 1))
    if is_share := (_numbers(node, "class_weights") >= 0).all():
        node.choice("post_transform", "NONE")
    else:
        node.choice("post_transform", "NONE", "LOGISTIC")
    winner = cast(score > (0.5 if is_share else 0), INT32).squeeze(1)
    pair = moves.concat([1 - score if is_share else -score, score], 1)
    return [take(labels, winner, 0), _transformed(node, pair)]
