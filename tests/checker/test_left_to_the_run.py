"""What the check foretells does not keep a graph from running: the run has the last word."""

import numpy as np
import pytest

import tosa_deploy as td
from tests.support.commands import cli
from tests.support.findings import one_operator

UNINITIALISED = """
tosa.variable @sum {tosa.uid = 7} : tensor<2xi32>
func.func @main(%x: tensor<2xi32>) -> tensor<2xi32> {
  %before = tosa.variable_read @sum : tensor<2xi32>
  %after = tosa.add %before, %x : (tensor<2xi32>, tensor<2xi32>) -> tensor<2xi32>
  tosa.variable_write @sum, %after : tensor<2xi32>
  return %after : tensor<2xi32>
}
"""


@pytest.fixture
def model(scratch):
    (scratch / "sum.mlir").write_text(UNINITIALISED)
    np.savez("in.npz", x=np.int32([[1, 2], [10, 20]]))
    np.savez("state.npz", sum=np.int32([100, 200]))
    return "sum.mlir"


def test_a_read_of_nothing_is_not_written(model, scratch):
    cli("check", model, status=1)
    cli("convert", model, "-o", "sum.tosa", status=1)
    assert not (scratch / "sum.tosa").exists()


@pytest.mark.parametrize("device", ["sim", "host", "ref"])
def test_a_given_state_initialises_a_variable(model, device):
    command = ("run", model, "--device", device, "--level", "8k", "--inputs", "in.npz", "-o", "out.npz")
    assert "variable" in cli(*command, status=1).err
    cli(*command, "--state", "state.npz", status=0)
    with np.load("out.npz") as outputs:
        assert outputs["after"].tolist() == [[101, 202], [111, 222]]


def test_random_inputs_are_chosen_for_the_given_state(model):
    cli("run", model, "--random", "4", "--state", "state.npz", "-o", "out.npz", status=0)
    with np.load("out.npz") as outputs:
        assert len(np.unique(outputs["after"])) > 2


@pytest.mark.parametrize(
    "graph",
    [
        one_operator("MUL", (2,), "int32", 2, shift=64),
        one_operator("RESCALE", (2,), "int8", 1, 1, result="int8"),
        one_operator("RESCALE", (2,), "int8", 1, 63, result="int8"),
        one_operator("RESCALE", (2,), "int8", -1, 30, result="int8"),
    ],
)
def test_a_constant_that_fails_a_require_fails_the_run(graph):
    with td.open_device("sim") as device:
        loaded = device.load(graph)
        with pytest.raises(td.UnpredictableError, match=graph.main.operators[-1].name):
            loaded.run({"x": np.zeros(2, graph.inputs[0].dtype)})


def test_the_deepest_nesting_of_level_none_runs(scratch):
    body = "tosa.yield %c : tensor<i1>"
    for _ in range(255):
        body = f"""%r = tosa.cond_if %c -> (tensor<i1>) {{ {body} }} else {{ tosa.yield %c : tensor<i1> }}
          tosa.yield %r : tensor<i1>"""
    (scratch / "deep.mlir").write_text(f"""func.func @main(%c: tensor<i1>) -> tensor<i1> {{
      %r = tosa.cond_if %c -> (tensor<i1>) {{ {body} }} else {{ tosa.yield %c : tensor<i1> }}
      return %r : tensor<i1> }}""")
    np.save("c.npy", True)
    assert "r = True" in cli("run", "deep.mlir", "--inputs", "c.npy", status=0).out
