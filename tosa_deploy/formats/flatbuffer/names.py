"""What a .tosa file carries in names and free text, since its schema has no field for it."""

import json
import re
from contextlib import suppress

from tosa_deploy.formats.escapes import unescape

_UID_SUFFIX = re.compile(r"\.uid(-?[0-9]{1,10})\Z")
_ARM_VARIABLE = re.compile(r"Variable_([0-9]{1,9})")
_ANCHOR_SUFFIX = ".anchor"
_QUOTED = re.compile(r'"((?:[^"\\]|\\.)*)"(:[0-9]+:[0-9]+)?', re.DOTALL)
_NEEDS_ESCAPE = re.compile(r'["\\\x00-\x1f]')


def variable_tensor_name(name: str, uid: int) -> str:
    return f"{name}.uid{uid}"


def split_uid(tensor_name: str) -> tuple[str, int | None]:
    match = _UID_SUFFIX.search(tensor_name)
    return (tensor_name[: match.start()], int(match[1])) if match else (tensor_name, None)


def arm_declaration_index(tensor_name: str) -> int | None:
    """Arm's serializer calls the Nth variable that a module declares `Variable_N`."""
    match = _ARM_VARIABLE.fullmatch(tensor_name)
    return int(match[1]) if match else None


def anchor_name(variable_tensor: str) -> str:
    """The result of a read that is there only for Arm's reference model, and is no part of the graph.

    That model writes no output unless the main block reads or writes every variable.
    """
    return variable_tensor + _ANCHOR_SUFFIX


def location_text(origin: str) -> str:
    """An MLIR name location, which Arm's deserializer parses."""
    return 'loc("' + _NEEDS_ESCAPE.sub(lambda match: f"\\{ord(match[0]):02X}", origin) + '")'


def location_origin(text: str) -> str | None:
    """The layer's name in an operator's location; failing that, its place in the source file."""
    if text.startswith("{"):
        return _executorch_origin(text)
    if not text.startswith("loc("):
        return text or None
    quoted = _QUOTED.findall(text) if text.count('"') < 1000 else []
    for name, position in sorted(quoted, key=lambda match: bool(match[1])):
        with suppress(ValueError):  # Any tool may have written it, so an odd escape stays as it is.
            name = unescape(name).decode(errors="replace")
        return f"{name}{position}" or None
    return None


def _executorch_origin(text: str) -> str | None:
    """ExecuTorch's debug mode stores a JSON record of the node."""
    try:
        name = json.loads(text)["aten_info"]["node_name"]
    except (ValueError, KeyError, TypeError, RecursionError):
        return None
    return name if isinstance(name, str) and name.isprintable() else None
