"""A package as C: aligned arrays that run from flash, and a header that describes them."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from tosa_deploy.comparator.vectors import Values
from tosa_deploy.compiler.program import byte_size, encode_array
from tosa_deploy.errors import UsageError
from tosa_deploy.files import PathLike, write_file
from tosa_deploy.graph import Tensor
from tosa_deploy.graph.values import slots
from tosa_deploy.package.contents import Package
from tosa_deploy.package.manifest import NPU_MEMORY_KEYS

_BYTES_PER_ROW = 24
_PLAIN = re.compile(rb"[A-Za-z0-9 _.:;,+=()-]")
_FILE_NAME = re.compile(r"[\w.+ -]+")

_ALIGNED = """\
#if defined(__GNUC__) || defined(__clang__)
#define ALIGNED __attribute__((aligned(16)))
#else
#define ALIGNED _Alignas(16)
#endif
"""


def write_c(package: Package, path: PathLike) -> tuple[Path, Path]:
    """Writes NAME.c and NAME.h, where `path` is either of them or just NAME. Symbols start with NAME."""
    base = Path(path).with_suffix("") if Path(path).suffix.lower() in (".c", ".h") else Path(path)
    if not _FILE_NAME.fullmatch(base.name):
        raise UsageError(f"{path}: a C file's name may hold only letters, digits, spaces and . _ + -")
    source, header = (base.with_name(base.name + suffix) for suffix in (".c", ".h"))
    prefix = re.sub("[^A-Za-z0-9]", "_", base.name)
    # C keeps a leading underscore for itself, and the runtime has td_.
    unit = _Unit(prefix if re.match("(?i)(?!td(_|$))[a-z]", prefix) else f"model_{prefix}")
    _add_package(unit, package)
    write_file(header, unit.header())
    write_file(source, unit.source(header.name))
    return source, header


def _string(value: str) -> str:
    """Octal escapes for all that could end the literal, start a comment or make a trigraph."""
    characters = (bytes([byte]) for byte in value.encode())
    return '"' + "".join(one.decode() if _PLAIN.match(one) else f"\\{one[0]:03o}" for one in characters) + '"'


class _Unit:
    """A header and its source file. Users' text goes only into string literals, never names or comments."""

    def __init__(self, prefix: str) -> None:
        self.prefix = prefix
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
        rows = (content[at : at + _BYTES_PER_ROW] for at in range(0, len(content), _BYTES_PER_ROW))
        body = ",\n    ".join(",".join(map(str, row)) for row in rows) or "0"
        self._definitions.append(f"ALIGNED {declaration} = {{\n    {body}\n}};")

    def arena(self, name: str, size: Any) -> None:
        declaration = f"uint8_t {self.prefix}_{name}[{int(size) or 1}]"
        self.number(f"{name}_bytes", size)
        self.lines.append(f"extern {declaration};")
        self._definitions.append(f"ALIGNED {declaration};")

    def header(self) -> str:
        guard = f"{self.prefix.upper()}_PACKAGE_H"
        start = ["/* Written by tosa-deploy. */", f"#ifndef {guard}", f"#define {guard}", ""]
        start += ["#include <stdint.h>", "", "#ifdef __cplusplus", 'extern "C" {', "#endif"]
        return "\n".join([*start, *self.lines, "", "#ifdef __cplusplus", "}", "#endif", "", "#endif", ""])

    def source(self, header_name: str) -> str:
        start = f'/* Written by tosa-deploy. */\n#include "{header_name}"\n\n{_ALIGNED}\n'
        return start + "\n\n".join(self._definitions) + "\n"


def _add_package(unit: _Unit, package: Package) -> None:
    graph, program = package.graph, package.manifest["program"]
    unit.section("For td_load, in td_runtime.h.")
    unit.array("program", package.program)
    unit.arena("arena", program["arena_bytes"])
    unit.lines += [
        "#if defined(TD_KERNEL_ABI) && "
        f"(TD_PROGRAM_VERSION != {int(program['version'])} || TD_KERNEL_ABI != {int(program['kernel_abi'])})",
        '#error "This program is for another version of the runtime: pack the model again."',
        "#endif",
    ]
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
    if npu := package.manifest.get("npu"):
        _add_npu(unit, npu, package.files)


def _add_tensor(unit: _Unit, name: str, tensor: Tensor) -> None:
    unit.define(f"{name}_name", _string(tensor.name))
    unit.define(f"{name}_type", _string(f"{'u' * tensor.unsigned}{tensor.element}"))
    unit.number(f"{name}_bytes", byte_size(tensor))
    unit.number(f"{name}_rank", len(tensor.shape))
    if tensor.shape:
        unit.define(f"{name}_shape", "{" + ", ".join(map(str, tensor.shape)) + "}")
    if tensor.quantization:
        unit.define(f"{name}_scale", f"{tensor.quantization.scale:.8e}f")
        unit.define(f"{name}_zero_point", f"({tensor.quantization.zero_point})")


def _add_golden(unit: _Unit, name: str, tensors: Sequence[Tensor], invocations: Sequence[Values]) -> None:
    for index, tensor in enumerate(slots(tensors) if invocations else ()):
        unit.array(f"{name}_{index}", b"".join(encode_array(values[tensor.name]) for values in invocations))


def _add_npu(unit: _Unit, npu: Mapping[str, Any], files: Mapping[str, bytes]) -> None:
    unit.section(
        "In place of the program above: parts that run in order, and pass tensors by NAME.\n"
        " * No Ethos-U has run these command streams."
    )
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
    unit: _Unit, name: str, tensors: Sequence[Mapping[str, Any]], places: Sequence[Mapping[str, Any]] | None
) -> None:
    unit.number(f"{name}_count", len(tensors))
    for index, tensor in enumerate(tensors):
        unit.define(f"{name}_{index}_name", _string(tensor["name"]))
        unit.number(f"{name}_{index}_bytes", tensor["bytes"])
    for index, place in enumerate(places or ()):
        unit.number(f"{name}_{index}_region", place["region"])
        unit.number(f"{name}_{index}_offset", place["offset"])
