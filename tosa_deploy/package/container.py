"""A package's outside: a zip archive of files, a manifest with the SHA-256 of each, and a seal over all."""

import hashlib
import json
import re
from collections.abc import Mapping
from dataclasses import replace
from mmap import mmap
from typing import Any

from tosa_deploy.errors import ReadError
from tosa_deploy.formats.archive import archive_bytes, read_archive
from tosa_deploy.records import Record, parse_json
from tosa_deploy.version import __version__

Manifest = dict[str, Any]

FORMAT = "tosa-deploy-package"
VERSION = 1

_MANIFEST = "manifest.json"
_MAX_MANIFEST_BYTES = 1 << 24
_INSIDE = re.compile(r"\w[\w.-]*(/\w[\w.-]*)*", re.ASCII)
_DIGEST_LENGTH = 64
_UNSEALED_END = re.compile(rb"PK\x05\x06.{16}\0\0", re.DOTALL)
"""The last record of a zip archive that has no comment."""


def seal(description: Manifest, files: Mapping[str, bytes]) -> bytes:
    """The archive's comment is the SHA-256 of every byte before it, so that it covers the manifest too."""
    manifest = {
        "format": FORMAT,
        "version": VERSION,
        "producer": f"tosa-deploy {__version__}",
        **description,
        "files": {name: _fingerprint(content) for name, content in files.items()},
    }
    text = json.dumps(manifest, indent=2) + "\n"
    archive = archive_bytes({_MANIFEST: text.encode(), **files}, comment=bytes(_DIGEST_LENGTH))
    body = memoryview(archive)[:-_DIGEST_LENGTH]
    return b"".join([body, hashlib.sha256(body).hexdigest().encode()])


def unseal(content: bytes | mmap, source: str) -> tuple[Record, dict[str, bytes]]:
    """The manifest and the files, each of which is as the manifest says."""
    files = read_archive(content, source)
    if _MANIFEST not in files:
        raise ReadError(
            f"{source}: this is a zip archive, such as an .npz file, but not a package or a model"
        )
    for name in files:
        if not _INSIDE.fullmatch(name):
            raise ReadError(
                f"{source}: the entry {name!r} is not a plain path, and may point outside the package"
            )
    manifest = _read_manifest(files.pop(_MANIFEST), source)
    _check_files(manifest.require("files", dict), files, source)
    # A package that a zip tool has packed again has no seal; its files are still checked.
    if not _UNSEALED_END.fullmatch(content[-22:]):
        digest = hashlib.sha256(memoryview(content)[:-_DIGEST_LENGTH]).hexdigest()
        if digest.encode() != content[-_DIGEST_LENGTH:]:
            raise ReadError(f"{source}: the package is damaged: its SHA-256 is not the one at its end")
    return manifest, files


def _fingerprint(content: bytes) -> dict[str, object]:
    return {"bytes": len(content), "sha256": hashlib.sha256(content).hexdigest()}


def _read_manifest(content: bytes, source: str) -> Record:
    if len(content) > _MAX_MANIFEST_BYTES:
        raise ReadError(f"{source}: {_MANIFEST} is larger than the limit of {_MAX_MANIFEST_BYTES:,} bytes")
    manifest = parse_json(content, f"{source}: the package is damaged: {_MANIFEST}")
    if manifest.content.get("format") != FORMAT:
        raise ReadError(f"{source}: this zip archive is not a tosa-deploy package")
    manifest.require("version", int)
    replace(manifest, place=source).check_version("version", VERSION)
    return manifest


def _check_files(listed: Mapping[str, object], files: Mapping[str, bytes], source: str) -> None:
    for name in {**listed, **files}:
        if name not in files:
            fault = "is missing" if _INSIDE.fullmatch(name) else "points outside the package"
        elif name not in listed:
            fault = "is not in the manifest"
        elif listed[name] != _fingerprint(files[name]):
            fault = "does not have the SHA-256 that the manifest gives"
        else:
            continue
        raise ReadError(f"{source}: the package is damaged: {name!r} {fault}")
