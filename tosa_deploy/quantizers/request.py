"""What a quantizer is given."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from tosa_deploy.spec.elements import Array


@dataclass(frozen=True)
class Request:
    """Inputs and outputs are known by their places in the source model, once the fixed inputs are gone."""

    content: bytes
    calibration: Sequence[Sequence[Array]]
    """For each invocation, a value for each input."""
    fixed: Mapping[str, Array]
    """The inputs that become constants, by name or as TosaInput_N."""
    state_pairs: Sequence[tuple[int, int]]
    """An input and an output that must have the same scale."""
    bits: int
    """Of the activations. Weights have 8."""
    float_io: bool
    keep_float: Sequence[str]
    """Operators' types, and the names of layers."""


def matches_name(name: str, given: str) -> bool:
    """Reports shorten a long name to `...END`, so the user may give it that way."""
    return name == given or (given.startswith("...") and given != "..." and name.endswith(given[3:]))


class Refusal(Exception):
    """The request cannot be met, for a reason that the user can mend."""
