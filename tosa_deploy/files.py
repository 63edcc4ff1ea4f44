"""File access with clear errors, and writes that never leave half a file."""

import codecs
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from tosa_deploy.errors import ReadError, UsageError

PathLike = str | os.PathLike[str]

_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")


def data_directory(name: str) -> Path:
    """`firmware_stubs` or `schema`: beside the package in a checkout, inside it in a wheel."""
    package = Path(__file__).resolve().parent
    installed = package / "_data" / name
    return installed if installed.is_dir() else package.parent / name


def read_bytes(path: PathLike, limit: int) -> bytes:
    """The whole file, which may hold at most `limit` bytes."""
    try:
        with Path(path).open("rb") as file:
            size = os.fstat(file.fileno()).st_size
            # Pipes and devices report no size, so the read itself is bounded too.
            data = file.read((size or limit) + 1) if size <= limit else b""
    except OSError as error:
        raise ReadError(f"{path}: {error.strerror}") from error
    if max(size, len(data)) > limit:
        raise ReadError(f"{path}: the file is larger than the limit of {limit:,} bytes")
    return data


def text_encoding(head: bytes) -> str:
    """UTF-8 or, with a byte order mark, UTF-16."""
    return "utf-16" if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8-sig"


def decode_text(data: bytes, source: PathLike) -> str:
    """Text as editors save it, with any line ending."""
    try:
        text = data.decode(text_encoding(data))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise ReadError(f"{source}:{line}: byte {error.start} is not {error.encoding} text") from error
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def printable(text: str) -> str:
    """Users' text with escapes for what would steer a terminal, or cannot be written in XML."""
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)


def file_name(text: str) -> str:
    """Users' text as one harmless part of a path."""
    return re.sub(r"[^\w.+-]+", "-", text, flags=re.ASCII).strip("-.")[:100] or "unnamed"


@contextmanager
def atomic_writer(path: PathLike) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` only once the block ends without an error."""
    try:
        if Path(path).exists() and not Path(path).is_file():
            # /dev/null and pipes must be written to, not replaced.
            with Path(path).open("wb") as stream:
                yield stream
            return
        destination = Path(os.path.realpath(path))
        destination.parent.mkdir(parents=True, exist_ok=True)
        partial = destination.with_name(f".{os.urandom(8).hex()}.partial")
        try:
            with partial.open("xb") as file:
                yield file
            partial.replace(destination)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise UsageError(f"cannot write {path}: {error.strerror}") from error


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """A temporary folder, for the files that another program reads and writes."""
    import tempfile  # here, since most commands need none

    try:
        folder = tempfile.TemporaryDirectory(prefix="tosa-deploy-", ignore_cleanup_errors=True)
    except OSError as error:
        raise UsageError(f"cannot make a temporary folder: {error.strerror}; set TMPDIR") from error
    with folder as name:
        yield Path(name)


def same_file(first: PathLike, second: PathLike) -> bool:
    """Under any two names, and whether or not it exists yet."""
    try:
        return Path(first).samefile(second)
    except OSError:
        return os.path.normcase(os.path.realpath(first)) == os.path.normcase(os.path.realpath(second))


def write_file(path: PathLike, content: bytes | str) -> None:
    with atomic_writer(path) as file:
        file.write(content.encode() if isinstance(content, str) else content)
