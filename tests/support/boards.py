"""Small graphs and firmware variants for tests of the link."""

from contextlib import contextmanager

import numpy as np
import pytest

from tests.support.proxy import Proxy
from tests.support.shared import ROOT
from tests.support.tools import needs_programs
from tosa_deploy.firmware.boards import BOARDS, find_board
from tosa_deploy.firmware.build import BuildOptions, build_firmware
from tosa_deploy.firmware.machine import Machine
from tosa_deploy.graph.builder import Builder

FIXTURES = ROOT / "tests/device/firmware"
MISHAPS = BuildOptions(sources=[FIXTURES / "mishaps.c"])
SMALL_BOARD = BuildOptions(sources=[FIXTURES / "small_board.c"])


def needs_board(name):
    board = find_board(name)
    return needs_programs(board.core.architecture.gcc, *([board.emulator.program] if board.emulator else []))


def boards(*names):
    """Parameters for the named boards, or all."""
    return [pytest.param(name, marks=needs_board(name)) for name in names or [each.name for each in BOARDS]]


def serve(options=None, board="host"):
    return Machine(build_firmware(find_board(board), options))


@contextmanager
def cable(options=None, board="host", **line):
    """A proxy with a board at its far end."""
    with serve(options, board) as machine, Proxy(machine.url, **line) as proxy:
        yield proxy


def ints(*values):
    return np.array(values, np.int32)


def accumulator(size=1, mishap=None):
    """Adds `x` to the variable `total`, and outputs that. With `mishap`, input `m` goes to that kernel."""
    builder = Builder()
    total = builder.variable("total", (size,), "int32", uid=7, initial=0)
    result = builder.op("ADD", builder.read(total), builder.input("x", (size,), "int32"))
    builder.write(total, result)
    builder.output(result, "y")
    if mishap:
        _add_mishap(builder, mishap)
    return builder.build()


def mishap_graph(name):
    """Stateless: gives `m` to one of mishaps.c's kernels."""
    builder = Builder()
    _add_mishap(builder, name)
    return builder.build()


def _add_mishap(builder, name):
    [result] = builder.custom(name, [builder.input("m", (1,), "int32")], [((1,), "int32")], domain="test")
    builder.output(result, "n")


def table_graph(size, seed=0):
    """A graph with that many random bytes of constants, and those. `y` is the one that `index` picks."""
    table = np.random.default_rng(seed).integers(-128, 128, size, dtype=np.int8)
    builder = Builder()
    builder.output(
        builder.op("GATHER", table.reshape(1, -1, 1), builder.input("index", (1, 1), "int32")), "y"
    )
    return builder.build(), table


def look_up(model, index):
    return model.run({"index": ints(index).reshape(1, 1)})["y"].item()
