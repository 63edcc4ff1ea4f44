"""The operators in which scikit-learn's models are exported."""

import numpy as np
import onnx
import pytest
from onnx import helper

import tosa_deploy as td
from tests.support.onnx_models import Net, assert_agrees, assert_near, imported, run
from tosa_deploy.errors import CheckError, ReadError

ML = "ai.onnx.ml"


def model_of(net, *outputs):
    model = net.model(*outputs)
    model.opset_import.append(helper.make_opsetid(ML, 1))
    return model


def agrees(net, *outputs):
    assert_agrees(model_of(net, *outputs), net.feeds, devices=("sim", "host"))


def forest(net, kind, ids, splits, low=-1, mode="BRANCH_LEQ"):
    """Three trees, each made by splitting a leaf so many times."""
    nodes, leaves = [], []
    for tree in range(3):
        children = {}
        for count in range(1, 2 * splits, 2):
            children[net.random.choice([one for one in range(count) if one not in children])] = count
        for place in range(2 * splits + 1):
            first = children.get(place, 0)
            test = int(net.random.integers(4)), float(net.normal(scale=0.5).round(1)), place % 2
            nodes.append((tree, place, mode if first else "LEAF", first, first and first + 1, *test))
            leaves += [] if first else [(tree, place, one, net.random.uniform(low, 0.35)) for one in ids]
    names = "treeids nodeids modes truenodeids falsenodeids featureids values missing_value_tracks_true"
    columns = [f"nodes_{name}" for name in names.split()]
    columns += [f"{kind}_{name}" for name in ("treeids", "nodeids", "ids", "weights")]
    return dict(zip(columns, map(list, [*zip(*nodes, strict=True), *zip(*leaves, strict=True)]), strict=True))


def samples(net):
    """Some are missing, and some equal a threshold."""
    values = net.normal(40, 4, scale=0.5).round(1)
    values[::7, 1] = np.nan
    return net.input(values=values)


@pytest.mark.parametrize(("splits", "mode"), [(0, "BRANCH_LEQ"), (2, "BRANCH_LT"), (20, "BRANCH_LEQ")])
def test_regression_trees(splits, mode):
    net = Net()
    attributes = forest(net, "target", [0, 1], splits, mode=mode) | {"base_values": [1.0, -2.0]}
    x = samples(net)
    agrees(
        net, net.TreeEnsembleRegressor(x, domain=ML, n_targets=2, aggregate_function="AVERAGE", **attributes)
    )


@pytest.mark.parametrize(
    ("labels", "low", "transform"),
    [([3, 7], 0, "NONE"), ([3, 7], -0.35, "LOGISTIC"), ([1, 4, 9], -1, "SOFTMAX")],
)
def test_classification_trees(labels, low, transform):
    net = Net()
    attributes = forest(net, "class", [0, 1, 2] if len(labels) > 2 else [0], 6, low)
    attributes |= {"classlabels_int64s": labels, "post_transform": transform}
    agrees(net, *net.TreeEnsembleClassifier(samples(net), domain=ML, outputs=2, **attributes))


def test_a_tree_with_a_cycle():
    net = Net()
    attributes = forest(net, "target", [0], 2)
    attributes["nodes_truenodeids"][0] = 0
    model = model_of(net, net.TreeEnsembleRegressor(samples(net), domain=ML, n_targets=1, **attributes))
    with pytest.raises(ReadError, match="cycle"):
        imported(model)


@pytest.mark.parametrize("norm", ["MAX", "L1", "L2"])
def test_a_linear_regression(norm):
    net = Net()
    x = net.Scaler(net.input(5, 4), domain=ML, offset=net.normal(4).tolist(), scale=net.normal(4).tolist())
    x = net.ArrayFeatureExtractor(net.Normalizer(net.Relu(x), domain=ML, norm=norm), [3, 0, 1], domain=ML)
    line = {"coefficients": net.normal(6).tolist(), "intercepts": [1.0, 2.0], "targets": 2}
    agrees(net, net.LinearRegressor(x, domain=ML, **line))


def classifier(net, **labels):
    lines = {"coefficients": net.normal(12).tolist(), "intercepts": net.normal(3).tolist()}
    x = net.input(9, 4)
    return net.LinearClassifier(x, domain=ML, outputs=2, post_transform="LOGISTIC", **lines, **labels)


def test_scores_by_label_stay_a_tensor(tmp_path):
    net = Net()
    label, scores = classifier(net, classlabels_ints=[2, 5, 6])
    agrees(net, label, scores)
    table = net.ZipMap(scores, domain=ML, classlabels_int64s=[2, 5, 6])
    onnx.save(model_of(net, label, table), tmp_path / "model.onnx")
    ours, theirs = (run(td.load(tmp_path / "model.onnx"), net.feeds, device) for device in ("sim", "source"))
    assert ours[table].shape == (9, 3)
    assert_near(ours[table], theirs[table], table)


def test_labels_that_are_strings_are_refused():
    net = Net()
    with pytest.raises(CheckError, match="its labels are strings"):
        imported(model_of(net, *classifier(net, classlabels_strings=["a", "b", "c"])))
