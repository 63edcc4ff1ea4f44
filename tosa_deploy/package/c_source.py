"""A package as C: aligned arrays that run from flash, their functions, and a header."""

import logging
import re
import zlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from tosa_deploy.comparator.bounds import output_bounds
from tosa_deploy.comparator.tolerance import PRECISIONS
from tosa_deploy.comparator.vectors import Values
from tosa_deploy.compiler.emit.read_back import SCRATCH_UNIT, Needs, needs_of
from tosa_deploy.compiler.program import byte_size, encode_array
from tosa_deploy.errors import UsageError
from tosa_deploy.files import PathLike, read_bytes, write_file
from tosa_deploy.graph import Tensor
from tosa_deploy.graph.values import slots
from tosa_deploy.package.c_api import Api, model_api
from tosa_deploy.package.contents import Package
from tosa_deploy.package.manifest import NPU_MEMORY_KEYS

logger = logging.getLogger(__name__)

_BYTES_PER_ROW = 24
_PLAIN = re.compile(rb"[A-Za-z0-9 _.:;,+=()-]")
_FILE_NAME = re.compile(r"[\w.+ -]+")

_RUNTIME = "tosa_deploy"

_ALIGNED = """\
#if defined(__GNUC__) || defined(__clang__)
#define ALIGNED(bytes) __attribute__((aligned(bytes)))
#else
#define ALIGNED(bytes) _Alignas(bytes)
#endif
"""

_FIND_RUNTIME = f"""\
/* The functions at the end need the runtime's header, beside this one or on the include path. */
#if !defined(__has_include)
#include "{_RUNTIME}.h"
#elif __has_include("{_RUNTIME}.h")
#include "{_RUNTIME}.h"
#endif
"""
_IF_RUNTIME = "#if defined(TD_MODEL_H) && !defined(TD_WITHOUT_MODEL_API)"


def write_c(package: Package, path: PathLike, *, shared_arena: bool = False) -> tuple[Path, Path]:
    """Writes NAME.c and NAME.h, where `path` is either of them or just NAME. Symbols start with NAME.

    With `shared_arena` the model holds only its state, and runs in the application's `td_shared_arena`.
    """
    base = Path(path).with_suffix("") if Path(path).suffix.lower() in (".c", ".h") else Path(path)
    if not _FILE_NAME.fullmatch(base.name):
        raise UsageError(f"{path}: a C file's name may hold only letters, digits, spaces and . _ + -")
    source, header = (base.with_name(base.name + suffix) for suffix in (".c", ".h"))
    if base.name.lower() == _RUNTIME:
        if header.is_file() and b"_PACKAGE_H" not in read_bytes(header, 1 << 26):
            raise UsageError(
                f"{path}: {_RUNTIME}.c and {_RUNTIME}.h are the runtime's files; choose another name"
            )
        logger.warning("%s hides the runtime's header of that name, so the model gets no functions", header)
    unit = c_unit(package, _prefix(base.name), shared_arena=shared_arena)
    write_file(header, unit.header())
    write_file(source, unit.source(header.name))
    return source, header


def _prefix(name: str) -> str:
    prefix = re.sub("[^A-Za-z0-9]", "_", name)
    if not name.isascii() and not prefix.strip("_"):
        prefix = name.encode().hex()  # or all such names of one length would be the same
    # C keeps a leading underscore for itself, and the runtime has td_.
    return prefix if re.match("(?i)(?!td(_|$))[a-z]", prefix) else f"model_{prefix}"


def c_unit(package: Package, prefix: str, *, shared_arena: bool = False, sizes_only: bool = False) -> "CUnit":
    """With `sizes_only`, the arrays have their sizes but not their contents."""
    graph, golden = package.graph, package.golden
    needs = needs_of(package.program, graph.source)
    floats = [one.name for one in graph.outputs if one.element in PRECISIONS]
    api = model_api(
        prefix,
        graph,
        needs,
        invocations=len(golden.inputs),
        bounded=floats,
        shared_arena=shared_arena,
        checksum=zlib.adler32(package.program),
    )
    unit = CUnit(prefix, api, sizes_only)
    _add_program(unit, package, needs, shared_arena)
    _add_package(unit, package)
    return unit


def _string(value: str) -> str:
    """Octal escapes for all that could end the literal, start a comment or make a trigraph."""
    characters = (bytes([byte]) for byte in value.encode())
    return '"' + "".join(one.decode() if _PLAIN.match(one) else f"\\{one[0]:03o}" for one in characters) + '"'


class CUnit:
    """A header and its source file. Users' text goes only into string literals, never comments."""

    def __init__(self, prefix: str, api: Api, sizes_only: bool) -> None:
        self.prefix, self.api, self.sizes_only = prefix, api, sizes_only
        self.lines: list[str] = []
        self._definitions: list[str] = []

    def section(self, comment: str) -> None:
        self.lines += ["", f"/* {comment} */"]

    def define(self, name: str, value: str) -> None:
        self.lines.append(f"#define {f'{self.prefix}_{name}'.upper()} {value}")

    def number(self, name: str, value: Any) -> None:
        self.define(name, f"{int(value)}u" if int(value) >= 0 else f"({int(value)})")

    def array(self, name: str, content: bytes) -> None:
        """C has no empty arrays, so one byte stands for none."""
        declaration = f"const uint8_t {self.prefix}_{name}[{len(content) or 1}]"
        self.number(f"{name}_bytes", len(content))
        self.lines.append(f"extern {declaration};")
        shown = content[:1] if self.sizes_only else content
        rows = (shown[at : at + _BYTES_PER_ROW] for at in range(0, len(shown), _BYTES_PER_ROW))
        body = ",\n    ".join(",".join(map(str, row)) for row in rows) or "0"
        self._definitions.append(f"ALIGNED(16) {declaration} = {{\n    {body}\n}};")

    def arena(self, name: str, size: Any) -> None:
        declaration = f"uint8_t {self.prefix}_{name}[{int(size) or 1}]"
        self.number(f"{name}_bytes", size)
        self.lines.append(f"extern {declaration};")
        self._definitions.append(f"ALIGNED({SCRATCH_UNIT}) {declaration};")

    def header(self) -> str:
        guard = f"{self.prefix.upper()}_PACKAGE_H"
        start = ["/* Written by tosa-deploy. */", f"#ifndef {guard}", f"#define {guard}", ""]
        start += ["#include <stdint.h>", "", _FIND_RUNTIME, "#ifdef __cplusplus", 'extern "C" {', "#endif"]
        api = ["", _IF_RUNTIME, *self.api.declarations, "#endif"]
        return "\n".join(
            [*start, *self.lines, *api, "", "#ifdef __cplusplus", "}", "#endif", "", "#endif", ""]
        )

    def source(self, header_name: str) -> str:
        start = f'/* Written by tosa-deploy. */\n#include "{header_name}"\n\n{_ALIGNED}\n'
        return start + "\n\n".join([*self._definitions, _IF_RUNTIME, *self.api.definitions, "#endif\n"])


def _add_program(unit: CUnit, package: Package, needs: Needs, shared_arena: bool) -> None:
    program = package.manifest["program"]
    unit.section("For td_load, in td_runtime.h.")
    unit.array("program", package.program)
    if shared_arena:
        unit.number("arena_bytes", needs.arena_bytes)
    else:
        unit.arena("arena", needs.arena_bytes)
    unit.section("The arena's two parts, for a td_memory.")
    unit.number("scratch_bytes", needs.scratch_bytes)
    if shared_arena and needs.state_bytes:
        unit.arena("state", needs.state_bytes)
    else:
        unit.number("state_bytes", needs.state_bytes)
    unit.lines += [
        "#if defined(TD_KERNEL_ABI) && "
        f"(TD_PROGRAM_VERSION != {int(program['version'])} || TD_KERNEL_ABI != {int(program['kernel_abi'])})",
        '#error "This program is for another version of the runtime: pack the model again."',
        "#endif",
    ]


def _add_package(unit: CUnit, package: Package) -> None:
    graph = package.graph
    for side, tensors in (("input", graph.inputs), ("output", graph.outputs)):
        unit.section(f"By position, as td_{side} takes them. real = SCALE * (stored - ZERO_POINT).")
        unit.number(f"{side}_count", len(tensors))
        for index, tensor in enumerate(slots(tensors)):
            _add_tensor(unit, f"{side}_{index}", tensor)
    unit.section("td_variable takes a UID.")
    unit.number("variable_count", len(graph.variables))
    for index, variable in enumerate(graph.variables):
        unit.number(f"variable_{index}_uid", variable.uid & 0xFFFFFFFF)
        _add_tensor(unit, f"variable_{index}", variable.as_tensor())
    unit.section("Consecutive invocations straight after td_load, one after another in each array.")
    unit.number("golden_count", len(package.golden.inputs))
    _add_golden(unit, "golden_input", graph.inputs, package.golden.inputs)
    _add_golden(unit, "golden_output", graph.outputs, package.golden.outputs)
    _add_bounds(unit, package)
    if npu := package.manifest.get("npu"):
        _add_npu(unit, npu, package.files)


def _add_tensor(unit: CUnit, name: str, tensor: Tensor) -> None:
    unit.define(f"{name}_name", _string(tensor.name))
    unit.define(f"{name}_type", _string(f"{'u' * tensor.unsigned}{tensor.element}"))
    unit.number(f"{name}_bytes", byte_size(tensor))
    unit.number(f"{name}_elements", tensor.size)
    unit.number(f"{name}_rank", len(tensor.shape))
    if tensor.shape:
        unit.define(f"{name}_shape", "{" + ", ".join(map(str, tensor.shape)) + "}")
    if tensor.quantization:
        unit.define(f"{name}_scale", f"{tensor.quantization.scale:.8e}f")
        unit.define(f"{name}_zero_point", f"({tensor.quantization.zero_point})")


def _add_golden(unit: CUnit, name: str, tensors: Sequence[Tensor], invocations: Sequence[Values]) -> None:
    for index, tensor in enumerate(slots(tensors) if invocations else ()):
        unit.array(f"{name}_{index}", b"".join(encode_array(values[tensor.name]) for values in invocations))


def _add_bounds(unit: CUnit, package: Package) -> None:
    """What the self-test allows of float outputs."""
    graph, golden = package.graph, package.golden
    if unit.sizes_only:
        bounds = {one.name: [(values[one.name],) * 2 for values in golden.outputs] for one in graph.outputs}
    else:
        bounds = output_bounds(graph, golden.inputs, golden.outputs, golden.states)
    for index, tensor in enumerate(slots(graph.outputs)):
        if golden.inputs and tensor.element in PRECISIONS and tensor.name in bounds:
            for side, arrays in zip(("least", "most"), zip(*bounds[tensor.name], strict=True), strict=True):
                unit.array(f"golden_output_{index}_{side}", b"".join(map(encode_array, arrays)))


def _add_npu(unit: CUnit, npu: Mapping[str, Any], files: Mapping[str, bytes]) -> None:
    unit.section(
        "The program needs this NPU, from td_attach_ethos_u, and that much fast memory from ethosu_init.\n"
        " * No Ethos-U has run its command streams."
    )
    unit.define("npu", _string(npu["accelerator"]))
    unit.number(
        "npu_fast_bytes",
        max((part["scratch_fast_bytes"] for part in npu["parts"] if part["unit"] == "npu"), default=0),
    )
    unit.section("For running it without the program: parts that run in order, and pass tensors by NAME.")
    unit.number("part_count", len(npu["parts"]))
    for number, part in enumerate(npu["parts"]):
        name = f"part_{number}"
        on_npu = part["unit"] == "npu"
        unit.section(
            "For the Ethos-U driver, which takes one address for each REGION." if on_npu else "For td_load."
        )
        unit.number(f"{name}_on_npu", on_npu)
        if on_npu:
            unit.array(f"{name}_command_stream", files[part["command_stream"]])
            unit.array(f"{name}_weights", files[part["weights"]])
            for key in NPU_MEMORY_KEYS:
                unit.number(f"{name}_{key}", part[key])
        else:
            unit.array(f"{name}_program", files[part["file"]])
            unit.arena(f"{name}_arena", part["arena_bytes"])
        for side in ("input", "output"):
            _add_part_tensors(unit, f"{name}_{side}", part[f"{side}s"], part.get(f"{side}_places"))
    unit.section("State that the application holds: tensor AFTER is tensor BEFORE of the next invocation.")
    unit.number("state_count", len(npu["state"]))
    for index, state in enumerate(npu["state"]):
        unit.define(f"state_{index}_before", _string(state["before"]))
        unit.define(f"state_{index}_after", _string(state["after"]))
        if state.get("initial"):
            unit.array(f"state_{index}_initial", files[state["initial"]])


def _add_part_tensors(
    unit: CUnit, name: str, tensors: Sequence[Mapping[str, Any]], places: Sequence[Mapping[str, Any]] | None
) -> None:
    unit.number(f"{name}_count", len(tensors))
    for index, tensor in enumerate(tensors):
        unit.define(f"{name}_{index}_name", _string(tensor["name"]))
        unit.number(f"{name}_{index}_bytes", tensor["bytes"])
    for index, place in enumerate(places or ()):
        unit.number(f"{name}_{index}_region", place["region"])
        unit.number(f"{name}_{index}_offset", place["offset"])
