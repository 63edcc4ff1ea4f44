"""Files that the first release wrote must keep opening and running. Never write them again: add new ones."""

from pathlib import Path

import numpy as np
import pytest

import tosa_deploy as td
from tests.support.tools import needs_programs
from tosa_deploy.device.registry import open_device
from tosa_deploy.formats.detect import read_model
from tosa_deploy.formats.tensors import read_state
from tosa_deploy.graph import Quantization
from tosa_deploy.package import read_package

HERE = Path(__file__).parent


@pytest.mark.parametrize("name", ["sim", "ref"])
def test_a_tosa_file_goes_on_from_a_state_file(name):
    graph = read_model(HERE / "v1.tosa")
    (state,) = read_state([HERE / "v1_state.npz"], graph.variables).values
    with open_device(name) as device:
        model = device.load(graph)
        model.state[7] = state["history"]
        y = model.run({"x": np.full((1, 1, 2, 3), 100, np.int8)})["y"]
    assert y.ravel().tolist() == [23, -22, -11, 4, -46, 44, 15, -8, -12, 38, 38, 100, -12, 38, 38, 100]


@needs_programs("cc")
def test_a_package_gives_its_golden_vectors():
    """This fails if a kernel's parameters change while KERNEL_ABI does not."""
    package = read_package((HERE / "v1.tdpkg").read_bytes(), "v1.tdpkg")
    golden = package.golden
    assert (package.graph.inputs[0].quantization, len(golden.inputs)) == (Quantization(0.0625, -3), 4)
    with open_device("host") as device:
        model = device.load_program(package.graph, package.program, package.optimize)
        for inputs, outputs, state in zip(golden.inputs, golden.outputs, golden.states, strict=True):
            np.testing.assert_array_equal(model.run(inputs)["y"], outputs["y"], strict=True)
            np.testing.assert_array_equal(model.state[7], state["history"], strict=True)


@needs_programs("cc")
def test_a_package_for_an_npu_runs_its_own_streams():
    """Its program is for the CPU alone, so the NPU's is put together from its parts."""
    path = HERE / "v1_npu.tdpkg"
    with open_device("npu:ethos-u55-128") as device:
        result, profile = td.compare(path, device), td.profile(path, device)
    assert result.proven
    assert "npu part 2" in str(profile)
    assert [one.code for one in td.compare(path, "host").caveats] == ["npu-not-run"]
