"""Reads a target file: TOML whose keys are the fields of `Target`."""

from typing import Any

from tosa_deploy.errors import ReadError
from tosa_deploy.files import PathLike, read_toml

FORMAT = 1
LARGEST_FILE = 1 << 16

_TEXT = ((str,), "a string")
_NAMES = ((list, str), "a list of strings")
_SWITCH = ((bool,), "true or false")
_INTEGER = ((int,), "a whole number")
_KEYS: dict[str, tuple[tuple[type, ...], str]] = {
    "format": _INTEGER,
    **dict.fromkeys(("name", "base", "level", "core", "npu"), _TEXT),
    "spec": ((str, float), "a string"),
    **dict.fromkeys(("profiles", "extensions", "dropped_operators"), _NAMES),
    **dict.fromkeys(
        ("strict", "validate_function_signature", "allow_invalid_op_datatype_combinations"), _SWITCH
    ),
    **dict.fromkeys(("arena_bytes", "program_bytes"), _INTEGER),
    "limits": ((dict,), "a table"),
}


def read_target_file(path: PathLike) -> dict[str, Any]:
    """The file's keys, each of the right type. Their values are for `Target` to judge."""
    table = read_toml(path, LARGEST_FILE)
    if not table:
        raise ReadError(f"{path}: the file sets nothing")
    if isinstance(version := table.get("format"), int) and version != FORMAT:
        raise ReadError(f"{path}: the file has format {version}, but this tosa-deploy reads format {FORMAT}")
    for key, value in table.items():
        if key not in _KEYS:
            raise ReadError(f"{path}: unknown key '{key}'; choose from {', '.join(_KEYS)}")
        accepted, description = _KEYS[key]
        if type(value) not in accepted:
            raise ReadError(f"{path}: {key} must be {description}")
        if _KEYS[key] is _NAMES and isinstance(value, str):
            table[key] = [value]
    return {key: value for key, value in table.items() if key != "format"}
