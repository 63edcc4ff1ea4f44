"""Reads the fields of `Target` from a target file, or from a package's manifest."""

from typing import Any

from tosa_deploy.files import PathLike
from tosa_deploy.records import Record, read_toml

FORMAT = 1
LARGEST_FILE = 1 << 16

_KINDS: dict[str, type] = {
    **dict.fromkeys(("name", "level", "core", "npu", "memory_mode", "spec"), str),
    **dict.fromkeys(("profiles", "extensions", "dropped_operators"), list),
    **dict.fromkeys(
        ("strict", "validate_function_signature", "allow_invalid_op_datatype_combinations", "cpu_fallback"),
        bool,
    ),
    **dict.fromkeys(("arena_bytes", "program_bytes"), int),
    "limits": dict,
}


def read_target_file(path: PathLike) -> Record:
    record = read_toml(path, LARGEST_FILE)
    if not record.content:
        record.fail("the file sets nothing")
    record.check_version("format", FORMAT)
    record.allow(["format", "base", *_KINDS])
    return record


def target_fields(record: Record) -> dict[str, Any]:
    """Those that the record sets, each of the right type. Their values are for `Target` to judge."""
    fields: dict[str, Any] = {}
    for key, kind in _KINDS.items():
        if (value := record.content.get(key)) is None:
            continue
        if key == "spec" and isinstance(value, float):  # written without its quotes
            fields[key] = str(value)
        else:
            fields[key] = record.strings(key) if kind is list else record.get(key, kind)
    return fields
