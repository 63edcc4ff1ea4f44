"""The example back end, which takes the plain .tosa file."""

import pytest

from tests.support.boards import FIXTURES, accumulator, boards, ints
from tests.support.shared import ROOT
from tosa_deploy.device.registry import open_device
from tosa_deploy.errors import CheckError, DeviceError, UsageError
from tosa_deploy.firmware.build import BuildOptions
from tosa_deploy.formats.detect import read_model
from tosa_deploy.graph.builder import Builder

EXAMPLE = ROOT / "examples/backend"
WITH_BACKEND = BuildOptions(sources=[EXAMPLE / "tosa_backend.c"])
INPUTS = {"a": ints(10, 20, 30, 40), "b": ints(-1, -1, -1, -50)}


def binary(operator, second_shape=(4,), size=4):
    builder = Builder()
    operands = builder.input("a", (size,), "int32"), builder.input("b", second_shape, "int32")
    builder.output(builder.op(operator, *operands), "y")
    return builder.build()


@pytest.mark.parametrize("board", boards("host", "qemu:cortex-m4"))
def test_it_runs_and_is_profiled(board):
    with open_device(board, firmware=WITH_BACKEND) as device:
        model = device.load(read_model(EXAMPLE / "model.mlir"))
        assert model.payload.data[4:8] == b"TOSA"
        assert [y.tolist() for y in model.run(INPUTS).values()] == [[8, 17, 26, -14]]
        profile = model.profile(INPUTS)
        assert (len(profile.steps), profile.arena_bytes) == (3, 80)
        with pytest.raises(UsageError, match="can be traced"):
            model.trace(INPUTS)


@pytest.mark.parametrize(
    ("graph", "message"),
    [
        (binary("MAXIMUM"), "lacks MAXIMUM; it has: ADD, SUB"),
        (accumulator(), "variable"),
        (binary("ADD", second_shape=(1,)), "no kernel for a type or shape"),
        (binary("ADD", (10**8,), 10**8), "the arena needs 1,200,000,000 bytes, and the device has 1,000"),
    ],
    ids=["operator", "extension", "broadcast", "arena"],
)
def test_what_it_cannot_run_is_refused(graph, message):
    options = BuildOptions(arena_bytes=1000, sources=WITH_BACKEND.sources)
    with open_device("host", firmware=options) as device, pytest.raises(CheckError, match=message):
        device.load(graph)


def test_another_back_end_of_the_same_device_can_be_chosen():
    with open_device("host", firmware=WITH_BACKEND, backend="Tosa-Deploy") as device:
        assert device.load(binary("MAXIMUM")).run(INPUTS)["y"].tolist() == [10, 20, 30, 40]


def test_a_payload_that_we_cannot_make():
    with pytest.raises(DeviceError, match="takes 'int32' files"):
        open_device("host", firmware=BuildOptions(sources=[FIXTURES / "counter_backend.c"]))
