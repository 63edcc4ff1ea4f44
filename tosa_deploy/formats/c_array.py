"""Finds a .tflite model that is given as a C array, as `xxd -i` writes one."""

import mmap
import re
from pathlib import PurePath

from tosa_deploy.errors import ReadError
from tosa_deploy.files import text_encoding
from tosa_deploy.formats.limits import MAX_ARRAY_TEXT_BYTES

_HEAD_BYTES = 1 << 16
"""The array must start within these, after any licence and declarations."""
_SUFFIXES = (".c", ".cc", ".cpp", ".cxx", ".h", ".hh", ".hpp", ".ino")
_COMMENT = re.compile(r"//[^\n]*|/\*.*?(?:\*/|\Z)", re.DOTALL)
_IDENTIFIER = "".join(rf"\s*+(?:0[xX]0*+(?i:{byte:x})|{byte})[uU]?\s*+," for byte in b"TFL3")
_START = re.compile(rf"(?:\A|\{{)(?=(?:\s*+\w++\s*+,){{4}}{_IDENTIFIER})")
_BYTES = {
    spelling: byte
    for byte in range(256)
    for spelling in (f"{byte:#04x}", f"{byte:#x}", str(byte), str(byte - 256 * (byte > 127)))
}


def _code(content: bytes) -> str:
    """The text without its comments, whose encoding therefore does not matter."""
    encoding = text_encoding(content)
    text = content.decode(encoding, "replace").replace("\r\n", "\n").replace("\r", "\n")
    return _COMMENT.sub(lambda comment: "\n" * comment[0].count("\n"), text)


def holds_model_array(content: bytes | mmap.mmap) -> bool:
    return _START.search(_code(content[:_HEAD_BYTES])) is not None


def refuse_c_file(source: str) -> None:
    """For a text that is no model. If it is named as C, an error of the MLIR parser would mislead."""
    if PurePath(source).suffix.lower() in _SUFFIXES:
        raise ReadError(
            f"{source}: no .tflite model starts in the first {_HEAD_BYTES >> 10} KiB of this C file. "
            "It must be plain bytes in hex or decimal, as `xxd -i` writes them, with 'TFL3' as bytes 4 to 7"
        ) from None


def read_model_array(content: bytes | mmap.mmap, source: str) -> bytes:
    """The bytes of the model in a file for which `holds_model_array` is true."""
    if len(content) > MAX_ARRAY_TEXT_BYTES:
        raise ReadError(f"{source}: the C array is larger than the limit of {MAX_ARRAY_TEXT_BYTES:,} bytes")
    text = _code(content[:])
    first, *others = _START.finditer(text)
    line = text.count("\n", 0, first.end()) + 1
    if others:
        raise ReadError(
            f"{source}: it holds {1 + len(others)} models; put the one that you want in a file of its own"
        )
    body, closed, _ = text[first.end() :].partition("}")
    if first[0] and not closed:
        raise ReadError(f"{source}:{line}: the array has no closing brace; the file is truncated")
    model = bytearray()
    for number, row in enumerate(body.split("\n"), line):
        try:
            model.extend(_BYTES[word.removesuffix("u")] for word in row.lower().replace(",", " ").split())
        except KeyError as error:
            raise ReadError(
                f"{source}:{number}: {error.args[0][:40]!r} is not a byte in hex or decimal"
            ) from None
    return bytes(model)
