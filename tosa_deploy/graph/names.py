"""Names for tensors that have none, or whose own is taken."""

from typing import Literal

Role = Literal["input", "output", "variable"]

_PREFIXES: dict[Role, str] = {"input": "TosaInput_", "output": "TosaOutput_", "variable": "Variable_"}


def positional_name(role: Role, position: int) -> str:
    """As Arm's serializer names it. Users may call any input or output so."""
    return f"{_PREFIXES[role]}{position}"


class DistinctNames:
    """Hands out each name once; after that it gets a number."""

    def __init__(self) -> None:
        self._repeats: dict[str, int] = {}

    def take(self, wanted: str) -> str:
        name = wanted
        while name in self._repeats:
            self._repeats[wanted] += 1
            name = f"{wanted}_{self._repeats[wanted]}"
        self._repeats[name] = 0
        return name
