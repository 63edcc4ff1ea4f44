"""Frames on the wire, and the text that a device prints between them."""

import re
import zlib
from collections.abc import Callable

DELIMITER = 0xC1
"""Never part of UTF-8 text, and rarer than zero in tensors, which keeps the loops below short."""

_DELIMITER = bytes([DELIMITER])
_CODES = [bytes([(run + 1) ^ DELIMITER]) for run in range(255)]
_LONGEST_RUN = 254
_LONGEST_SEGMENT = 1 << 20
_LONGEST_LINE = 4096
_COLOUR = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")
_NOT_TEXT = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\ufffd]")


def framed_bytes(size: int) -> int:
    """The most that a body of this size takes on the line, with its CRC, code bytes and delimiters."""
    return size + 7 + (size + 4) // _LONGEST_RUN


def encode_frame(body: bytes) -> bytes:
    parts = [_DELIMITER]
    for piece in (body + zlib.crc32(body).to_bytes(4, "little")).split(_DELIMITER):
        for start in range(0, len(piece) + 1, _LONGEST_RUN):
            run = piece[start : start + _LONGEST_RUN]
            parts += (_CODES[len(run)], run)
    parts.append(_DELIMITER)
    return b"".join(parts)


def decode_frame(segment: bytes) -> bytes | None:
    """The body, if the bytes between two delimiters are an intact frame."""
    parts = []
    position = 0
    while position < len(segment):
        code = segment[position] ^ DELIMITER
        parts.append(segment[position + 1 : position + code])
        position += code
        if code <= _LONGEST_RUN and position < len(segment):
            parts.append(_DELIMITER)
    data = b"".join(parts)
    body, crc = data[:-4], int.from_bytes(data[-4:], "little")
    return body if body and position == len(segment) and zlib.crc32(body) == crc else None


class FrameReader:
    """Sorts received bytes into frames, lines of text and noise."""

    def __init__(self, on_line: Callable[[str], None]) -> None:
        self._on_line = on_line
        self._segment = b""
        self._line = ""

    def feed(self, data: bytes) -> list[bytes]:
        """The bodies of the frames that `data` completes."""
        *segments, self._segment = (self._segment + data).split(_DELIMITER)
        bodies = []
        for segment in filter(None, segments):
            if (body := decode_frame(segment)) is not None:
                bodies.append(body)
            else:
                self._take_text(segment)
        if len(self._segment) > _LONGEST_SEGMENT:
            self.flush()
        return bodies

    def flush(self) -> None:
        """Stop waiting for the rest of a frame or line."""
        self._take_text(self._segment)
        self._emit([self._line])
        self._segment, self._line = b"", ""

    def _take_text(self, segment: bytes) -> None:
        text, glitches = _NOT_TEXT.subn("", _COLOUR.sub("", segment.decode(errors="replace")))
        # A reset puts a few stray bytes before a banner. A damaged reply may carry text too.
        starts_like_reply = len(segment) > 1 and 0x80 < segment[1] < 0x90
        if glitches and (starts_like_reply or glitches * 4 > len(text) or "\n" not in text):
            return
        *lines, self._line = re.split(r"[\r\n]", self._line + text)
        if len(self._line) > _LONGEST_LINE:
            lines, self._line = [*lines, self._line], ""
        self._emit(lines)

    def _emit(self, lines: list[str]) -> None:
        for line in filter(str.strip, lines):
            self._on_line(line[:_LONGEST_LINE])
