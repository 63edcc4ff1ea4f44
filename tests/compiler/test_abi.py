"""The table of kernels agrees with the C structures, and with what has been released."""

import subprocess
from itertools import accumulate

import pytest

from tests.support.shared import ROOT
from tests.support.stored_programs import RELEASES, released_kernels
from tests.support.tools import needs_programs
from tosa_deploy.compiler import abi
from tosa_deploy.compiler.emit.kernel_table import INCLUDE_FOLDERS
from tosa_deploy.compiler.limits import UnsupportedError
from tosa_deploy.compiler.structs import F32, I16, I32, Repeated, Scalar, Struct

FIRMWARE = ROOT / "firmware_stubs"
STRUCTS = [value for value in vars(abi).values() if isinstance(value, Struct)]
HELIUM = ["--target=arm-none-eabi", "-mcpu=cortex-m55", "-mfloat-abi=hard", "-ffreestanding"]


def assertions(struct):
    yield f"sizeof({struct.name}) == {struct.size}"
    offsets = accumulate((kind.size for kind in struct.fields.values()), initial=0)
    for (name, kind), offset in zip(struct.fields.items(), offsets, strict=False):
        yield f"offsetof({struct.name}, {name}) == {offset}"
        member = f"(({struct.name} *)0)->{name}"
        if isinstance(kind, Repeated):
            member, kind = f"{member}[0]", kind.item
        yield f"sizeof({member}) == {kind.size}"
        if isinstance(kind, Struct):
            yield f"_Generic({member}, {kind.name}: 1, default: 0)"
        else:
            yield f"_Generic({member}, float: 1, default: 0) == {int(kind is F32)}"


def compile_against(file, structs):
    claims = [f'_Static_assert({claim}, "");' for struct in structs for claim in assertions(struct)]
    source = "\n".join(["#include <stddef.h>", f'#include "{FIRMWARE / file}"', *claims])
    command = ["clang-19", *HELIUM, "-std=c11", "-fsyntax-only", "-xc", "-"]
    command += [f"-I{FIRMWARE / folder}" for folder in INCLUDE_FOLDERS]
    return subprocess.run(command, input=source, text=True, capture_output=True)


@needs_programs("clang-19")
@pytest.mark.parametrize("file", sorted({struct.file for struct in STRUCTS}))
def test_each_structure_is_laid_out_as_in_c(file):
    result = compile_against(file, [struct for struct in STRUCTS if struct.file == file])
    assert result.returncode == 0, result.stderr


@needs_programs("clang-19")
@pytest.mark.parametrize(
    "fields",
    [
        {"length": I32, "rows": I32, "zero_point": I32},
        {"rows": I32, "length": I32, "zero_point": I16},
        {"rows": I32, "length": F32, "zero_point": I32},
        {"rows": I32, "length": I32},
    ],
)
def test_a_wrong_declaration_is_noticed(fields):
    result = compile_against(abi.SOFTMAX.file, [Struct(abi.SOFTMAX.file, abi.SOFTMAX.name, **fields)])
    assert "static assertion failed" in result.stderr


def layout(kind):
    if isinstance(kind, Struct):
        return "{" + " ".join(f"{name}:{layout(field)}" for name, field in kind.fields.items()) + "}"
    if isinstance(kind, Repeated):
        return f"{layout(kind.item)}[{kind.count or ''}]"
    return kind.name if isinstance(kind, Scalar) else "{}"


def kernel_lines():
    return [
        f"{each.id} {each.name} {','.join(each.backends)} {layout(each.params)}"
        for each in abi.KERNELS.values()
    ]


@pytest.mark.parametrize("release", RELEASES)
def test_released_kernels_keep_their_ids_and_layouts(release):
    released = released_kernels(release)
    assert len(released) > 30
    assert set(released) - set(kernel_lines()) == set()


def test_no_id_is_used_twice():
    assert len({kernel.id for kernel in abi.KERNELS.values()}) == len(abi.KERNELS)


def test_fields_are_packed_by_name():
    assert abi.SOFTMAX.pack(zero_point=-1, length=2, rows=1).hex() == "01000000" + "02000000" + "ffffffff"
    with pytest.raises(KeyError):
        abi.SOFTMAX.pack(zero_point=-1, length=2, lines=1)
    with pytest.raises(UnsupportedError, match="beyond 32 bits"):
        abi.SOFTMAX.pack(zero_point=0, length=1 << 31, rows=1)
