"""Build products, stored under a hash of all that goes into them. Safe to share between processes."""

import hashlib
import os
import re
import tempfile
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from filelock import FileLock

from tosa_deploy.errors import DeviceError

_INCLUDE = re.compile(rb'^[ \t]*#[ \t]*include[ \t]*["<]([^">\n]+)[">]', re.MULTILINE)


def digest(*parts: str | bytes) -> str:
    hashed = hashlib.sha256()
    for part in parts:
        hashed.update(hashlib.sha256(part.encode() if isinstance(part, str) else part).digest())
    return hashed.hexdigest()[:24]


class SourceHashes:
    """Hashes a C file with the headers that it includes from the given folders."""

    def __init__(self, include_folders: Sequence[Path]) -> None:
        self._folders = include_folders
        self._files: dict[Path, tuple[str, list[Path]]] = {}

    def of(self, source: Path) -> str:
        files = [source]
        for file in files:
            files += [header for header in self._scan(file)[1] if header not in files]
        return digest(*(self._scan(file)[0] for file in files))

    def _scan(self, file: Path) -> tuple[str, list[Path]]:
        if file not in self._files:
            content = file.read_bytes()
            found = (self._find(os.fsdecode(name), file) for name in _INCLUDE.findall(content))
            self._files[file] = digest(content), list(dict.fromkeys(filter(None, found)))
        return self._files[file]

    def _find(self, name: str, includer: Path) -> Path | None:
        candidates = (folder / name for folder in (includer.parent, *self._folders))
        return next((path.resolve() for path in candidates if path.is_file()), None)


def produce(path: Path, make: Callable[[Path], object]) -> Path:
    """Has `make` write the file, unless it exists or another process is making it."""
    if not path.exists():
        with FileLock(path.with_name(path.name + ".lock")):
            if not path.exists():
                with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
                    make(Path(scratch) / path.name)
                    (Path(scratch) / path.name).replace(path)
    return path


def cache_folder() -> Path:
    """Where firmware is built: TOSA_DEPLOY_CACHE, or else the user's cache folder."""
    chosen = os.environ.get("TOSA_DEPLOY_CACHE")
    user_cache = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache") / "tosa-deploy"
    folder = Path(os.path.expanduser(chosen or user_cache)).absolute() / "firmware"  # noqa: PTH111 - never raises
    with suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
    if not os.access(folder, os.W_OK):
        raise DeviceError(f"cannot build firmware in {folder}; set TOSA_DEPLOY_CACHE to a writable folder")
    return folder
