"""The escapes of an MLIR string, which .tosa files also hold in their operators' locations."""

import re

_ESCAPE = re.compile(rb"\\([0-9A-Fa-f]{2}|.)", re.DOTALL)
_NAMED = {b"n": b"\n", b"t": b"\t", b'"': b'"', b"\\": b"\\"}


def unescape(text: str) -> bytes:
    """The bytes of the text between a string's quotes. Raises ValueError for an unknown escape."""
    return _ESCAPE.sub(_escaped_byte, text.encode(errors="replace"))


def _escaped_byte(escape: re.Match[bytes]) -> bytes:
    code = escape[1]
    if len(code) == 2:
        return bytes([int(code, 16)])
    if code not in _NAMED:
        raise ValueError("the string has an unknown escape")
    return _NAMED[code]
