"""evaluate, on models whose outputs are their inputs, so that each figure can be worked out by hand."""

import json
import os
from pathlib import Path

import numpy as np
import pytest

import tosa_deploy as td
from tests.support.boards import needs_board
from tests.support.commands import cli
from tests.support.shared import MODELS, SHARED, needs_shared

pytestmark = pytest.mark.usefixtures("scratch")

SCORES = np.float32([[0.5, 0.25, 0], [0, 1.5, 0.25], [0.75, 0.75, 0], [1.25, 0, 0.5], [0, 0.25, 1]])
LABELS = np.array([0, 1, 1, 1, 2])
CONFUSION = [[1, 0, 0], [2, 1, 0], [0, 0, 1]]


def passing(shape=(1, 3), element="fp32", quantization=None, name="x"):
    builder = td.Builder()
    x = builder.input(name, shape, element)
    y = builder.output(builder.op("IDENTITY", x), "y")
    for tensor in (x, y) if quantization else ():
        builder.set_quantization(tensor, *quantization)
    return builder.build()


def summing():
    builder = td.Builder()
    total = builder.variable("total", (1, 3), "fp32", initial=0)
    y = builder.op("ADD", builder.read(total), builder.input("x", (1, 3), "fp32"))
    builder.write(total, builder.output(y, "y"))
    return builder.build()


@pytest.mark.parametrize(
    "model", [passing(), passing((2, 3)), passing((1, 1, 3), "int8", (0.25, -100)), summing()], ids=range(4)
)
@pytest.mark.parametrize(
    "labels", [LABELS, LABELS[:, None] * 1.0, np.eye(3)[LABELS], list("abbbc")], ids=range(4)
)
def test_classes_are_scored_whatever_their_form(model, labels):
    result = td.evaluate(model, inputs=SCORES, labels=labels, top_k=2)
    assert (result.correct, result.accuracy, result.confusion.tolist()) == (3, 0.6, CONFUSION)
    data = result.to_dict()
    assert data["top_k"] == {"1": 0.6, "2": 0.8}
    assert data["interval"] == pytest.approx([0.2307, 0.8824], abs=1e-4)


def test_one_value_is_a_probability_a_logit_or_a_class():
    labels = [0, 1, 1, 0]
    assert td.evaluate(passing((1, 1)), inputs=np.array([0.2, 0.9, 0.4, 0.1]), labels=labels).correct == 3
    assert td.evaluate(passing((1, 1)), inputs=np.array([-2, 0.9, 0.4, -1]), labels=labels).correct == 4
    assert (
        td.evaluate(passing((1,), "int32"), inputs=np.array([0, 7, 2, 5]), labels=[0, 1, 2, 3]).correct == 2
    )
    void = td.evaluate(passing(), inputs=np.full((2, 3), np.nan), labels=[0, 1])
    assert (void.correct, void.to_dict()["top_k"]) == (0, {"1": 0})


@pytest.mark.parametrize("classes", [[1, 2, 3], [0, 10, 2], [2, 0, 1], ["0", "A", "7"]], ids=str)
def test_labels_may_be_the_numbers_that_name_the_classes(classes):
    Path("labels.csv").write_text("".join(f"{classes[one]}\n" for one in LABELS))
    result = td.evaluate(passing(), inputs=SCORES, labels="labels.csv", classes=classes)
    assert result.confusion.tolist() == CONFUSION


def test_two_classes_may_be_named_by_signs_or_bytes():
    margins = np.array([-2, 0.9, 0.4, -1])
    assert td.evaluate(passing((1, 1)), inputs=margins, labels=[-1, 1, -1, -1], classes=[-1, 1]).correct == 3
    assert (
        td.evaluate(passing((1, 1)), inputs=margins, labels=np.array([b"n", b"y", b"n", b"n"])).correct == 3
    )


@pytest.mark.parametrize("axes", [(0, 1, 2), (0, 2, 1)])
def test_each_step_may_have_a_class(axes):
    scores, labels = np.stack([SCORES, SCORES[::-1]]).transpose(axes), np.stack([LABELS, LABELS[::-1]])
    result = td.evaluate(passing((1, *scores.shape[1:])), inputs=scores, labels=labels)
    assert (result.confusion == 2 * np.array(CONFUSION)).all()
    wrong = result.document().parts[-1].parts[0].rows
    assert [row[0] for row in wrong] == ["0", "0", "1", "1"]


def test_stored_labels_are_the_same_real_values_for_both_models():
    models, stored = (passing(), passing((1, 3), "int8", (0.25, 3))), (SCORES * 4 + 3).astype(np.int8)
    result = td.evaluate(*models, inputs=SCORES, labels=stored)
    assert result.rmse == result.other.rmse == 0
    result = td.evaluate(*models, inputs=SCORES, labels=stored, quantize=True)
    assert result.rmse == result.other.rmse == pytest.approx(np.sqrt(np.mean((stored - SCORES) ** 2)))


def test_a_regression_is_scored_in_real_values():
    result = td.evaluate(passing(element="int8", quantization=(0.25, 3)), inputs=SCORES, labels=SCORES * 1.1)
    assert result.accuracy is None
    assert result.rmse == pytest.approx(np.sqrt(np.mean((SCORES / 10) ** 2)), rel=1e-5)
    assert result.snr_db == pytest.approx(20 * np.log10(11), rel=1e-5)
    assert td.evaluate(passing(), inputs=SCORES, labels=SCORES).to_dict()["snr_db"] is None


def test_state_lasts_through_a_signal_or_a_sequence():
    assert td.evaluate(summing(), inputs=SCORES, labels=SCORES.cumsum(axis=0)).rmse == 0
    assert td.evaluate(summing(), inputs=SCORES, labels=SCORES, stream=False).rmse == 0
    sequences = np.stack([SCORES, SCORES[::-1] * 2])
    assert td.evaluate(summing(), inputs=sequences, labels=sequences.sum(axis=1)).rmse == 0


ROWS = [",".join(f"{value:g}" for value in row) for row in SCORES]
TABLE = "\n".join(["a,b,c,Label", *(f"{row},{label}" for row, label in zip(ROWS, LABELS, strict=True))])


@pytest.mark.parametrize(
    "content",
    [
        TABLE.encode(),
        f"\ufeffResults of run 7,,,\r\n\r\n{TABLE}\n,,,\n".replace("\n0", "\r\n0").encode(),
        ("sep=;\n" + TABLE.replace(",", ";").replace(".", ",")).encode(),
        TABLE.replace(",", "\t").encode("utf-16"),
        ("# " + TABLE.replace(",", "  ")).encode(),
        "\n".join(f"{index - 1 if index else ''},{row}" for index, row in enumerate(TABLE.split())).encode(),
        "\n".join('"' + row.replace(",", '", "') + '",' for row in TABLE.split()).encode(),
    ],
    ids=["plain", "title", "semicolons", "utf-16", "savetxt", "row numbers", "quotes"],
)
def test_csv_as_it_is_saved(content):
    Path("data.csv").write_bytes(content)
    result = td.evaluate(passing(), inputs="data.csv")
    assert result.confusion.tolist() == CONFUSION and (result.outputs["y"][:, 0] == SCORES).all()


def test_folders_and_archives_bring_their_labels():
    model = passing(element="int8", quantization=(0.25, -100))
    stored = (SCORES * 4 - 100).astype(np.int8)
    for index, label in enumerate(LABELS):
        for folder in ("mlperf", "floats", "counted", f"classes/{'abc'[label]}"):
            Path(folder).mkdir(parents=True, exist_ok=True)
        stored[index].tofile(f"mlperf/{9 - index}.bin")
        SCORES[index].tofile(f"floats/{index}.bin")
        np.save(f"counted/sample{8 + index}.npy", SCORES[index])
        Path(f"classes/{'abc'[label]}/{index}.csv").write_text(ROWS[index])
    Path("mlperf/y_labels.csv").write_text(
        "".join(f"{9 - at}.bin,3,{one}\n" for at, one in enumerate(LABELS))
    )
    Path("labels.txt").write_text("label\n" + "\n".join(map(str, LABELS)))
    np.savez("both.npz", x_test=SCORES, y_test=LABELS)
    Path("named.csv").write_text(TABLE.replace("Label", "digit"))
    given = {"mlperf": None, "classes": None, "both.npz": None, "named.csv": "digit"}
    for inputs, labels in (given | dict.fromkeys(("floats", "counted"), "labels.txt")).items():
        assert td.evaluate(model, inputs=inputs, labels=labels).confusion.tolist() == CONFUSION, inputs


@pytest.mark.parametrize(("header", "prefix"), [("id,label\n", ""), ("label,clip\n", "take"), ("", "take")])
def test_labels_may_name_files_without_their_suffixes(header, prefix):
    Path("data").mkdir()
    rows = [(f"{prefix}{9 - index}", str(label)) for index, label in enumerate(LABELS)]
    for (name, _), scores in zip(rows, SCORES, strict=True):
        readings = "".join(f"2020-01-01T00:00:0{at},{one}\n" for at, one in enumerate(scores))
        Path(f"data/{name}.csv").write_text(f"timestamp,level\n{readings}")
    text = header + "".join(",".join(row[::-1] if "clip" in header else row) + "\n" for row in rows)
    Path("data/labels.csv").write_text(text)
    assert td.evaluate(passing(), inputs="data").confusion.tolist() == CONFUSION
    Path("data/labels.csv").write_text(text.replace("7", "77"))
    with pytest.raises(td.Error, match=f"it names '{prefix}77', but data has no such sample"):
        td.evaluate(passing(), inputs="data")


def test_a_layer_is_not_held_against_a_multiple_of_itself():
    builder = td.Builder()
    value = builder.input("x", (1, 24), "fp32")
    for factor in (0.7, 3, 1.1):
        value = builder.op("MUL", value, np.float32([[factor]]))
    builder.output(value, "y")
    graph, samples = builder.build(), np.random.default_rng(0).normal(size=(4, 24))
    assert [one["error"] for one in td.evaluate(graph, graph, inputs=samples).to_dict()["layers"]] == [0] * 3


@pytest.mark.parametrize(
    ("samples", "quantization", "options", "real"),
    [
        (np.int8([[-128, 0, 127]]), (0.5, 1), {}, [-64.5, -0.5, 63]),
        (np.int8([[-8, 0, 7]]), (0.5, 1), {"quantize": True}, [-8, 0, 7]),
        (np.int64([[-128, 0, 127]]), (0.01, 0), {}, [-1.28, 0, 1.27]),
        (np.int64([[0, 100, 255]]), (1, -128), {}, [0, 100, 255]),
        (np.uint8([[0, 100, 254]]), (2, -128), {}, [0, 100, 254]),
        (np.uint8([[0, 51, 255]]), (1 / 255, -128), {}, [0, 0.2, 1]),
    ],
)
def test_both_models_get_the_same_real_values(samples, quantization, options, real):
    result = td.evaluate(
        passing(), passing(element="int8", quantization=quantization), inputs=samples, **options
    )
    for outputs in (result.outputs, result.other.outputs):
        assert outputs["y"].ravel().tolist() == pytest.approx(real)


def test_an_image_is_transposed_and_not_reshaped():
    images = np.arange(48.0).reshape(2, 2, 3, 4)
    result = td.evaluate(passing((1, 2, 3, 4)), passing((1, 3, 4, 2)), inputs=images)
    assert (result.other.outputs["y"][:, 0] == images.transpose(0, 2, 3, 1)).all()


def network(damage, name):
    builder, random = td.Builder(), np.random.default_rng(0)
    value = builder.input(name, (1, 1, 24), "fp32")
    for layer in range(4):
        weights = random.normal(0, 0.2, (1, 24, 24)) + random.normal(0, 0.05, (1, 24, 24)) * damage * (
            layer == 2
        )
        with builder.located(f"<b>{name}{layer}"):
            value = builder.op("TANH", builder.op("MATMUL", value, weights.astype(np.float32)))
    builder.output(value, "y")
    return builder.build()


def test_two_models_show_the_layer_that_changed():
    samples = np.random.default_rng(1).normal(size=(50, 24))
    labels = td.evaluate(network(0, "x"), inputs=samples).outputs["y"].reshape(50, -1).argmax(axis=1)
    seen = []
    result = td.evaluate(
        network(0, "x"),
        network(1, "audio"),
        inputs=samples,
        labels=labels,
        device="host",
        min_accuracy=1,
        progress=lambda label, done, total: seen.append(done) if "samples" in label else None,
    )
    data = result.to_dict()
    assert seen == [*range(51)] * 2
    assert (
        not result.ok and result.accuracy == 1 > result.other.accuracy == data["agreement"][0]["same_class"]
    )
    assert (data["newly_wrong"], data["newly_right"]) == (50 - result.other.correct, 0)
    assert [one["source"] for one in data["layers"] if one["added"] > 0.1] == ["<b>audio2"]
    assert [one["after"] for one in data["interface_changes"]] == ["'audio' float32[1, 1, 24]"]
    assert result.costs["macs"] == 4 * 24 * 24 and result.other.costs["nanoseconds"] > 0
    assert "&lt;b&gt;audio2" in result.render("html") and "<b>" not in result.render("html")


@pytest.mark.parametrize(
    ("content", "flags", "message"),
    [
        (TABLE.replace("1.5", "1.5x"), "", "data.csv:3: '1.5x' is not a number, in column 2"),
        (TABLE.replace("0.5,0.25", "0.5,"), "", "data.csv:2: a value is missing"),
        (TABLE.replace("0,1.5,", ""), "", "data.csv:3: this row has 2 values, and the others 4"),
        ("a;b;c\n1,500;2;3", "", "may mark decimals or thousands"),
        ("a,b,c,label\n1,2,3,", "", "a value is missing, in the column 'label'"),
        ("", "", "no rows of data"),
        ("1,2,3,4", "", "title it `label`"),
        (TABLE, "--labels digit", "no column 'digit'"),
        (TABLE.replace(",2", ",3"), "", "sample 4 has the label 3, but the model's classes are 0 to 2"),
        (TABLE.replace(",2", ",n/a\n0,0,1,2"), "", "sample 4 has the label 'n/a', and others have numbers"),
        ("label,a,b,c\ncat,1,2,3\n,1,2,3", "", "data.csv:3: a value is missing, in column 1"),
        (TABLE, "--labels short.npy", "it has 4 labels, but there are 5 samples"),
        (TABLE, "--classes a,b", "2 different classes are named"),
        (TABLE, "--task regression", "fit no output for regression"),
        (TABLE, "--min-accuracy 90", "must be from 0 to 1"),
        ("\n".join(ROWS), "--min-accuracy 90%", "there are no labels"),
        ("0,200,300", "--scale x=0.01", "whole numbers from 0 to 300"),
    ],
)
def test_bad_data_is_named(content, flags, message):
    td.save(passing(element="int8" if "--scale" in flags else "fp32"), "model.tosa")
    Path("data.csv").write_text(content)
    np.save("short.npy", LABELS[:4])
    assert message in cli("evaluate", "model.tosa", "--inputs", "data.csv", *flags.split(), status=2).err


def test_a_tosa_file_takes_scales_and_names():
    td.save(passing(element="int8"), "model.tosa")
    Path("data.csv").write_text(TABLE)
    assert "--scale x=" in cli("evaluate", "model.tosa", "--inputs", "data.csv", status=2).err
    flags = ("--rename", "x=audio", "--scale", "audio=0.25,-100", "--scale", "TosaOutput_0=0.25,-100")
    cli("pack", "model.tosa", *flags, "-o", "model.tdpkg", status=0)
    assert td.load("model.tdpkg").inputs[0].name == "audio"
    assert (td.evaluate("model.tdpkg", inputs="data.csv").outputs["y"][:, 0] == SCORES).all()
    for flag, message in (("--rename=x=y", "two tensors named 'y'"), ("--scale=x=0.1,300", "cannot be 300")):
        assert message in cli("inspect", "model.tosa", flag, status=2).err


def test_a_suite_holds_a_device_to_an_accuracy():
    td.save(summing(), "sum.tosa")
    td.save(passing(), "plain.tosa")
    Path("data.csv").write_text(TABLE)
    np.save("labels.npy", SCORES.argmax(axis=1))
    models = [("sum", "min_accuracy = 0.61"), ("plain", 'labels = "labels.npy"\nmin_accuracy = 1')]
    Path("suite.toml").write_text(
        "".join(f'[[model]]\npath = "{name}.tosa"\ninputs = "data.csv"\n{keys}\n' for name, keys in models)
    )
    text = cli("test", "suite.toml", "--report", "suite.json", status=1).out
    cases = json.loads(Path("suite.json").read_text())["cases"]
    assert [(case["ok"], case["accuracy"]) for case in cases] == [(False, 0.6), (True, 1)]
    assert "3 of 5 right (60.00%), below its min_accuracy of 61.00%" in text


@needs_shared
@needs_board("qemu:cortex-m4")
def test_keyword_spotting_scores_as_under_tflite_micro():
    model, features = MODELS / "kws_int8/model.tosa", SHARED / "labelled/kws_features.npy"
    whole = td.evaluate(model, inputs=features, labels=SHARED / "labelled/kws_labels.npy")
    assert whole.to_dict()["accuracy"] == 0.901
    count = 1000 if os.environ.get("TOSA_DEPLOY_ALL_SAMPLES") else 10
    board = td.evaluate(model, inputs=np.load(features)[:count], device="qemu:cortex-m4")
    assert all((board.outputs[name] == values[:count]).all() for name, values in whole.outputs.items())
