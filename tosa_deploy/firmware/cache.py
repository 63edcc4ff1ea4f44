"""Build products, stored under a hash of all that goes into them. Safe to share between processes."""

import hashlib
import os
import re
import shutil
import stat
import tempfile
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from filelock import FileLock

from tosa_deploy.errors import DeviceError

_HOUR = 3600
MAX_UNUSED_SECONDS = 30 * 24 * _HOUR
MAX_BYTES = 1 << 30

_PRODUCT = re.compile(r".*-[0-9a-f]{24}\.(?:c|o|so|elf|exe)(?=\.|$)")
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


def is_cached(path: Path) -> bool:
    """Whether the file is there, just as it was made. If so, it counts as used now."""
    try:
        if _sibling(path, "seal").read_bytes() != _seal(path):
            return False
    except OSError:
        return False
    with suppress(OSError):  # a cache that is read-only still serves what it has
        os.utime(_sibling(path, "seal"))
    return True


def produce(path: Path, make: Callable[[Path], object]) -> Path:
    """Has `make` write the file, unless it is cached or another process is making it."""
    if is_cached(path):
        return path
    try:
        with FileLock(_sibling(path, "lock")):
            if not is_cached(path):
                with tempfile.TemporaryDirectory(prefix=f"{path.name}.", dir=path.parent) as scratch:
                    made = Path(scratch) / path.name
                    make(made)
                    _sibling(made, "seal").write_bytes(_seal(made))
                    made.replace(path)
                    _sibling(made, "seal").replace(_sibling(path, "seal"))
    except OSError as error:
        if error.filename and path.parent not in Path(error.filename).parents:
            raise
        raise _unusable(path.parent, error) from error
    return path


def cache_folder() -> Path:
    """Where firmware is built: TOSA_DEPLOY_CACHE, or else the user's cache folder."""
    chosen = os.environ.get("TOSA_DEPLOY_CACHE")
    user_cache = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache") / "tosa-deploy"
    folder = Path(os.path.expanduser(chosen or user_cache)).absolute() / "firmware"  # noqa: PTH111 - never raises
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise _unusable(folder, error) from error
    with suppress(OSError):
        stamp = folder / "last-pruned"
        if not stamp.exists() or abs(time.time() - stamp.stat().st_mtime) > _HOUR:
            stamp.touch()
            _prune(folder)
    return folder


def _prune(folder: Path) -> None:
    """What was used in the last hour stays, since another process may be about to link or boot it."""
    files: dict[str, list[Path]] = defaultdict(list)
    used: dict[str, float] = defaultdict(float)
    sizes: Counter[str] = Counter()
    for path in folder.iterdir():
        if product := _PRODUCT.match(path.name):
            with suppress(FileNotFoundError):
                status = path.lstat()
                files[product[0]].append(path)
                used[product[0]] = max(used[product[0]], status.st_mtime)
                sizes[product[0]] += status.st_size
    total = sizes.total()
    for name in sorted(files, key=used.__getitem__):
        if time.time() - used[name] <= (_HOUR if total > MAX_BYTES else MAX_UNUSED_SECONDS):
            break
        total -= sizes[name]
        for path in files[name]:
            if path.is_dir():  # left by a process that was killed
                shutil.rmtree(path, ignore_errors=True)
            else:
                path.unlink(missing_ok=True)


def _sibling(path: Path, suffix: str) -> Path:
    return path.with_name(f"{path.name}.{suffix}")


def _seal(path: Path) -> bytes:
    """A cache restored from an archive may have lost its images' permission to run."""
    return digest(path.read_bytes(), str(path.stat().st_mode & stat.S_IXUSR)).encode()


def _unusable(folder: Path, error: OSError) -> DeviceError:
    return DeviceError(
        f"cannot build firmware in {folder}: {error.strerror}; set TOSA_DEPLOY_CACHE to a writable folder"
    )
