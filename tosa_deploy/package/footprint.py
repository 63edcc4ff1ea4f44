"""The flash and RAM that an application pays for a packed model."""

import logging
from dataclasses import dataclass

from tosa_deploy.compiler.emit.read_back import needs_of
from tosa_deploy.errors import DeviceError
from tosa_deploy.firmware.footprint import LEVEL, can_measure, linked_sizes
from tosa_deploy.package.c_source import c_unit
from tosa_deploy.package.contents import Package
from tosa_deploy.spec.cores import CORES

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Footprint:
    flash_bytes: int
    """The program, its kernels, the runtime and the compiler's support library."""
    ram_bytes: int
    """The arena and the runtime, without the stack."""
    selftest_bytes: int
    """More flash, if the self-test is called."""
    compiler: str


def footprint_of(package: Package) -> Footprint | None:
    """None if the target names no core, or no cross compiler for it is installed or works."""
    core = CORES.get(package.target.core or "")
    if core is None or not can_measure(core):
        return None
    unit = c_unit(package, "model", sizes_only=True)
    files = {"model.h": unit.header(), "model.c": unit.source("model.h")}
    running = ["model_init", "model_run", "model_reset", "model_runtime", "td_input", "td_output"]
    kernels = needs_of(package.program, package.graph.source).kernels
    try:
        compiler, (plain, tested) = linked_sizes(
            core, kernels, files, [running, [*running, "model_selftest"]]
        )
    except DeviceError as error:
        log.warning("the total flash and RAM are not known: %s", error)
        return None
    selftest_bytes = tested.flash_bytes - plain.flash_bytes
    return Footprint(plain.flash_bytes, plain.ram_bytes, selftest_bytes, f"{compiler} {LEVEL}")
