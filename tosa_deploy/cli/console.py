"""The standard streams. Notes, errors and progress go to stderr."""

import io
import logging
import os
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from typing import Any, TextIO

from tosa_deploy.errors import UsageError
from tosa_deploy.files import printable

_PREFIXES = {logging.INFO: "note: ", logging.WARNING: "warning: ", logging.ERROR: "error: "}


class _Formatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return _PREFIXES.get(record.levelno, "") + printable(record.getMessage())


@contextmanager
def logging_to_stderr() -> Iterator[None]:
    logger, handler = logging.getLogger("tosa_deploy"), logging.StreamHandler()
    handler.setFormatter(_Formatter())
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(logging.NOTSET)


def set_verbosity(verbosity: int) -> None:
    level = logging.DEBUG if verbosity > 0 else logging.WARNING if verbosity else logging.INFO
    logging.getLogger("tosa_deploy").setLevel(level)


class _GuardedStream:
    """Escapes what the stream's encoding lacks, and writes at once, so that a failure is seen in time."""

    def __init__(self, stream: TextIO | None, is_essential: bool) -> None:
        self._stream = stream or io.StringIO()  # None if it was closed before the process started
        self._is_essential = is_essential

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def write(self, text: str) -> int:
        encoding = self._stream.encoding or "utf-8"
        try:
            self._stream.write(text.encode(encoding, "backslashreplace").decode(encoding))
            self._stream.flush()
        except OSError as error:
            # Python flushes once more at exit, and would complain.
            os.dup2(os.open(os.devnull, os.O_WRONLY), self._stream.fileno())
            if self._is_essential and isinstance(error, BrokenPipeError):
                raise
            if self._is_essential:
                raise UsageError(f"cannot write to stdout: {error.strerror}") from error
        return len(text)


@contextmanager
def guarded_streams() -> Iterator[None]:
    """A result that cannot be written is an error. A note that cannot be written changes nothing."""
    results, notes = _GuardedStream(sys.stdout, is_essential=True), _GuardedStream(sys.stderr, False)
    with redirect_stdout(results), redirect_stderr(notes):
        yield


def wants_color(stream: TextIO) -> bool:
    return stream.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"


class Progress(threading.local):
    """Shows how far a job has come, after its first second: in place on a terminal, else line by line.

    Each thread, and so each of a suite's devices, keeps its own time.
    """

    _QUIET_SECONDS = 1.0

    def __init__(self) -> None:
        self._due: dict[str, float] = {}
        """By label, since each of a job's samples may have an upload of its own."""
        self._shown: set[str] = set()

    def __call__(self, label: str, done: int, total: int) -> None:
        now, live, finished = time.monotonic(), sys.stderr.isatty(), done >= total
        due = self._due.setdefault(label, now + self._QUIET_SECONDS)
        is_wanted = logging.getLogger(__name__).isEnabledFor(logging.INFO)
        if is_wanted and (label in self._shown if finished else now >= due):
            line = f"{printable(label)}: {done:,} of {total:,} ({done / max(total, 1):.0%})"
            sys.stderr.write((f"\r{line}" if live else line) + ("\n" if finished or not live else ""))
            self._due[label] = now + (0.1 if live else 5)
            self._shown.add(label)
        if finished:
            del self._due[label]
            self._shown.discard(label)
