"""Programs that the first release compiled must give the same bytes on every later firmware."""

from dataclasses import replace

import pytest

from tests.support.boards import boards
from tests.support.stored_programs import CUSTOM_KERNEL, programs_for, stored_programs, wrong_programs
from tosa_deploy.firmware.boards import find_board
from tosa_deploy.firmware.build import BuildOptions, build_firmware

RELEASED_KERNEL_IDS = {
    *range(1, 76),
    *range(128, 133),
    *range(136, 140),
    160,
    161,
    162,
    164,
    165,
    170,
    *range(192, 204),
}


def firmware_for(board):
    return build_firmware(find_board(board), BuildOptions(sources=[CUSTOM_KERNEL]))


def test_between_them_they_hold_every_released_kernel():
    assert len(RELEASED_KERNEL_IDS) == 102
    assert set().union(*(program.kernel_ids for program in stored_programs())) == RELEASED_KERNEL_IDS


@pytest.mark.parametrize("board", boards("host", "qemu:cortex-m4", "qemu:cortex-m55", "qemu:rv32"))
def test_they_give_their_outputs(board):
    core = {"qemu:cortex-m4": "dsp", "qemu:cortex-m55": "helium"}.get(board, "portable")
    assert wrong_programs(firmware_for(board), programs_for(core)) == []


@pytest.mark.parametrize("board", boards("host"))
def test_one_wrong_bit_is_noticed(board):
    program = stored_programs()[0]
    inputs, (first, *others) = program.runs[0]
    altered = replace(
        program, name="altered", runs=[(inputs, [first[:-1] + bytes([first[-1] ^ 1]), *others])]
    )
    assert wrong_programs(firmware_for(board), [program, altered]) == ["altered"]
