"""Tells what a file is by its content, and reads it if it is a model."""

import mmap
import os
import stat
import sys
from enum import Enum
from pathlib import Path

from tosa_deploy.errors import ReadError
from tosa_deploy.files import PathLike, decode_text, read_bytes, text_encoding
from tosa_deploy.formats.flatbuffer import read_tosa
from tosa_deploy.formats.limits import MAX_PIPED_BYTES, MAX_TEXT_BYTES
from tosa_deploy.graph import Graph

_HEAD_BYTES = 1024
_MAPPING_THRESHOLD = 1 << 20
"""Smaller files are simply read: a mapping holds a file descriptor for as long as its graph lives."""


class FileKind(Enum):
    """Each value completes "this is ..." for a file that is not what a command wants."""

    TOSA = "a TOSA flatbuffer"
    TEXT = "text"
    TFLITE = "a TFLite model"
    ZIP = "a zip archive (a package, an .npz file or a PyTorch or Keras model), not a TOSA graph"
    EMPTY = "an empty file"
    LFS_POINTER = "a Git LFS pointer, not the file that it stands for; run `git lfs pull`"
    MLIR_BYTECODE = "MLIR bytecode; print it as text with `tosa-opt FILE -o model.mlir`"
    NPY = "a NumPy array, not a model"
    EXECUTORCH = "an ExecuTorch program; pass the .tosa file from its TOSA back end instead"
    COMPRESSED = "a compressed file; unpack it first"
    HDF5 = "an HDF5 (Keras) file; convert it to .tflite first"
    ONNX = "an ONNX model"
    PICKLE = "a Python pickle, which is never loaded"
    ELF = "an ELF executable, not a model"
    WEB_PAGE = "a web page or XML; download the raw file instead"
    JSON = "JSON, not a model; `flatc --binary tosa.fbs FILE` makes a .tosa file of a graph in JSON"
    BINARY = "not text (it holds NUL bytes), a .tosa file, a .tflite or ONNX file, or a package"


_IDENTIFIERS = {b"TOSA": FileKind.TOSA, b"TFL3": FileKind.TFLITE, b"ET12": FileKind.EXECUTORCH}
_SIGNATURES = {
    FileKind.ZIP: (b"PK\x03\x04", b"PK\x05\x06"),
    FileKind.MLIR_BYTECODE: (b"ML\xefR",),
    FileKind.NPY: (b"\x93NUMPY",),
    FileKind.COMPRESSED: (b"\x1f\x8b", b"\xfd7zXZ", b"BZh", b"\x28\xb5\x2f\xfd", b"7z\xbc\xaf"),
    FileKind.HDF5: (b"\x89HDF",),
    FileKind.PICKLE: (b"\x80\x02", b"\x80\x03", b"\x80\x04", b"\x80\x05"),
    FileKind.ELF: (b"\x7fELF",),
    FileKind.ONNX: (b"\x08",),
}
_TEXT_SIGNATURES = {
    FileKind.LFS_POINTER: ("version https://git-lfs",),
    FileKind.WEB_PAGE: ("<",),
    FileKind.JSON: ('{"', "{ ", "{\n", "{\r", "{}", "["),
}


def kind_of(content: bytes | mmap.mmap) -> FileKind:
    head = content[:_HEAD_BYTES]
    # A flatbuffer starts with its root's offset, whose top byte is no character of a text such as `//  TOSA`.
    if head[4:8] in _IDENTIFIERS and (head[3] < ord("\t") or b"\0" in head):
        return _IDENTIFIERS[head[4:8]]
    for kind, signatures in _SIGNATURES.items():
        if head.startswith(signatures):
            return kind
    text = head.decode(text_encoding(head), errors="replace").lstrip()
    if not text and len(content) <= _HEAD_BYTES:
        return FileKind.EMPTY
    if "\0" in text:
        return FileKind.BINARY
    return next((kind for kind, starts in _TEXT_SIGNATURES.items() if text.startswith(starts)), FileKind.TEXT)


def file_content(path: PathLike) -> bytes | mmap.mmap:
    """A file's bytes: mapped if it is large, so that only the parts in use take memory."""
    try:
        status = Path(path).stat()
        if stat.S_ISDIR(status.st_mode):
            raise ReadError(f"{path}: this is a directory, not a file")
        if not stat.S_ISREG(status.st_mode) or status.st_size < _MAPPING_THRESHOLD:
            return read_bytes(path, MAX_PIPED_BYTES)
        with Path(path).open("rb") as file:
            if sys.platform == "win32":  # where nobody can replace or delete a file while it is mapped
                return file.read()
            return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    except (OSError, ValueError) as error:
        raise ReadError(f"{path}: {getattr(error, 'strerror', None) or error}") from error


def read_model(path: PathLike, content: bytes | mmap.mmap | None = None) -> Graph:
    """The graph in a .tosa or MLIR file. Pass `content` if you have it: a pipe can be read once."""
    content = file_content(path) if content is None else content
    kind = kind_of(content)
    source = os.fspath(path)
    if kind is FileKind.TOSA:
        return read_tosa(content, source)
    if kind is FileKind.TEXT:
        # Imported only when it is needed, to keep start-up short.
        from tosa_deploy.formats.mlir import read_mlir

        if len(content) > MAX_TEXT_BYTES:
            raise ReadError(f"{path}: the text is larger than the limit of {MAX_TEXT_BYTES:,} bytes")
        return read_mlir(decode_text(content[:], path), source)
    raise ReadError(f"{path}: this is {kind.value}")
