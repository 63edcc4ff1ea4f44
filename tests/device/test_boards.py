"""Every board that tosa-deploy starts by itself."""

import subprocess

import numpy as np
import pytest

from tests.support.boards import MISHAPS, accumulator, boards, ints, look_up, mishap_graph, table_graph
from tests.support.shared import MODELS, needs_shared
from tosa_deploy.device.registry import open_device
from tosa_deploy.errors import DeviceError
from tosa_deploy.firmware.boards import BOARDS, find_board
from tosa_deploy.formats.detect import read_model

QEMU_BOARDS = [board.name for board in BOARDS if board.emulator]


@pytest.fixture(scope="module", params=boards())
def device(request):
    with open_device(request.param, firmware=MISHAPS) as opened:
        yield opened


def test_a_board_says_what_it_is(device):
    [backend] = device.description.backends
    assert backend.kernel_core == find_board(device.name).core.backend
    assert device.description.tick_unit == ("nanoseconds" if device.name == "host" else "instructions")
    assert device.description.compiler.startswith(("gcc ", "clang "))
    assert ("test", "crash") in backend.custom_operators


def test_state_is_kept_read_set_and_reset(device):
    model = device.load(accumulator(2))
    assert [model.run({"x": ints(1, -2)})["y"].tolist() for _ in range(2)] == [[1, -2], [2, -4]]
    assert model.state[7].tolist() == [2, -4]
    model.state["total"] = ints(10, 20)
    assert model.run({"x": ints(1, 1)})["y"].tolist() == [11, 21]
    model.state.reset()
    assert model.state[7].tolist() == [0, 0]


@needs_shared
@pytest.mark.parametrize("name", ["wakeword_vad_int8", "ad01_int8"])
def test_real_models(device, name):
    """ad01's weights are twice the STM32F405's RAM, so there it runs from flash."""
    model = device.load(read_model(MODELS / name / "model.tosa"))
    inputs, expected = (dict(np.load(MODELS / name / file)) for file in ("inputs.npz", "expected.npz"))
    for sample in range(3):
        outputs = model.run({key: values[sample] for key, values in inputs.items()})
        for key, values in expected.items():
            np.testing.assert_array_equal(outputs[key].view(values.dtype), values[sample])
    if (device.name, name) == ("qemu:stm32f405", "ad01_int8"):
        assert device.description.linked_bytes > 2 * device.description.ram_bytes


def test_a_large_model(device):
    size = {"host": 40_000_000, "qemu:stm32f405": 800_000}.get(device.name, 4_000_000)
    graph, table = table_graph(size)
    model = device.load(graph)
    assert [look_up(model, index) for index in (0, size - 1)] == [table[0], table[-1]]


def test_a_profile_has_every_step_and_the_memory(device):
    profile = device.load(accumulator(1000), "none").profile({"x": np.ones(1000, np.int32)})
    assert "ADD" in [operator.name for step in profile.steps for operator in step.operators]
    assert profile.total == sum(step.count for step in profile.steps) > 0
    assert profile.arena_bytes >= max(buffer.offset + buffer.size for buffer in profile.buffers) >= 8000
    assert 100 < profile.stack_bytes < (16_384 if device.name == "host" else 2048)


@pytest.mark.parametrize("board", boards(*QEMU_BOARDS))
def test_instruction_counts_are_exact_and_leave_out_the_link(board):
    """Each round is a loop of 2,000 instructions, and a keep-alive that now and then sends BUSY."""
    with open_device(board, firmware=MISHAPS) as device:
        model = device.load(mishap_graph("count"))
        once, again, twice, thrice = (
            model.profile({"m": ints(1000 * rounds)}).total for rounds in (1000, 1000, 2000, 3000)
        )
    assert once == again
    assert thrice - twice == twice - once
    per_round, remainder = divmod(twice - once, 1000)
    assert remainder == 0
    assert 2000 < per_round <= 2010
    assert 0 < once - 1000 * per_round < 1000


@pytest.mark.parametrize("board", boards("qemu:cortex-m0plus"))
def test_the_m0_plus_has_armv6m_code_and_traps_unaligned_accesses(board):
    with open_device(board, firmware=MISHAPS) as device:
        elf = device.machine.firmware.path
        assert b"Tag_CPU_arch: v6S-M" in subprocess.check_output(["arm-none-eabi-readelf", "-A", elf])
        model = device.load(mishap_graph("misalign"))
        assert model.run({"m": ints(4)})["n"].item() == 4
        with pytest.raises(DeviceError, match="fault"):
            model.run({"m": ints(2)})
