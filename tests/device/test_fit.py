"""What does not fit a device is refused before it is sent; what fits only in flash goes there."""

import numpy as np
import pytest

import tosa_deploy as td
from tests.support.boards import (
    SMALL_BOARD,
    accumulator,
    boards,
    cable,
    ints,
    look_up,
    mishap_graph,
    needs_board,
    table_graph,
)
from tests.support.layers import Network
from tests.support.proxy import damage
from tests.support.shared import MODELS, needs_shared
from tosa_deploy.compiler import compile_graph
from tosa_deploy.device.registry import open_device
from tosa_deploy.errors import CheckError
from tosa_deploy.firmware.build import BuildOptions
from tosa_deploy.firmware.for_models import kernels_of
from tosa_deploy.formats.detect import read_model
from tosa_deploy.graph.builder import Builder


def refusal(graph, options=None):
    """The one finding, once it is shown that nothing was sent and the device still works."""
    with cable(options) as proxy, open_device(proxy.path) as device:
        model = device.load(accumulator())
        model.run({"x": ints(1)})
        before = proxy.to_device.carried
        with pytest.raises(CheckError) as caught:
            device.load(graph)
        assert proxy.to_device.carried - before < 500
        assert model.run({"x": ints(1)})["y"] == 2
    [finding] = caught.value.report.findings
    assert finding.kind == "target"
    return finding


@pytest.mark.parametrize("board", boards("host", "qemu:cortex-m4"))
def test_an_arena_of_exactly_the_size_needed(board):
    graph = accumulator(333)
    with open_device(board) as device:
        needed = device.load(graph).payload.arena_bytes
    with open_device(board, firmware=BuildOptions(arena_bytes=needed)) as device:
        assert device.load(graph).run({"x": np.ones(333, np.int32)})["y"].sum() == 333
    with (
        open_device(board, firmware=BuildOptions(arena_bytes=needed - 1)) as device,
        pytest.raises(CheckError) as caught,
    ):
        device.load(graph)
    [finding] = caught.value.report.findings
    assert (finding.code, finding.value, finding.limit) == ("device-arena", needed, needed - 1)
    assert f"needs {needed:,} bytes, and the device has {needed - 1:,}" in finding.message


@needs_board("qemu:cortex-m4")
def test_scratch_is_given_up_to_fit_a_budget_or_a_device(tmp_path):
    graph = Network(0, (1, 12, 12, 1)).convolution(8, (5, 5), (1, 1), "usual").graph()
    budget = compile_graph(graph, "dsp").arena_bytes - 1
    td.pack(graph, tmp_path / "tight.tdpkg", td.Target(core="cortex-m4", arena_bytes=budget), random=2)
    with open_device("qemu:cortex-m4", firmware=BuildOptions(arena_bytes=budget)) as device:
        assert td.compare(graph, device, random=2).proven
        assert td.compare(tmp_path / "tight.tdpkg", device).proven
    assert "CONV2D" in str(td.profile(tmp_path / "tight.tdpkg", "qemu:cortex-m4"))
    assert compile_graph(graph, "dsp", arena_budget=100).arena_bytes == budget + 1


def test_an_arena_larger_than_the_ram():
    assert refusal(accumulator(5000), SMALL_BOARD).code == "device-arena"


def test_a_program_larger_than_ram_and_flash():
    graph, _ = table_graph(600_000)
    finding = refusal(graph, SMALL_BOARD)
    assert (finding.code, finding.value, finding.limit) == (
        "device-program",
        len(compile_graph(graph).data),
        512 * 1024,
    )


def test_an_operator_that_the_build_left_out():
    finding = refusal(table_graph(2000)[0], BuildOptions(kernels_of([accumulator()], "portable")))
    assert finding.code == "device-operator"
    assert "GATHER" in finding.message


def test_a_custom_operator_with_no_kernel():
    assert "lacks CUSTOM 'print' of the domain 'test'; it has: none" in refusal(mishap_graph("print")).message


def test_a_graph_beyond_the_level_of_the_device():
    builder = Builder()
    image = builder.input("x", (1, 1, 1, 1), "int8")
    builder.output(builder.op("MAX_POOL2D", image, kernel=(1, 1), stride=(8193, 1)), "y")
    finding = refusal(builder.build(), SMALL_BOARD)
    assert (finding.value, finding.limit) == (8193, 8192)


def test_a_graph_of_a_later_version():
    builder = Builder()
    builder.output(builder.op("ARGMIN", builder.input("x", (4,), "int8"), axis=0), "y")
    assert "1.1" in refusal(builder.build()).message


def test_flash_is_erased_first_and_never_written_twice_however_many_replies_are_lost():
    with cable(SMALL_BOARD) as proxy:
        proxy.to_device.filter, proxy.to_host.filter = damage(0.0005, 1), damage(0.005, 2)
        with open_device(proxy.path) as device:
            for seed, size in enumerate([70_001, 20_003]):
                graph, table = table_graph(size, seed)
                assert look_up(device.load(graph), size - 1) == table[-1]
        assert proxy.to_host.filter.faults > 20


@needs_shared
def test_ad01_runs_from_flash_and_stays_there():
    folder = MODELS / "ad01_int8"
    graph = read_model(folder / "model.tosa")
    inputs = {name: values[0] for name, values in np.load(folder / "inputs.npz").items()}
    [expected] = np.load(folder / "expected.npz").values()
    with cable(SMALL_BOARD) as proxy:
        for _ in range(2):
            with open_device(proxy.path) as device:
                [output] = device.load(graph).run(inputs).values()
            np.testing.assert_array_equal(output, expected[0])
        assert 250_000 < proxy.to_device.carried < 400_000


def test_a_linked_program_is_found_and_not_sent():
    graph, table = table_graph(50_000)
    with cable(BuildOptions(program=compile_graph(graph).data)) as proxy, open_device(proxy.path) as device:
        assert look_up(device.load(graph), 49_999) == table[-1]
        assert proxy.to_device.carried < 2000
