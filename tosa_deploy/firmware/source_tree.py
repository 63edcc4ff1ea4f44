"""The library as folders of files, any or all of which can be compiled for any core."""

import posixpath
import re
from collections.abc import Collection, Mapping

from tosa_deploy.compiler.abi import Kernel
from tosa_deploy.compiler.emit.kernel_table import kernel_set
from tosa_deploy.firmware.library import INCLUDE, Library, backend_of
from tosa_deploy.spec.cores import BACKENDS, BackendName, Core


def tree_files(
    library: Library, kernels: Mapping[BackendName, Collection[Kernel]], core: Core | None
) -> dict[str, str]:
    """With a `core`, its back end is CMake's default, and a toolchain file has its flags."""
    files = {path: _guarded(path, text) for path, text in library.files.items()}
    files |= {f"tables/td_kernel_table_{one}.c": _table(one, kernels[one]) for one in BACKENDS}
    for path in (library.root / "ports" / "template").iterdir():
        files[f"port/{path.name}"] = path.read_text("utf-8")
    files = {path: _with_relative_includes(library, path, text) for path, text in files.items()}

    default = f"set(TD_CORE {core.backend if core else 'portable'} CACHE"
    cmake = (library.root / "CMakeLists.txt").read_text("utf-8")
    files["CMakeLists.txt"] = cmake.replace("set(TD_CORE portable CACHE", default)
    if core and core.flags:
        files[f"{core.name}.cmake"] = _toolchain_file(core)
    return files


def _guarded(path: str, text: str) -> str:
    backend = backend_of(path) if path.endswith(".c") else None
    return f'#include "td_kernel.h"\n#if TD_HAS_{backend.upper()}\n{text}#endif\n' if backend else text


def _table(backend: BackendName, kernels: Collection[Kernel]) -> str:
    """A build may have one table or all. Of those that the core can run, all but the best are weak."""
    code = BACKENDS.index(backend)
    better = " || ".join(f"TD_HAS_{one.upper()}" for one in BACKENDS[code + 1 :]) or "0"
    return (
        '/* Written by tosa-deploy: the kernels of this build, by id. */\n#include "td_kernel.h"\n\n'
        f"#if {better}\n#define LINKAGE __attribute__((weak))\n#else\n#define LINKAGE\n#endif\n\n"
        f"#if defined(TD_BUILD_CORE) ? TD_BUILD_CORE == {code} : TD_HAS_{backend.upper()}\n"
        f"{kernel_set('td_build_kernels', backend, kernels, 'LINKAGE')}#endif\n"
    )


def _with_relative_includes(library: Library, path: str, text: str) -> str:
    """So that the library's own files need no include path. The port is the user's, who may move it."""

    def relative(include: re.Match[str]) -> str:
        header = library.header(path, include[1])
        if header is None or path.startswith("port/"):
            return include[0]
        return include[0].replace(
            include[1], posixpath.relpath(f"/{header}", f"/{posixpath.dirname(path)}"), 1
        )

    return INCLUDE.sub(relative, text)


def _toolchain_file(core: Core) -> str:
    return (
        f"# Written by tosa-deploy, for a project that has no toolchain file: --toolchain {core.name}.cmake\n"
        "set(CMAKE_SYSTEM_NAME Generic)\n"
        f"set(CMAKE_C_COMPILER {core.architecture.gcc})\n"
        f'set(CMAKE_C_FLAGS_INIT "{core.flags} -ffreestanding -fbuiltin")\n'
        "set(CMAKE_TRY_COMPILE_TARGET_TYPE STATIC_LIBRARY)\n"
    )
