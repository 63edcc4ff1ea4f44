"""The whole library as tosa_deploy.c and tosa_deploy.h, which need no flag and no include path."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from itertools import count, groupby
from pathlib import PurePosixPath

from tosa_deploy.compiler.abi import KERNELS, Kernel
from tosa_deploy.compiler.emit.kernel_table import kernel_set
from tosa_deploy.firmware import c_text
from tosa_deploy.firmware.library import INCLUDE, Library, backend_of
from tosa_deploy.spec.cores import BACKENDS, BackendName
from tosa_deploy.version import __version__

HEADER, SOURCE = "tosa_deploy.h", "tosa_deploy.c"
_PUBLIC = f"include/{HEADER}"
_NOTICE = f"/* Written by tosa-deploy {__version__}. Export it again instead of editing it. */\n"
_CONDITIONAL = re.compile(r" *# *(if|el|endif)")
_GUARD = re.compile(r"^#ifndef (\w+)\n#define \1$", re.MULTILINE)
_KERNEL_OBJECT = re.compile(r"\b(?:extern )?const td_kernel td_kernel_([\w#]+)")
_DECLARATION = re.compile(r"^extern const (?:struct )?td_kernel (td_kernel_[^;]*);\n", re.MULTILINE)
_START = f"""\
#ifdef __cplusplus
#error "{SOURCE} is C: compile it with gcc or clang, which also take .cpp files, and not with g++ or clang++"
#endif
#ifdef __clang__
#pragma clang diagnostic ignored "-Wunused-function" /* the headers' inline functions are in this file too */
#endif
#ifdef __GNUC__
#pragma GCC diagnostic ignored "-Wshadow" /* one part's local names meet another's private ones */
#endif

"""
_PRIVATE = """
/* What is private to this file is left out of the image when nothing uses it. */
#if defined(__GNUC__)
#define TD_PRIVATE static __attribute__((unused))
#else
#define TD_PRIVATE static
#endif
"""


def single_files(library: Library, kernels: Mapping[BackendName, Collection[Kernel]]) -> dict[str, str]:
    """The two files' text by their names. `kernels` has those to keep for each back end."""
    return {HEADER: single_header(library), SOURCE: single_source(library, kernels)}


def single_header(library: Library) -> str:
    body, _, end = _Joiner(library, library.files).expand(_PUBLIC).rpartition("#endif")
    choices = "".join(
        f"#elif TD_HAS_{backend.upper()}\n#define TD_BUILD_CORE {code}\n"
        for code, backend in reversed(list(enumerate(BACKENDS)))
    )
    chosen = (
        f"/* The best kernels that the compiler's target can run. */\n#if defined(TD_BUILD_CORE)\n{choices}"
    )
    return f"{_NOTICE}{body}{chosen}#endif\n\n#endif{end}"


def single_source(library: Library, kernels: Mapping[BackendName, Collection[Kernel]]) -> str:
    kept = {kernel for some in kernels.values() for kernel in some}
    sources = sorted(library.sources(kept), key=_condition)
    texts = _with_own_names(library.files)
    parts = [_NOTICE, _START, library.files["runtime/td_compiler.h"], f'#include "{HEADER}"\n']
    if len(kept) < len(KERNELS):
        texts = _with_private_linkage(texts)
        parts.append(_PRIVATE)
        parts += (
            f"#define TD_LINKAGE_{name}{'' if kernel in kept else ' TD_PRIVATE'}\n"
            for name, kernel in KERNELS.items()
        )
    joiner = _Joiner(library, texts)
    joiner.take_as_included("runtime/td_compiler.h", *(path for path in texts if path.startswith("include/")))
    parts.append(joiner.expand("runtime/td_kernel.h"))
    for condition, paths in groupby(sources, _condition):
        includes = "".join(f'#include "../{path}"\n' for path in paths)
        parts.append(
            joiner.expand(_PUBLIC, f"#if {condition}\n{includes}#endif\n" if condition else includes)
        )
    for code, backend in enumerate(BACKENDS):
        table = _DECLARATION.sub("", kernel_set("td_build_kernels", backend, kernels[backend]))
        parts.append(f"\n#if TD_BUILD_CORE == {code}\n{table}#endif\n")
    return "".join(parts)


def _condition(path: str) -> str:
    if backend := backend_of(path):
        return f"TD_BUILD_CORE == {BACKENDS.index(backend)}"
    return "!defined(TD_WITHOUT_LINK)" if path.startswith("link/") else ""


def _with_own_names(files: Mapping[str, str]) -> dict[str, str]:
    """A source's private name that another file has too gets the source's name before it. Its macros end."""
    names = {path: c_text.private_names(text) for path, text in files.items()}
    owners = Counter(name for some in names.values() for name in some)
    result = dict(files)
    for path, text in files.items():
        if path.endswith(".c"):
            stem = PurePosixPath(path).stem.removeprefix("td_")
            text = c_text.renamed(text, {name: f"{stem}__{name}" for name in names[path] if owners[name] > 1})
            result[path] = text + "".join(f"#undef {name}\n" for name in c_text.macros(text))
    return result


def _with_private_linkage(files: Mapping[str, str]) -> dict[str, str]:
    """So that the compiler drops what the kept kernels do not use, even if the linker would not."""
    public = c_text.words("".join(text for path, text in files.items() if path.startswith("include/")))
    in_assembly = c_text.words_in_strings("".join(files.values()))
    defined = {
        match["name"]
        for path, text in files.items()
        if path.startswith("kernels/") and path.endswith(".c")
        for match in c_text.EXTERNAL.finditer(text)
    }
    hidden = {name for name in defined - public - in_assembly if not name.startswith("td_kernel_")}

    def hide(match: re.Match[str]) -> str:
        return f"TD_PRIVATE {match[0].removeprefix('extern ')}" if match["name"] in hidden else match[0]

    def one_each(match: re.Match[str]) -> str:
        return "".join(f"extern const td_kernel {name.strip()};\n" for name in match[1].split(","))

    texts = {path: _DECLARATION.sub(one_each, text) for path, text in files.items()}
    return {
        path: _KERNEL_OBJECT.sub(
            r"TD_LINKAGE_\1 const td_kernel td_kernel_\1", c_text.EXTERNAL.sub(hide, text)
        )
        for path, text in texts.items()
    }


class _Joiner:
    """Puts files in place of their #include lines. A header comes again unless it is sure to have come."""

    def __init__(self, library: Library, texts: Mapping[str, str]) -> None:
        self._library, self._texts = library, texts
        self._numbers = count()
        self._branches: list[int] = []
        """The #if branches that the line at hand is in."""
        self._included: dict[str, list[int]] = {}

    def take_as_included(self, *paths: str) -> None:
        self._included |= {path: [] for path in paths}

    def expand(self, path: str, text: str | None = None) -> str:
        return "".join(self._lines(path, self._texts[path] if text is None else text))

    def _lines(self, path: str, text: str) -> Iterator[str]:
        outside = len(self._branches)
        guard = _GUARD.search(text) if path.endswith(".h") else None
        if guard:
            self._included[path] = self._branches.copy()
        for line in text.splitlines(keepends=True):
            if (include := INCLUDE.match(line)) and (header := self._library.header(path, include[1])):
                branches = self._included.get(header)
                if branches is None or self._branches[: len(branches)] != branches:
                    yield f"\n/* ======== {header} ======== */\n"
                    yield from self._lines(header, self._texts[header])
                continue
            if (conditional := _CONDITIONAL.match(line)) and not (guard and guard[0].startswith(line)):
                if conditional[1] != "if" and len(self._branches) > outside:
                    self._branches.pop()
                if conditional[1] != "endif":
                    self._branches.append(next(self._numbers))
            yield line
