"""Files that a release wrote must keep opening and running. Never write them again: add new ones."""

import subprocess

import numpy as np
import pytest

import tosa_deploy as td
from tests.support.applications import STRICT
from tests.support.boards import needs_board, serve
from tests.support.commands import cli
from tests.support.runtime import FIRMWARE, build
from tests.support.stored_programs import RELEASES, STORED
from tests.support.tools import needs_programs
from tests.support.user_builds import run
from tosa_deploy.device.registry import open_device
from tosa_deploy.firmware.build import BuildOptions
from tosa_deploy.formats.detect import read_model
from tosa_deploy.formats.tensors import read_state
from tosa_deploy.graph import Quantization
from tosa_deploy.package import read_package
from tosa_deploy.regression.costs import read_baseline

FIRST = STORED / "0.1.0"


@pytest.mark.parametrize("name", ["sim", "ref"])
def test_a_tosa_file_goes_on_from_a_state_file(name):
    graph = read_model(FIRST / "v1.tosa")
    (state,) = read_state([FIRST / "v1_state.npz"], graph.variables).values
    with open_device(name) as device:
        model = device.load(graph)
        model.state[7] = state["history"]
        y = model.run({"x": np.full((1, 1, 2, 3), 100, np.int8)})["y"]
    assert y.ravel().tolist() == [23, -22, -11, 4, -46, 44, 15, -8, -12, 38, 38, 100, -12, 38, 38, 100]


@needs_programs("cc")
def test_a_package_gives_its_golden_vectors():
    """This fails if a kernel's parameters change while KERNEL_ABI does not."""
    package = read_package((FIRST / "v1.tdpkg").read_bytes(), "v1.tdpkg")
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
    path = FIRST / "v1_npu.tdpkg"
    with open_device("npu:ethos-u55-128") as device:
        result, profile = td.compare(path, device), td.profile(path, device)
    assert result.proven
    assert "npu part 2" in str(profile)
    assert [one.code for one in td.compare(path, "host").caveats] == ["npu-not-run"]


@needs_programs("cc")
def test_a_program_that_calls_an_npu_runs():
    assert td.compare(STORED / "0.2.0/npu.tdpkg", "npu:ethos-u55-128").proven


@needs_board("qemu:cortex-m4")
@pytest.mark.parametrize("release", RELEASES)
def test_a_suite_passes_with_its_packages_and_goldens(release, scratch):
    report = cli(
        "test", STORED / release / "suite.toml", "-d", "qemu:cortex-m4", "--format", "json", status=0
    )
    assert report.json["proven"]
    assert "was rebuilt" not in report.err


@pytest.mark.parametrize(("release", "arena_bytes"), [("0.1.0", 52), ("0.2.0", 56)])
def test_a_target_and_a_baseline_keep_their_values(release, arena_bytes):
    target = td.load_target(STORED / release / "board.toml")
    assert (target.name, target.core, target.arena_bytes) == ("sensor-board", "cortex-m4", 4096)
    assert td.check(td.load(STORED / release / "filter.tosa"), target).ok
    assert read_baseline(STORED / release / "baseline.json")["filter"]["host"]["arena_bytes"] == arena_bytes


@needs_programs("cc")
def test_the_arena_that_the_first_release_needed_is_still_enough():
    graph = td.load(FIRST / "filter.tosa")
    with serve(BuildOptions(arena_bytes=52)) as machine:
        assert td.compare(graph, machine.url, random=6).proven
    assert td.check(graph, td.Target(arena_bytes=52)).ok


APPLICATION = """
#include <string.h>

#include "td_runtime.h"
#include "filter.h"

int main(void)
{
    static td_runtime runtime;
    if (td_load(&runtime, filter_program, FILTER_PROGRAM_BYTES, filter_arena, FILTER_ARENA_BYTES, NULL))
        return 1;
    for (unsigned i = 0; i < FILTER_GOLDEN_COUNT; i++) {
        memcpy(td_input(&runtime, 0).data, filter_golden_input_0 + 4 * i, 4);
        if (td_invoke(&runtime)) return 2;
        if (memcmp(td_output(&runtime, 0).data, filter_golden_output_0 + 4 * i, 4)) return 2;
    }
#if SELF_TEST
    if (filter_selftest()) return 3;
#endif
    return 0;
}
"""


@needs_programs("cc")
@pytest.mark.parametrize("release", RELEASES)
def test_c_arrays_run_in_today_s_runtime(release, tmp_path):
    (tmp_path / "main.c").write_text(APPLICATION)
    folder, runtime = STORED / release, build("cc", ("-O1", "-shared", "-fPIC"))
    flags = [*STRICT, f"-I{FIRMWARE}/include", f"-I{folder}", f"-DSELF_TEST={int(release != '0.1.0')}"]
    run(tmp_path, "cc", *flags, "main.c", folder / "filter.c", runtime, "-o", "main")
    assert subprocess.run(tmp_path / "main").returncode == 0
