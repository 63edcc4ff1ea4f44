"""What the firmware can hold, and how the compiler says that something is beyond it."""

from tosa_deploy.findings import Finding, Location
from tosa_deploy.spec.elements import Element

MAX_BYTES = 2**31 - 1
"""Of a program, and of its arena."""

INTEGERS = frozenset({Element.BOOL, Element.INT4, Element.INT8, Element.INT16, Element.INT32})
FLOATS = frozenset({Element.FP32, Element.FP16, Element.BF16, Element.FP8E4M3, Element.FP8E5M2})
STORED = INTEGERS | FLOATS | {Element.INT48}


class UnsupportedError(Exception):
    """The firmware cannot run an operator. The message says what of it is to blame."""


def unsupported(subject: str, what: str, location: Location) -> Finding:
    message = f"{subject}: the firmware does not support {what}"
    return Finding("firmware-unsupported", "target", message, location, fix="run it on the device 'sim'")


def too_large(subject: str, size: int, location: Location) -> Finding:
    message = f"{subject} takes {size:,} bytes, and the firmware addresses at most {MAX_BYTES:,}"
    return Finding("firmware-size", "target", message, location, size, MAX_BYTES)
