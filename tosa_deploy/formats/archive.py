"""The zip container of .npz files and packages. Nothing is ever extracted to disk."""

import io
import struct
import zipfile
import zlib
from collections.abc import Mapping
from mmap import mmap

from tosa_deploy.errors import ReadError, UsageError
from tosa_deploy.formats.limits import MAX_ARCHIVE_ENTRIES, MAX_COMPRESSION_RATIO, MAX_UNPACKED_BYTES

_DAMAGE = (zipfile.BadZipFile, zlib.error, struct.error, EOFError, OSError, ValueError, OverflowError)
_UNSUPPORTED = RuntimeError
"""What zipfile raises for a password or a newer zip version."""
_DIRECTORY_ENTRY = b"PK\x01\x02"
_MAX_NAME_BYTES = 0xFFFF
_UNIX = 3


def read_archive(content: bytes | mmap, source: str) -> dict[str, bytes]:
    """Each file in the archive, by name."""
    content = bytes(content)
    # Counted first, since zipfile takes seconds over a directory of millions.
    if (count := content.count(_DIRECTORY_ENTRY)) > MAX_ARCHIVE_ENTRIES:
        raise ReadError(f"{source}: {count:,} entries are over the limit of {MAX_ARCHIVE_ENTRIES:,}")
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            entries = [entry for entry in archive.infolist() if not _is_clutter(entry)]
            _check_entries(entries, len(content), source)
            return {entry.orig_filename: _read_entry(archive, entry) for entry in entries}
    except (*_DAMAGE, _UNSUPPORTED) as error:
        raise ReadError(f"{source}: the zip archive is truncated or damaged: {error}") from error


def _is_clutter(entry: zipfile.ZipInfo) -> bool:
    """What zip tools add when someone packs the files again by hand."""
    return entry.orig_filename.endswith("/") or entry.filename.startswith("__MACOSX/")


def _check_entries(entries: list[zipfile.ZipInfo], size: int, source: str) -> None:
    limit = max(MAX_UNPACKED_BYTES, MAX_COMPRESSION_RATIO * size)
    if (total := sum(entry.file_size for entry in entries)) > limit:
        raise ReadError(
            f"{source}: it unpacks to {total:,} bytes, over the limit of {limit:,}; store it uncompressed"
        )
    seen = set()
    for entry in entries:
        if entry.orig_filename in seen:
            raise ReadError(f"{source}: it holds {entry.orig_filename!r} twice")
        seen.add(entry.orig_filename)
        # zipfile bounds only deflate's output.
        if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise ReadError(f"{source}: {entry.orig_filename!r} is compressed, but not with deflate")


def _read_entry(archive: zipfile.ZipFile, entry: zipfile.ZipInfo) -> bytes:
    with archive.open(entry) as file:
        # With no size, zipfile would inflate all that there is before it looked at the declared size.
        return file.read(entry.file_size + 1)


def archive_bytes(entries: Mapping[str, bytes], comment: bytes = b"") -> bytes:
    """The same bytes on every machine: no dates, and no compression, which varies with zlib."""
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        archive.comment = comment
        for name, content in entries.items():
            entry = zipfile.ZipInfo()
            entry.filename = name.encode(errors="replace").decode()
            if len(entry.filename.encode()) > _MAX_NAME_BYTES:
                raise UsageError(f"the name '{name[:40]}...' is too long for a zip archive")
            entry.create_system = _UNIX
            entry.external_attr = 0o100644 << 16
            archive.writestr(entry, content)
    return file.getvalue()
