"""Firmware built as a user builds it: the exported sources, by docs/porting.md's recipe, with any flags."""

import re
import subprocess

from tests.support.boards import FIXTURES
from tests.support.shared import ROOT
from tests.support.stored_programs import CUSTOM_KERNEL
from tosa_deploy.firmware.boards import find_board
from tosa_deploy.firmware.build import Firmware
from tosa_deploy.firmware.export import export_firmware

GCC = "arm-none-eabi-gcc"
COMPILERS = {"gcc": [GCC], "clang": ["clang-19", "--target=arm-none-eabi"]}
NO_C_LIBRARY = ["-ffreestanding", "-fbuiltin"]

_PORTS = ROOT / "firmware_stubs/ports"
_STACK_BYTES = 4096  # what the page promises to be enough; an overflow faults
_SCRIPTS = {"cortex-m0plus": "an386.ld", "cortex-m4": "an386.ld", "cortex-m55": "an547.ld"}
_PORT_SOURCES = ("common/td_board.c", "common/td_main.c", "cortex_m/td_cortex_m.c", "mps/td_mps.c")


def recipe(folder, core):
    """The sources and the flags that the page names."""
    text = (ROOT / "docs/porting.md").read_text().partition("Without CMake, compile")[2].partition("\n\n")[0]
    words = re.findall(r"`([^`]+)`", text.replace("CORE", core))
    paths = [folder / word for word in words]
    sources = {
        file for path in paths if path.exists() for file in (path, *path.glob("*.c")) if file.is_file()
    }
    return sorted(sources), next(word for word in words if word.startswith("-I")).split()


def build_as_a_user(folder, cpu, core, compiler, flags):
    """`flags` come last, and apply to the port as well as to the library."""
    export_firmware(folder)
    sources, recipe_flags = recipe(folder, core)
    (folder / "options.c").write_text(
        '#include "td_board.h"\nvoid td_apply_build_options(td_port *port) { (void)port; }\n'
    )
    sources += [*(_PORTS / name for name in _PORT_SOURCES), CUSTOM_KERNEL, "options.c"]
    fpu = ["-mfpu=fpv4-sp-d16"] if cpu == "cortex-m4" and "-mfloat-abi=soft" not in flags else []
    machine = [
        f"-mcpu={cpu}",
        "-mthumb",
        *fpu,
        *(flag for flag in flags if flag.startswith(("-mfloat", "-mcpu"))),
    ]
    common = [*COMPILERS[compiler], *machine, *recipe_flags, f"-I{_PORTS}/common", f"-I{_PORTS}/cortex_m"]
    common += ["-Wall", "-Wextra", "-Werror", *NO_C_LIBRARY]

    # A C library comes ready built, so the user's flags do not reach it.
    library = [_PORTS / "common/td_bare_metal.c", FIXTURES / "c_library.c"]
    abi = [flag for flag in flags if flag.endswith(("short-enums", "short-wchar"))]
    run(folder, *common, *abi, "-O2", "-fno-builtin", "-c", *library)

    script = (_PORTS / "mps" / _SCRIPTS[cpu]).read_text()
    (folder / "board.ld").write_text(script.replace("INCLUDE", f"td_stack_bytes = {_STACK_BYTES};\nINCLUDE"))
    libgcc = run(folder, GCC, *machine, "-print-libgcc-file-name").strip()
    link = ["-nostdlib", "-Wl,--gc-sections,-z,noexecstack", f"-L{_PORTS}/common", "-Tboard.ld"]
    link += ["-fuse-ld=lld"] if compiler == "clang" else []
    objects = [f"{source.stem}.o" for source in library]
    run(folder, *common, *flags, *sources, *objects, libgcc, *link, "-o", "firmware.elf")
    return Firmware(find_board(cpu), folder / "firmware.elf")


def run(folder, *command):
    result = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stderr[-4000:]
    return result.stdout
