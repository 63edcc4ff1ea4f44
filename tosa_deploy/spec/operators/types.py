"""Type rows: the element types that an operator takes together, and what each combination needs.

A table's first line names its columns: operand types, or attributes such as `acc_type`. Each further line is
`tags: cell cell ...`. The tags are a profile (`int`, `fp` or `any`), extensions, a version and `lenient`.
A cell lists choices with `|`; `=` repeats the row's first cell, and `-` stands for an absent operand.
A type that comes with an extension, such as bf16, brings that need along without a tag.
"""

from collections.abc import Iterable, Sequence
from itertools import product

from tosa_deploy.spec.elements import Element
from tosa_deploy.spec.features import EXTENSIONS, VERSIONS, Need

ABSENT = "-"
SCALED_PREFIX = "scaled_"

_MX_VALUES = {
    "fp4e2m1": "mx-fp4e2m1",
    "fp6e2m3": "mx-fp6e2m3",
    "fp6e3m2": "mx-fp6e3m2",
    "fp8e4m3": "mx-fp8e4m3",
    "fp8e5m2": "mx-fp8e5m2",
    "mxint8": "mx-int8",
}
_TYPE_EXTENSIONS = {
    **{name: (extension,) for name, extension in _MX_VALUES.items()},
    **{SCALED_PREFIX + name: ("mx-common", extension) for name, extension in _MX_VALUES.items()},
    **{name: (name,) for name in ("int4", "int64", "bf16", "fp8e4m3", "fp8e5m2")},
    "int48": ("int16",),
    "fp8ue8m0": ("mx-common",),
}
GROUPS = {
    "INT": ("int8", "int16", "int32"),
    "FLOAT": ("fp32", "fp16", "bf16"),
    "FP8": ("fp8e4m3", "fp8e5m2"),
    "SCALED": tuple(SCALED_PREFIX + name for name in _MX_VALUES),
    # The values of a block-scaled tensor whose scales are a separate operand: they need what SCALED does.
    "MX": tuple(_MX_VALUES),
    "MXFP": tuple(name for name in _MX_VALUES if name != "mxint8"),
}
PROFILE_TAGS = {"int": "pro-int", "fp": "pro-fp", "any": None}

TYPE_NAMES = frozenset(str(element) for element in Element).union(GROUPS["SCALED"])


def type_extensions(name: str) -> frozenset[str]:
    """The extensions that bring a type into TOSA."""
    return frozenset(_TYPE_EXTENSIONS.get(name, ()))


def parse_need(tags: str, since: str = VERSIONS[0]) -> Need:
    profile, *words = tags.split()
    if unknown := set(words).difference(EXTENSIONS, VERSIONS, ["lenient"]):
        raise ValueError(f"unknown tags: {unknown}")
    version = next((word for word in words if word in VERSIONS), since)
    return Need(PROFILE_TAGS[profile], frozenset(words).intersection(EXTENSIONS), "lenient" in words, version)


class TypeTable:
    def __init__(self, lines: Sequence[str], since: str) -> None:
        self.columns = tuple(lines[0].split())
        self.rows: dict[tuple[str, ...], tuple[Need, ...]] = {}
        """Each legal combination, in the order written. Any one of its needs will do."""
        for line in lines[1:]:
            tags, cells = line.split(":")
            self._add(parse_need(tags, since), cells.split())
        shared = frozenset.intersection(*(need.extensions for needs in self.rows.values() for need in needs))
        self.least = Need(None, shared, since=since)
        """What the operator needs whatever its types."""

    def _add(self, need: Need, cells: list[str]) -> None:
        for chosen in product(*map(_choices, cells)):
            row = tuple(chosen[0] if name == "=" else name for name in chosen)
            brought = (
                type_extensions(SCALED_PREFIX + name if cell in ("MX", "MXFP") else name)
                for name, cell in zip(chosen, cells, strict=True)
            )
            complete = Need(need.profile, need.extensions.union(*brought), need.lenient, need.since)
            self.rows[row] = (*self.rows.get(row, ()), complete)


def _choices(cell: str) -> Iterable[str]:
    return [name for choice in cell.split("|") for name in GROUPS.get(choice, (choice,))]
