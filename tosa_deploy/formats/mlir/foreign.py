"""Passes over an operation of another dialect. Its grammar is unknown, so its layout says where it ends."""

import re

from tosa_deploy.formats.mlir.scanner import LOOSE_STRING, NAME, USE, Scanner

_RESULTS = rf"(?:%{NAME}(?::\d++)?,?\s*+){{1,16}}+=\s*+"
_NEXT_STATEMENT = rf'{_RESULTS}(?:"|\w++\.\w)|"?(?:tosa|func)\.\w|return\b|loc\(|\{{-#|[}})\]]|\Z'
_STARTS_CONTINUATION = r"[:,{(\[=]|->|(?:ins|outs|to|into|else|do)\b"
_ASKS_CONTINUATION = (",", ":", "->", "=")
_TOKEN = rf"{USE}|{LOOSE_STRING}|->|[\w$.@#!^]++|."


def skip_foreign_operation(scanner: Scanner) -> list[str]:
    """From after the operation's name. Gives the values that its text mentions."""
    start = scanner.token_end
    while not scanner.peek(_NEXT_STATEMENT) and not _at_new_line(scanner):
        if scanner.sees(("(", "[", "{", "<")):
            scanner.skip_brackets()
        else:
            scanner.require(_TOKEN, "the rest of the operator")
    return re.findall(USE, scanner.text[start : scanner.token_end])


def _at_new_line(scanner: Scanner) -> bool:
    """Whether a line starts here that does not continue the one before."""
    return (
        scanner.text.find("\n", scanner.token_end, scanner.position) >= 0
        and not scanner.text.endswith(_ASKS_CONTINUATION, 0, scanner.token_end)
        and not scanner.peek(_STARTS_CONTINUATION)
    )
