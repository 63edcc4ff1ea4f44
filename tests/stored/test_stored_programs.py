"""Programs that a release compiled must give the same bytes on every later firmware."""

from dataclasses import replace

import pytest

from tests.support.boards import boards
from tests.support.stored_programs import (
    CUSTOM_KERNEL,
    RELEASES,
    programs_for,
    released_kernels,
    stored_programs,
    wrong_programs,
)
from tosa_deploy.compiler.abi import KERNELS
from tosa_deploy.firmware.boards import find_board
from tosa_deploy.firmware.build import BuildOptions, build_firmware


def firmware_for(board):
    return build_firmware(find_board(board), BuildOptions(sources=[CUSTOM_KERNEL]))


@pytest.mark.parametrize("release", RELEASES)
def test_between_them_they_hold_every_released_kernel(release):
    held = set().union(*(program.kernel_ids for program in stored_programs(release)))
    added = {int(line.split()[0]) for line in released_kernels(release)}
    assert added - held <= {KERNELS["npu"].id}  # a stored package has that one


@pytest.mark.parametrize("release", RELEASES)
@pytest.mark.parametrize("board", boards("host", "qemu:cortex-m4", "qemu:cortex-m55", "qemu:rv32"))
def test_they_give_their_outputs(board, release):
    core = {"qemu:cortex-m4": "dsp", "qemu:cortex-m55": "helium"}.get(board, "portable")
    assert wrong_programs(firmware_for(board), programs_for(core, release)) == []


@pytest.mark.parametrize("board", boards("host"))
def test_one_wrong_bit_is_noticed(board):
    program = stored_programs()[0]
    inputs, (first, *others) = program.runs[0]
    altered = replace(
        program, name="altered", runs=[(inputs, [first[:-1] + bytes([first[-1] ^ 1]), *others])]
    )
    assert wrong_programs(firmware_for(board), [program, altered]) == ["altered"]
