"""For each limit, input that is past it. The tests check the refusals, and benchmarks/limits.py times them.

Each function writes its files into the current folder, and gives the command that reads them.
"""

import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
from flatbuffers import Builder

from tests.support.tflite_files import nested_branches
from tosa_deploy.comparator.inputs import MAX_RANDOM_BYTES
from tosa_deploy.formats import limits
from tosa_deploy.formats.flatbuffer import tosa_bytes
from tosa_deploy.formats.flatbuffer.vectors import offset_vector, start_table
from tosa_deploy.graph import Block, Graph, Operator, Tensor
from tosa_deploy.graph.site import LONGEST_SHAPE
from tosa_deploy.records import MAX_KEY_PARTS
from tosa_deploy.regression.arm_tests import MAX_DESCRIPTION_BYTES
from tosa_deploy.regression.costs import MAX_BASELINE_BYTES
from tosa_deploy.regression.suite import MAX_SUITE_BYTES
from tosa_deploy.spec.elements import Element
from tosa_deploy.spec.target_file import LARGEST_FILE

MIB = 1 << 20


class Limit(NamedTuple):
    subject: str
    limit: str
    make: Callable[[], str]
    cause: str
    """Part of the refusal's message."""
    status: int = 2


def overlapping(operators, operands, repeats=1, tensors=0):
    """A .tosa file whose operators share one vector of operands, which are all one string."""
    builder = Builder()

    def table(fields, number=None):
        start_table(builder, 6, fields)
        builder.PrependUint32Slot(0, number or 0, 0)
        return builder.EndObject()

    shared = offset_vector(builder, [builder.CreateString("x")] * operands)
    adds = [table({3: shared}, number=15) for _ in range(operators)]
    block = {1: offset_vector(builder, adds * repeats), 2: offset_vector(builder, [table({})] * tensors)}
    region = table({1: offset_vector(builder, [table(block)])})
    builder.Finish(table({0: table({}, number=1), 1: offset_vector(builder, [region])}), b"TOSA")
    return builder.Output()


def _file(name, content, size=0):
    """Padded to `size` with a hole, which takes no room on the disk."""
    path = Path(name)
    path.parent.mkdir(exist_ok=True)
    with path.open("wb") as file:
        file.write(content.encode() if isinstance(content, str) else content)
        file.truncate(max(size, file.tell()))
    return name


def _mlir(body="", arguments="", result=""):
    returned = f"-> {result} {{\n{body}\nreturn %x : {result}" if result else f"{{\n{body}\nreturn"
    return _file("m.mlir", f"func.func @main({arguments}) {returned}\n}}")


def _identity(type_text="tensor<1xi8>"):
    return _mlir(arguments=f"%x: {type_text}", result=type_text)


def _zip(name, entries):
    with zipfile.ZipFile(name, "w", zipfile.ZIP_DEFLATED) as archive:
        for entry, content in entries.items():
            archive.writestr(entry, content)
    return name


def _aliases():
    return "check " + _file("m.mlir", f"#a = [{'1, ' * 10_000}1]\n#b = [{'#a, ' * 10_000}#a]")


def _nested_tosa():
    def region(name, inner):
        flag, result = Tensor("flag", (), Element.BOOL), Tensor("result", (), Element.BOOL)
        if inner is None:
            return Block(name, inputs=[flag], outputs=[flag])
        branch = Operator("COND_IF", [flag, flag], [result], blocks=[inner, region("else", None)])
        return Block(name, inputs=[flag], outputs=[result], operators=[branch])

    block = None
    for _ in range(limits.MAX_NESTING + 2):
        block = region("main", block)
    return "check " + _file("m.tosa", tosa_bytes(Graph([block])))


def _splat(type_text):
    return _mlir(
        f'%x = "tosa.const"() {{values = dense<1> : {type_text}}} : () -> {type_text}', "", type_text
    )


def _long_shape():
    count = LONGEST_SHAPE + 1
    shape = (
        f"%s = tosa.const_shape {{values = dense<1> : tensor<{count}xindex>}} : () -> !tosa.shape<{count}>"
    )
    reshape = f"%y = tosa.reshape %x, %s : (tensor<1xi8>, !tosa.shape<{count}>) -> tensor<1xi8>"
    return "check " + _mlir(f"{shape}\n{reshape}", "%x: tensor<1xi8>")


def _many_invocations():
    np.save("x.npy", np.zeros((limits.MAX_INVOCATIONS + 1, 1), np.int8))
    return f"run {_identity()} --inputs x.npy"


def _baseline():
    _file("costs.json", "{", MAX_BASELINE_BYTES + 1)
    return "test " + _file("s.toml", f"baseline = 'costs.json'\n[[model]]\npath = '{_identity()}'")


def _description():
    _file("case/desc.json", "{", MAX_DESCRIPTION_BYTES + 1)
    return "conformance case --device sim"


def _endless_loop():
    loop = """%x = tosa.while_loop (%a = %t) : (tensor<i1>) -> tensor<i1> { tosa.yield %a : tensor<i1> }
      do { ^bb0(%a: tensor<i1>): tosa.yield %a : tensor<i1> }"""
    true = '%t = "tosa.const"() {values = dense<true> : tensor<i1>} : () -> tensor<i1>'
    return "run " + _mlir(f"{true}\n{loop}", result="tensor<i1>")


def _large_arena():
    """A budget makes `check` compile the model."""
    target = _file("t.toml", "level = 'none'\narena_bytes = 1")
    return f"check {_identity('tensor<2x1073741824xi8>')} --target {target}"


_ABS = "%0 = tosa.abs %a : (tensor<1xi32>) -> tensor<1xi32>\n"
_WRITE = "tosa.variable_write @v, %a : tensor<1xi32>\n"
_TEXT = "//" + " " * 2000

MODELS = [
    Limit(
        "MLIR text",
        "1 GiB",
        lambda: "check " + _file("m.mlir", _TEXT, limits.MAX_TEXT_BYTES + 1),
        "limit of 1,073,741,824 bytes",
    ),
    Limit(
        "A `.tflite` file",
        "512 MiB",
        lambda: "check " + _file("m.tflite", b"\x08\0\0\0TFL3", 512 * MIB + 1),
        "limit of 536,870,912 bytes",
    ),
    Limit(
        "A `.tflite` model as a C array",
        "128 MiB",
        lambda: "check " + _file("m.cc", "{8, 0, 0, 0, 84, 70, 76, 51," + " " * 2000, 128 * MIB + 1),
        "limit of 134,217,728 bytes",
    ),
    Limit(
        "Operators, in `.tflite`, with each call of a subgraph",
        "200,000",
        lambda: "check " + _file("m.tflite", nested_branches(20)),
        "operators, more than the limit of 200,000",
    ),
    Limit(
        "Subgraphs that call one another, in `.tflite`",
        "32",
        lambda: "check " + _file("m.tflite", nested_branches(limits.MAX_CALL_DEPTH + 1)),
        "nest past the limit of 32",
    ),
    Limit("A model or tensor file from a pipe", "256 MiB", lambda: "check /dev/zero", "limit of 268,435,456"),
    Limit(
        "Operators, in MLIR",
        "1,000,000",
        lambda: "check " + _mlir((_ABS + _WRITE) * (limits.MAX_OPERATORS // 2 + 1)),
        "more operators than the limit of 1,000,000",
    ),
    Limit(
        "Operators, in `.tosa`",
        "1,000,000",
        lambda: "check " + _file("m.tosa", overlapping(1, 0, repeats=limits.MAX_OPERATORS + 1)),
        "more operators than the limit of 1,000,000",
    ),
    Limit(
        "Definitions and uses of values, in MLIR",
        "8,000,000",
        lambda: "check " + _mlir("%y = tosa.concat " + "%a, " * limits.MAX_VALUE_MENTIONS),
        "more often than the limit of 8,000,000",
    ),
    Limit(
        "Tensors, in `.tosa`",
        "4,000,000",
        lambda: "check " + _file("m.tosa", overlapping(0, 0, tensors=limits.MAX_TENSORS + 1)),
        "more tensors than the limit of 4,000,000",
    ),
    Limit(
        "Nested regions, in MLIR",
        "260",
        lambda: "check " + _mlir("tosa.cond_if %c {\n" * 100_000),
        "limit of 260",
    ),
    Limit("Nested regions, in `.tosa`", "260", _nested_tosa, "limit of 260"),
    Limit(
        "Dimensions of a tensor",
        "64",
        lambda: "check " + _identity(f"tensor<{'1x' * (limits.MAX_DIMENSIONS + 1)}i8>"),
        "64",
    ),
    Limit("Values in a shape operand", "1,024", _long_shape, "1025", status=1),
    Limit("What MLIR aliases expand to", "16 times the file", _aliases, "alias"),
    Limit(
        "Repeated reads of one list in `.tosa`",
        "65,536 names or 8,192 tables",
        lambda: "check " + _file("m.tosa", overlapping(10_000, 10_000), 64 * MIB),
        "its tables overlap",
    ),
    Limit(
        "Constants written to one `.tosa` file",
        "64 GiB",
        lambda: f"convert {_splat('tensor<65537x1048576xi8>')} --level none -o m.tosa",
        "68,719,476,736",
    ),
    Limit(
        "A dimension written to `.tosa`",
        "2,147,483,647",
        lambda: f"convert {_identity('tensor<2147483648xi8>')} --level none -o m.tosa",
        "32 bits",
    ),
]

OTHER_FILES = [
    Limit(
        "What an `.npz` file or package unpacks to",
        "128 MiB, or 20 times its size",
        lambda: (
            f"run {_identity()} --inputs " + _zip("x.npz", {"x.npy": bytes(limits.MAX_UNPACKED_BYTES + 1)})
        ),
        "over the limit of 134,217,728",
    ),
    Limit(
        "Entries in an `.npz` file or package",
        "100,000",
        lambda: (
            "check " + _zip("m.tdpkg", dict.fromkeys(map(str, range(limits.MAX_ARCHIVE_ENTRIES + 1)), b""))
        ),
        "over the limit of 100,000",
    ),
    Limit("Invocations in a tensor file", "1,000,000", _many_invocations, "not 1 to 1,000,000"),
    Limit(
        "A package's manifest",
        "16 MiB",
        lambda: "check " + _zip("m.tdpkg", {"manifest.json": bytes(16 * MIB + 1)}),
        "limit of 16,777,216",
    ),
    Limit(
        "A target file",
        "64 KiB",
        lambda: f"check {_identity()} --target " + _file("t.toml", "#", LARGEST_FILE + 1),
        "limit of 65,536",
    ),
    Limit(
        "A suite", "1 MiB", lambda: "test " + _file("s.toml", "#", MAX_SUITE_BYTES + 1), "limit of 1,048,576"
    ),
    Limit(
        "Parts of a TOML key",
        str(MAX_KEY_PARTS),
        lambda: "test " + _file("s.toml", "a." * 500_000 + "a = 1"),
        "more parts than the limit",
    ),
    Limit(
        "Nested TOML lists and tables",
        "Python's stack: 300 to 500",
        lambda: "test " + _file("s.toml", "a = " + "[" * 1_000_000),
        "nest too deeply",
    ),
    Limit("A baseline", "16 MiB", _baseline, "limit of 16,777,216"),
    Limit("A conformance test's description", "16 MiB", _description, "limit of 16,777,216"),
]

RUNS = [
    Limit(
        "Random inputs, all invocations together",
        "2 GiB",
        lambda: f"run {_identity('tensor<1048576xi8>')} --random {MAX_RANDOM_BYTES // MIB}",
        "the limit is 2,147,483,648",
    ),
    Limit(
        "Loop iterations of one invocation, on `sim`", "100,000", _endless_loop, "cap of 100,000", status=1
    ),
    Limit(
        "Loop iterations of one invocation, in the firmware",
        "1,000,000",
        lambda: f"{_endless_loop()} --device host",
        "limit on iterations",
        status=1,
    ),
    Limit(
        "A tensor, arena or program, in the firmware",
        "2,147,483,647 bytes",
        _large_arena,
        "firmware-size",
        status=1,
    ),
]

LIMITS = {"Models": MODELS, "Other files": OTHER_FILES, "Runs": RUNS}
