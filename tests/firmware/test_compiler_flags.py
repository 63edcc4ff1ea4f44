"""Under any ordinary flags, the firmware gives the bytes that are stored for every kernel.

TOSA_DEPLOY_ALL_FLAGS=1 adds the whole product of core, compiler, level, LTO, float ABI and stack protector.
"""

import os
import re
import subprocess
from itertools import product

import pytest

from tests.support.new_programs import new_programs
from tests.support.shared import ROOT
from tests.support.stored_programs import programs_for, wrong_programs
from tests.support.tools import needs_programs
from tests.support.user_builds import COMPILERS, GCC, NO_C_LIBRARY, build_as_a_user, run
from tosa_deploy.compiler.emit.kernel_table import kernels_for
from tosa_deploy.spec.cores import BACKENDS

pytestmark = needs_programs(GCC, "clang-19", "ld.lld-19", "qemu-system-arm")

FIRMWARE = ROOT / "firmware_stubs"
INCLUDES = [f"-I{FIRMWARE / folder}" for folder in ("include", "runtime", "kernels")]

SOFT, SOFTFP, HARD = (f"-mfloat-abi={abi}" for abi in ("soft", "softfp", "hard"))
PROTECTED = "-fstack-protector-all"
HOOKED = "-finstrument-functions"
FEW_REGISTERS = "-fno-omit-frame-pointer -ffixed-r9"
ONE_SECTION = "-fno-function-sections -fno-data-sections"

# Each core meets each compiler at each level, and with LTO, each float ABI, the protector and the hooks.
COVERING = [
    f"m4 dsp gcc -O0 {HARD} {FEW_REGISTERS} {PROTECTED} -fPIC",
    f"m4 dsp gcc -Og {SOFT} {HOOKED} -fsigned-char -fno-short-enums -std=c99",
    f"m4 dsp gcc -Os {HARD} -fsingle-precision-constant",
    f"m4 dsp gcc -O2 {SOFTFP} -flto -mpure-code {ONE_SECTION}",
    f"m4 dsp gcc -O3 {HARD} -ffast-math -mno-unaligned-access",
    f"m4 dsp clang -O0 {SOFT} {FEW_REGISTERS} {PROTECTED} -fPIC",
    f"m4 dsp clang -Og {SOFTFP} {HOOKED} -fshort-enums",
    f"m4 dsp clang -Os {HARD} -flto -mexecute-only",
    f"m4 dsp clang -O2 {HARD} -fsigned-char {ONE_SECTION} -funsafe-math-optimizations",
    f"m4 dsp clang -O3 {SOFT} -funwind-tables -mno-unaligned-access",
    f"m55 helium gcc -O0 {HARD} {FEW_REGISTERS} {PROTECTED}",
    f"m55 helium gcc -Og {SOFTFP} {HOOKED} -fsigned-char",
    f"m55 helium gcc -Os {HARD} -flto -fPIC",
    f"m55 helium gcc -O2 {HARD} -mpure-code {FEW_REGISTERS}",
    f"m55 helium gcc -O3 {SOFTFP} -mcpu=cortex-m55+nofp",
    f"m55 helium clang -O0 {HARD} {FEW_REGISTERS} {PROTECTED}",
    f"m55 helium clang -Og {SOFTFP} {HOOKED} -fPIC",
    f"m55 helium clang -Os {HARD} -mbranch-protection=standard -fshort-enums",
    f"m55 helium clang -O2 {HARD} -flto",
    f"m55 helium clang -O3 {SOFTFP} -fsigned-char -mexecute-only",
    f"m55 dsp clang -Oz {SOFT} -flto=thin -mbranch-protection=bti",
    f"m0plus portable gcc -Og {SOFT} {FEW_REGISTERS} {PROTECTED}",
    f"m0plus portable clang -Os {SOFT} -flto",
]


def whole_product():
    """Helium cannot be used with `soft`, so its other ABI is `softfp`."""
    cores = [f"m4 dsp {{}} {abi}" for abi in (HARD, SOFT)] + [
        f"m55 helium {{}} {abi}" for abi in (HARD, SOFTFP)
    ]
    choices = product(("", PROTECTED), ("", "-flto"), cores, COMPILERS, ("-O0", "-Og", "-Os", "-O2", "-O3"))
    return [
        " ".join(f"{core.format(compiler)} {level} {lto} {protector}".split())
        for protector, lto, core, compiler, level in choices
    ]


@pytest.mark.parametrize(
    "build", COVERING + (whole_product() if os.environ.get("TOSA_DEPLOY_ALL_FLAGS") else [])
)
def test_the_stored_programs_give_their_outputs(build, tmp_path):
    cpu, core, compiler, *flags = build.split()
    firmware = build_as_a_user(tmp_path, f"cortex-{cpu}", core, compiler, flags)
    assert wrong_programs(firmware, every_program(core)) == []


def every_program(backend):
    return [*programs_for(backend), *(one for each in {"portable", backend} for one in new_programs(each))]


@pytest.mark.parametrize("backend", BACKENDS)
def test_those_programs_hold_every_kernel(backend):
    """But for two that have tests of their own: one needs an NPU, and the other rounds as it likes."""
    held = {kernel for program in every_program(backend) for kernel in program.kernel_ids}
    missing = {kernel.name for kernel in kernels_for(backend) if kernel.id not in held}
    assert missing <= {"npu", "dft"}


@pytest.mark.parametrize(
    "source",
    [path for path in sorted(FIRMWARE.glob("kernels/*/*.c")) if "TD_ASSEMBLY" in path.read_text()],
    ids=lambda path: path.name,
)
def test_the_assembly_keeps_to_branch_target_identification(source, tmp_path):
    """QEMU has no Cortex-M85 to enforce it, so this reads the instructions."""
    cpu = "cortex-m85" if source.parent.name == "helium" else "cortex-m85+nomve"
    flags = [f"-mcpu={cpu}", HARD, "-mbranch-protection=bti", "-O2", *NO_C_LIBRARY, *INCLUDES]
    listing = run(tmp_path, *COMPILERS["clang"], *flags, "-S", source, "-o", "-")
    functions = [text for text in re.findall(r"@APP(.*?)@NO_APP", listing, re.DOTALL) if "push" in text]
    assert {tuple(text.split()[:2]) for text in functions} == {(".inst.w", "0xf3af800f")}
    assert not any(re.search(r"\tldr\S*\tpc,|\tbl?x\t", text) for text in functions)


def test_clang_fuses_no_product_with_a_sum():
    """It sees no gain in that on the emulated cores, but does on larger ones."""
    command = ["clang-19", "--target=aarch64-none-elf", "-O2", *NO_C_LIBRARY, *INCLUDES, "-S", "-o", "-"]
    listing = run(FIRMWARE, *command, "kernels/portable/td_math.c")
    assert set(re.findall(r"\tf(mul|madd|msub|mla)\t", listing)) == {"mul"}


@pytest.mark.parametrize(
    ("flags", "source", "message"),
    [
        ("--target=avr -mmcu=atmega2560", "include/td_runtime.h", "needs an int of at least 32 bits"),
        ("--target=msp430 -U__SIZEOF_INT__", "runtime/td_load.c", "td_needs_an_int_of_32_bits"),
        ("-mcpu=cortex-m4 -ffast-math", "kernels/portable/td_math.c", "add -fno-fast-math"),
        ("-mcpu=cortex-m3", "kernels/dsp/td_dsp_pool.c", "need Thumb-2 and the DSP extension"),
        (f"-mcpu=cortex-m55 {SOFT}", "kernels/helium/td_mve_pool.c", "-mfloat-abi=hard or softfp"),
    ],
)
def test_a_build_that_cannot_be_right_is_refused(flags, source, message):
    command = [
        *COMPILERS["clang"],
        *flags.split(),
        *NO_C_LIBRARY,
        *INCLUDES,
        "-fsyntax-only",
        FIRMWARE / source,
    ]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert result.returncode != 0
    assert message in result.stderr
