"""What a firmware build needs in order to hold the runtime, with every kernel or only some.

Builds differ only in the kernel table. The linker drops the kernels that it does not name, given
`-ffunction-sections -fdata-sections` and `--gc-sections`.
"""

from collections.abc import Iterable
from pathlib import Path

from tosa_deploy.compiler.abi import KERNELS, Kernel
from tosa_deploy.spec.cores import BackendName

INCLUDE_FOLDERS = ("include", "runtime", "kernels")


def kernels_for(backend: BackendName) -> list[Kernel]:
    return [kernel for kernel in KERNELS.values() if backend in kernel.backends]


def source_files(root: Path, backend: BackendName) -> list[Path]:
    """The C files of the runtime and the kernels. `root` is the `firmware_stubs` folder."""
    folders = {"runtime", "kernels/portable", "kernels/fused", f"kernels/{backend}"}
    return sorted(path for folder in folders for path in (root / folder).glob("*.c"))


def kernel_table(backend: BackendName, kernels: Iterable[Kernel] | None = None) -> str:
    """The C source of the table that holds the given kernels, or all that the back end can have."""
    kept = sorted(set(kernels_for(backend) if kernels is None else kernels), key=lambda kernel: kernel.id)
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
        f"const td_core td_kernel_core = TD_CORE_{backend.upper()};",
    ]
    return "\n".join(lines) + "\n"
