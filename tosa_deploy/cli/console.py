"""Notes, errors and progress, which go to stderr."""

import logging
import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TextIO

from tosa_deploy.files import printable

_PREFIXES = {logging.INFO: "note: ", logging.WARNING: "warning: ", logging.ERROR: "error: "}


class _Formatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return _PREFIXES.get(record.levelno, "") + printable(record.getMessage())


@contextmanager
def logging_to_stderr(verbosity: int) -> Iterator[None]:
    logger, handler = logging.getLogger("tosa_deploy"), logging.StreamHandler()
    handler.setFormatter(_Formatter())
    logger.setLevel(logging.DEBUG if verbosity > 0 else logging.WARNING if verbosity else logging.INFO)
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(logging.NOTSET)


def wants_color(stream: TextIO) -> bool:
    return stream.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"


class Progress:
    """Shows how far a job has come, after its first second: in place on a terminal, else line by line."""

    _QUIET_SECONDS = 1.0

    def __init__(self) -> None:
        self._due: float | None = None
        self._shown = False

    def __call__(self, label: str, done: int, total: int) -> None:
        now, live, finished = time.monotonic(), sys.stderr.isatty(), done >= total
        self._due = self._due or now + self._QUIET_SECONDS
        if (self._shown if finished else now >= self._due) and logging.getLogger(__name__).isEnabledFor(
            logging.INFO
        ):
            line = f"{printable(label)}: {done:,} of {total:,} ({done / max(total, 1):.0%})"
            sys.stderr.write((f"\r{line}" if live else line) + ("\n" if finished or not live else ""))
            self._due, self._shown = now + (0.1 if live else 5), True
        if finished:
            self._due, self._shown = None, False
