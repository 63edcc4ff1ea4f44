"""examples/custom_kernel."""

import numpy as np
import pytest

from tests.support.runtime import Runtime
from tests.support.shared import ROOT
from tests.support.tools import needs_programs
from tosa_deploy.compiler import compile_graph
from tosa_deploy.device.registry import open_device
from tosa_deploy.errors import RunError
from tosa_deploy.firmware.build import BuildOptions
from tosa_deploy.formats.mlir import read_mlir
from tosa_deploy.link.protocol import Status

EXAMPLE = ROOT / "examples/custom_kernel"
MODEL = (EXAMPLE / "model.mlir").read_text()
WITH_KERNEL = BuildOptions(sources=[EXAMPLE / "count_above.c"])
SAMPLES = {"samples": np.int8([range(5, 13), range(-100, 100, 25)])}


@pytest.mark.parametrize(
    "name",
    ["host", pytest.param("qemu:cortex-m4", marks=needs_programs("qemu-system-arm", "arm-none-eabi-gcc"))],
)
def test_the_kernel_gets_its_operands_and_attributes(name):
    with open_device(name, firmware=WITH_KERNEL) as device:
        assert device.load(read_mlir(MODEL)).run(SAMPLES)["counts"].tolist() == [2, 3]


def test_a_kernel_that_fails_is_reported():
    with open_device("host", firmware=WITH_KERNEL) as device, pytest.raises(RunError, match="CUSTOM"):
        device.load(read_mlir(MODEL.replace("xi32", "xi16"))).run(SAMPLES)


def test_the_loader_refuses_a_program_whose_kernel_is_not_registered():
    assert Runtime(compile_graph(read_mlir(MODEL)).data, 1000).status == Status.NO_CUSTOM_KERNEL
