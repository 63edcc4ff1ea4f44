"""The firmware's C files, and which of them a set of kernels needs."""

import posixpath
import re
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path

from tosa_deploy.compiler.abi import Kernel
from tosa_deploy.files import data_directory
from tosa_deploy.firmware import c_text
from tosa_deploy.spec.cores import BACKENDS, BackendName

INCLUDE = re.compile(r'^ *# *include "([^"]+)".*$', re.MULTILINE)
_FOLDERS = ("include", "runtime", "kernels", "link")
_MACRO_CALL = re.compile(r"^[A-Z_]+\(\s*(\w+)", re.MULTILINE)
_WITH_DRIVER = """\
#include "td_runtime.h"

/* Empty unless Arm's Ethos-U driver is on the include path. */
#if defined(__has_include)
#if __has_include("ethosu_driver.h")
{}#endif
#endif
"""


class Library:
    """Paths are relative to `root`, with forward slashes."""

    def __init__(self, root: Path | None = None) -> None:
        self.root = root or data_directory("firmware_stubs")
        self.files = {
            path.relative_to(self.root).as_posix(): path.read_text("utf-8")
            for folder in _FOLDERS
            for path in sorted((self.root / folder).rglob("*.[ch]"))
        }
        adapter = (self.root / "ports/ethos_u/td_ethos_u.c").read_text("utf-8")
        self.files["npu/td_ethos_u.c"] = _WITH_DRIVER.format(adapter)
        self._uses: dict[str, set[str]] = {}

    def header(self, includer: str, name: str) -> str | None:
        """What `#include "name"` finds, if it is one of ours."""
        paths = (posixpath.join(folder, name) for folder in (posixpath.dirname(includer), *_FOLDERS))
        return next((path for path in map(posixpath.normpath, paths) if path in self.files), None)

    def sources(self, kernels: Iterable[Kernel] | None = None) -> list[str]:
        """The .c files, without those that only other kernels need."""
        every = [path for path in self.files if path.endswith(".c")]
        if kernels is None:
            return every
        wanted, kept = {f"td_kernel_{kernel.name}" for kernel in kernels}, set[str]()
        while found := [
            path
            for path in every
            if path not in kept and (not path.startswith("kernels/") or wanted & self._offers[path])
        ]:
            kept.update(found)
            wanted.update(*map(self._needs, found))
        return [path for path in every if path in kept]

    @cached_property
    def _offers(self) -> dict[str, set[str]]:
        """The external names of each source, and perhaps more: a macro's first argument may end a name."""
        stems = {stem for text in self.files.values() for stem in re.findall(r"\b(td_\w*)##", text)}
        offers = {}
        for path, text in self.files.items():
            names = {match["name"] for match in c_text.EXTERNAL.finditer(text) if not match["extern"]}
            # A file that pastes a name together is seen to use only its stem.
            names |= {stem for stem in stems - {"td_kernel_"} if any(one.startswith(stem) for one in names)}
            in_sight = {"", *(stems & self._needs(path))}
            names |= {stem + name for name in _MACRO_CALL.findall(text) for stem in in_sight}
            offers[path] = {name for name in names if name.startswith("td_")}
        return offers

    def _needs(self, path: str) -> set[str]:
        """A header's declarations are no use of a name, but its macros and inline functions are."""
        if path not in self._uses:
            text = self.files[path]
            headers = filter(None, (self.header(path, name) for name in INCLUDE.findall(text)))
            own = c_text.words(text if path.endswith(".c") else c_text.EXTERNAL.sub("", text))
            self._uses[path] = own.union(*map(self._needs, headers))
        return self._uses[path]


def backend_of(path: str) -> BackendName | None:
    """The back end whose instructions a file needs, or None if any core can compile it."""
    return next((one for one in BACKENDS[1:] if path.startswith(f"kernels/{one}/")), None)
