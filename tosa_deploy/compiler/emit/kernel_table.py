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
    chosen = kernels_for(backend) if kernels is None else kernels
    start = '/* Written by tosa-deploy: the kernels of this build, by id. */\n#include "td_kernel.h"\n\n'
    return start + kernel_set("td_build_kernels", backend, chosen)


def kernel_set(name: str, backend: BackendName, kernels: Iterable[Kernel], qualifier: str = "") -> str:
    """The C that defines a `td_kernel_set`."""
    kept = sorted(set(kernels), key=lambda kernel: kernel.id)
    slots = {kernel.id: slot for slot, kernel in enumerate(kept, 1)}
    by_id = [str(slots.get(number, 0)) for number in range(max(slots, default=0) + 1)]
    lines = [
        *(f"extern const struct td_kernel td_kernel_{kernel.name};" for kernel in kept),
        f"static const struct td_kernel *const {name}_list[] = {{",
        "    NULL,",
        *(f"    &td_kernel_{kernel.name}," for kernel in kept),
        "};",
        f"static const uint8_t {name}_slots[] = {{",
        *(f"    {','.join(by_id[at : at + 32])}," for at in range(0, len(by_id), 32)),
        "};",
        f"{qualifier} const td_kernel_set {name} = {{".lstrip(),
        f"    {name}_list, {name}_slots, sizeof {name}_slots, TD_CORE_{backend.upper()}}};",
    ]
    return "\n".join(lines) + "\n"
