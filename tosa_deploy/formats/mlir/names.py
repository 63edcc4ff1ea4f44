"""How names, uids and scales travel in MLIR text. The reader and the writer agree through this."""

import re

TENSOR_NAME = "tosa.tensor_name"
"""On a function's argument or result; on an operator, a name or a list with one for each result."""
QUANTIZATION = "tosa.quantization"
"""In the same places: `[scale, zero point]`, or a list of such, empty for a result that has none."""
ARGUMENT_NAMES = "tosa.argument_names"
ARGUMENT_QUANTIZATION = "tosa.argument_quantization"
"""The same two for the arguments of an operator's regions, all in one list."""
REGION_NAMES = "tosa.region_names"
UID = "tosa.uid"
TARGET_ENV = "tosa.target_env"

_UNNAMED = re.compile(r"%(?:arg)?\d+(?:#\d+)?")


def is_unnamed(value: str) -> bool:
    """Whether a printer made up this name of a value, rather than a person."""
    return _UNNAMED.fullmatch(value) is not None


def tensor_name(value: str) -> str:
    """`%sum` is `sum`, `%3` is `t3`, and `%3#1` is `t3_1`."""
    return ("t" if value[1].isdigit() else "") + value[1:].replace("#", "_")


class UniqueNames:
    def __init__(self) -> None:
        self._suffixes: dict[str, int] = {}

    def __contains__(self, name: str) -> bool:
        return name in self._suffixes

    def claim(self, name: str) -> str:
        """`name` or, if that is taken, `name_1`, `name_2` and so on."""
        unique = name
        while unique in self._suffixes:
            self._suffixes[name] += 1
            unique = f"{name}_{self._suffixes[name]}"
        self._suffixes[unique] = 0
        return unique
