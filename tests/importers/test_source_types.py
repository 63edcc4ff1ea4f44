"""An input or output that an importer narrowed still takes arrays of the model's own type."""

from pathlib import Path

import numpy as np
import pytest

import tosa_deploy as td
from tests.support import onnx_models, tflite_files
from tests.support.commands import cli

pytestmark = pytest.mark.usefixtures("scratch")

COUNTS, LEVELS = np.int64([3, -(2**30)]), np.float64([0.1, 1e30])


def save_onnx():
    net = onnx_models.Net()
    counts, levels, total = (net.input(values=one) for one in (COUNTS, LEVELS, COUNTS))
    outputs = net.Add(counts, total), net.Neg(levels), net.Neg(total)
    Path("model.onnx").write_bytes(net.model(*outputs).SerializeToString())
    return outputs, {total: outputs[2]}


@pytest.mark.parametrize("model", ["model.onnx", "model.tdpkg"])
def test_inputs_state_and_expected_outputs_may_have_the_models_types(model):
    (total, negated, _), pairs = save_onnx()
    td.pack("model.onnx", "model.tdpkg", inputs={"x0": COUNTS, "x1": LEVELS}, state_pairs=pairs)
    np.savez("in.npz", x0=COUNTS, x1=LEVELS)
    np.savez("state.npz", x2=np.int64([5, 7]))
    flags = ["--inputs", "in.npz", "--state", "state.npz", "--expected", "out.npz", "--device", "sim"]
    flags += [f"--state-pair=x2={pairs['x2']}"] if model == "model.onnx" else []
    for added, status in (([5, 7], 0), ([5, 8], 1)):
        np.savez("out.npz", **{total: COUNTS + added, negated: -LEVELS})
        cli("compare", model, *flags, status=status)


@pytest.mark.parametrize(
    ("changed", "message"),
    [
        ({"x0": np.int64([0, 2**31])}, r"'x0' holds 2147483648 at \[1\], but the model's int64 is int32"),
        ({"x1": np.float64([1e39, 0])}, r"'x1' holds 1e\+39 at \[0\]"),
        ({"x0": LEVELS}, "nothing is cast"),
        ({"x0": np.int64([1, 2, 3])}, r"but is int64\[3\]; consecutive"),
    ],
)
def test_what_does_not_fit_is_refused(changed, message):
    save_onnx()
    with td.open_device("sim") as device, pytest.raises(td.Error, match=message):
        device.load(td.load("model.onnx")).run({"x0": COUNTS, "x1": LEVELS, "x2": COUNTS, **changed})


def test_a_tflite_model_takes_its_int64():
    net = tflite_files.Net()
    net.op("NEG", [net.input([2], "int64", name="x")], net.output([2], "int64", name="y"))
    Path("model.tflite").write_bytes(net.content())
    np.save("x.npy", COUNTS)
    cli("run", "model.tflite", "--inputs", "x.npy", "-o", "y.npy", status=0)
    assert np.load("y.npy").tolist() == (-COUNTS).tolist()
