"""What a firmware build needs in order to hold the runtime, with every kernel or only some.

Builds differ only in the kernel table. The linker drops the kernels that it does not name, given
`-ffunction-sections -fdata-sections` and `--gc-sections`.
"""

from collections.abc import Iterable
from pathlib import Path

from tosa_deploy.compiler import fusion
from tosa_deploy.compiler.kernels import PORTABLE
from tosa_deploy.compiler.steps import Core, Kernel

KERNELS: tuple[Kernel, ...] = (*PORTABLE.values(), *fusion.KERNELS)

INCLUDE_FOLDERS = ("include", "runtime", "kernels")


def kernels_for(core: Core) -> list[Kernel]:
    return [kernel for kernel in KERNELS if core in kernel.cores]


def core_define(core: Core) -> str:
    return f"-DTD_BUILD_{core.upper()}"


def source_files(root: Path, core: Core) -> list[Path]:
    """The C files of the runtime and the kernels. `root` is the `firmware_stubs` folder."""
    folders = {"runtime", "kernels/portable", "kernels/fused", f"kernels/{core}"}
    return sorted(path for folder in folders for path in (root / folder).glob("*.c"))


def kernel_table(core: Core, kernels: Iterable[Kernel] | None = None) -> str:
    """The C source of the table that holds the given kernels, or all that the core can have."""
    kept = sorted(set(kernels_for(core) if kernels is None else kernels), key=lambda kernel: kernel.id)
    lines = [
        "/* Written by tosa-deploy: the kernels of this build, by id. */",
        '#include "td_kernel.h"',
        "",
        *(f"extern const td_kernel td_kernel_{kernel.name};" for kernel in kept),
        "",
        "const td_kernel *const td_kernels[] = {",
        "    [0] = NULL,",
        *(f"    [{kernel.id}] = &td_kernel_{kernel.name}," for kernel in kept),
        "};",
        "const uint32_t td_kernel_count = sizeof td_kernels / sizeof td_kernels[0];",
        f"const td_core td_kernel_core = TD_CORE_{core.upper()};",
    ]
    return "\n".join(lines) + "\n"
