"""Shares boards among processes: one lock for each, and a dead one is passed over."""

import logging
import os
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from filelock import BaseFileLock, FileLock, Timeout

from tosa_deploy.device.base import Device
from tosa_deploy.device.registry import canonical_name, is_built_in
from tosa_deploy.errors import DeviceError, UsageError
from tosa_deploy.files import write_file
from tosa_deploy.firmware.cache import cache_folder, digest

log = logging.getLogger(__name__)

Opener = Callable[[str], Device]

_POLL_SECONDS = 0.05
_LONGEST_WAIT_SECONDS = 3600


@dataclass(frozen=True)
class _Held:
    device: Device
    lock: BaseFileLock | None
    """None for a built-in device, which is this process's alone."""


class BoardPool:
    """For one thread. Pools that are given the same `shared_folder` learn of dead boards from each other.

    A real board is closed and unlocked after each lease, so that others get their turn, unless `keep_open`.
    """

    def __init__(
        self,
        opener: Opener,
        shared_folder: Path | None = None,
        first_choice: int = 0,
        keep_open: bool = False,
    ) -> None:
        self._opener = opener
        self._shared_folder = shared_folder
        self._turn = first_choice
        self._keep_open = keep_open
        self._failures: dict[str, str] = {}
        self._held: dict[str, _Held] = {}

    @contextmanager
    def lease(self, names: Sequence[str]) -> Iterator[Device]:
        """Whichever of these devices is alive and comes free first. Raises DeviceError if all are dead."""
        name = self._acquire(list(map(canonical_name, names)))
        keep = self._keep_open or self._held[name].lock is None
        try:
            yield self._held[name].device
        except DeviceError:
            keep = False
            raise
        finally:
            if not keep:
                self._release(name)

    def close(self) -> None:
        for name in list(self._held):
            self._release(name)

    def _release(self, name: str) -> None:
        held = self._held.pop(name)
        held.device.close()
        if held.lock:
            held.lock.release()

    def _acquire(self, names: Sequence[str]) -> str:
        deadline = time.monotonic() + _LONGEST_WAIT_SECONDS
        start = self._turn % len(names)
        self._turn += 1
        while alive := [name for name in (*names[start:], *names[:start]) if not self._failure_of(name)]:
            for name in alive:
                if name in self._held or self._try_to_hold(name):
                    return name
            if time.monotonic() > deadline:
                raise DeviceError(f"other runs have held {', '.join(alive)} for {_LONGEST_WAIT_SECONDS} s")
            time.sleep(_POLL_SECONDS)
        raise DeviceError("\n".join(str(self._failure_of(name)) for name in names))

    def _try_to_hold(self, name: str) -> bool:
        lock = None if is_built_in(name) else FileLock(cache_folder() / f"board-{_identity(name)}.lock")
        try:
            if lock:
                lock.acquire(blocking=False)
            # Whoever held the lock may just have found it dead.
            if not self._failure_of(name):
                self._held[name] = _Held(self._opener(name), lock)
        except Timeout:
            return False
        except OSError as error:
            raise UsageError(
                f"cannot lock {name} in {cache_folder()}: {error.strerror};"
                " set TOSA_DEPLOY_CACHE to a writable folder"
            ) from error
        except DeviceError as error:
            self._leave_out(name, str(error))
        finally:
            if lock and name not in self._held:
                lock.release()
        return name in self._held

    def _leave_out(self, name: str, cause: str) -> None:
        log.warning("%s does not answer, so it is left out from here on", name)
        self._failures[name] = cause
        if self._shared_folder:
            write_file(self._shared_folder / _identity(name), cause)

    def _failure_of(self, name: str) -> str | None:
        if self._shared_folder and (notice := self._shared_folder / _identity(name)).exists():
            return notice.read_text(encoding="utf-8")
        return self._failures.get(name)


def _identity(name: str) -> str:
    """The same for a port and its links in /dev/serial, and for a URL with any options."""
    return digest(
        name.partition("?")[0].lower() if "://" in name else os.path.realpath(name) if "/" in name else name
    )
