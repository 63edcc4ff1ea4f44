"""Each core, as a target and with its own compiler flags."""

import os
import subprocess
from pathlib import Path

import pytest

from tests.support.boards import needs_board
from tests.support.commands import EXAMPLE, cli
from tests.support.shared import MODELS, ROOT, needs_shared
from tests.support.tools import needs_programs
from tosa_deploy.firmware.boards import find_board
from tosa_deploy.firmware.build import Firmware
from tosa_deploy.firmware.machine import Machine
from tosa_deploy.model_file import open_model
from tosa_deploy.spec.cores import CORES
from tosa_deploy.spec.target import load_target

pytestmark = pytest.mark.usefixtures("scratch")

BACKEND_OF = {
    **dict.fromkeys(("cortex-m0plus", "cortex-m3", "rv32"), "portable"),
    **dict.fromkeys(("cortex-m4", "cortex-m7", "cortex-m33"), "dsp"),
    **dict.fromkeys(("cortex-m55", "cortex-m85"), "helium"),
}
# A board that has the core's instructions, and what binutils must say of each object.
STAND_INS = {
    "cortex-m3": ("qemu:cortex-m4", 'Tag_CPU_name: "7-M"'),
    "cortex-m85": ("qemu:cortex-m55", "Tag_MVE_arch: MVE Integer and FP"),
}


@pytest.mark.parametrize("name", BACKEND_OF)
def test_a_core_is_a_target_to_check_and_pack_for(name, scratch):
    cli("check", EXAMPLE, "--target", name, status=0)
    cli("pack", EXAMPLE, "--target", name, "--random", "2", "-o", "p.tdpkg", status=0)
    manifest = open_model("p.tdpkg").package.manifest
    assert (manifest["target"]["core"], manifest["program"]["core"]) == (name, BACKEND_OF[name])
    (scratch / "t.toml").write_text(f"core = '{name}'\nprogram_bytes = 1")
    [finding] = cli("check", EXAMPLE, "--target", "t.toml", "--format", "json", status=1).json["findings"]
    assert finding["value"] == manifest["memory"]["program_bytes"]


@pytest.mark.parametrize("name", BACKEND_OF)
def test_an_export_has_the_cores_kernels_and_flags(name, scratch):
    backend = BACKEND_OF[name]
    assert f"the {backend} kernels" in cli("firmware", "export", "kit", "--target", name, status=0).out
    assert f"set(TD_CORE {backend} CACHE" in (scratch / "kit/CMakeLists.txt").read_text()
    assert CORES[name].flags in (scratch / f"kit/{name}.cmake").read_text()


def exported_library(core):
    cli("firmware", "export", "kit", "--target", core.name, status=0)
    toolchain = f"-DCMAKE_TOOLCHAIN_FILE={Path.cwd()}/kit/{core.name}.cmake"
    warnings = {"CFLAGS": "-Wall -Wextra -Werror"}
    subprocess.run(["cmake", "-S", "kit", "-B", "build", toolchain], env=os.environ | warnings, check=True)
    subprocess.run(["cmake", "--build", "build", "--target", "tosa_deploy"], check=True)
    return Path("build/libtosa_deploy.a")


def with_port(library, core, board):
    """The port is compiled for the board's own CPU, with the core's way of passing floats."""
    gcc, ports = core.architecture.gcc, ROOT / "firmware_stubs/ports"
    Path("options.c").write_text("void td_apply_build_options(void *port) { (void)port; }")
    sources = [ports / name for name in (*board.sources, "common/td_board.c", "common/td_main.c")]
    flags = [*board.core.flags.split(), *(flag for flag in core.flags.split() if "float-abi" in flag)]
    flags += ["-Os", "-ffreestanding", "-Ikit/include", f"-I{ports}/common", f"-I{ports}/cortex_m"]
    subprocess.run([gcc, *flags, "-c", "options.c", *sources], check=True)
    link = ["-nostdlib", "-Wl,--gc-sections", f"-L{ports}/common", f"-T{ports / board.linker_script}"]
    objects = [*Path().glob("*.o"), library, "-lgcc"]
    subprocess.run([gcc, *core.flags.split(), *link, *objects, "-o", "firmware.elf"], check=True)
    return Firmware(board, Path("firmware.elf").absolute())


@needs_shared
@needs_programs("cmake", "make")
@needs_board("qemu:cortex-m55")
@pytest.mark.parametrize("name", [core.name for core in CORES.values() if not core.board])
def test_a_core_with_no_board_compiles_and_runs_on_one_that_has_its_instructions(name):
    """The cores that have a board are built with their flags by every test that uses it."""
    core, (board, attribute) = CORES[name], STAND_INS[name]
    library = exported_library(core)
    report = subprocess.check_output(["arm-none-eabi-readelf", "-A", library], text=True)
    assert report.count(attribute) == report.count("File: ") > 0
    model = MODELS / "kws_int8"
    with Machine(with_port(library, core, find_board(board))) as machine:
        goldens = ["--inputs", model / "inputs.npz", "--expected", model / "expected.npz"]
        cli("compare", model / "model.tosa", *goldens, "--device", machine.url, status=0)
        cli("compare", EXAMPLE, "--device", machine.url, status=0)


def test_a_core_and_its_board_name_each_other():
    assert all(find_board(core.board).core is core for core in CORES.values() if core.board)


def test_the_page_lists_each_core():
    page = (ROOT / "docs/porting.md").read_text()
    for core in CORES.values():
        cells = (core.name, core.backend, core.flags, core.board)
        assert "".join(f"| `{cell}` " if cell else "| " for cell in cells) + "|" in page


def test_arms_spelling_of_the_m0_plus():
    assert load_target("Cortex-M0+").core == "cortex-m0plus"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["compare", EXAMPLE, "-d", "qemu:cortex-m3"], "its programs also run on qemu:cortex-m0plus"),
        (["compare", EXAMPLE, "-d", "cortex-m4"], "its device is qemu:cortex-m4"),
        (["firmware", "build", "-d", "cortex-m85"], "`firmware export --target cortex-m85`"),
        (
            ["firmware", "export", "kit", "--target", "pro-int"],
            "pro-int names no core; choose from cortex-m0plus",
        ),
    ],
)
def test_a_core_is_not_a_device_and_not_every_target_has_one(arguments, message):
    assert message in cli(*arguments, status=2).err
