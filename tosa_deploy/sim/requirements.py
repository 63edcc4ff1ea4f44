"""The specification's REQUIRE and ERROR_IF, for values that only a run can show."""

import numpy as np

from tosa_deploy.errors import RunError, UnpredictableError
from tosa_deploy.graph import Operator
from tosa_deploy.spec.elements import Array


class Fault(Exception):
    """A kernel gave no result. The plan knows the operator, and turns this into the error for the user."""

    def at(self, operator: Operator) -> RunError:
        return RunError(f"{describe(operator)}: {self}")


class Unpredictable(Fault):
    """A REQUIRE failed."""

    def at(self, operator: Operator) -> RunError:
        return UnpredictableError(f"{describe(operator)} is unpredictable: {self}")


def describe(operator: Operator) -> str:
    result = f" '{operator.outputs[0].name}'" if operator.outputs else ""
    return ": ".join(filter(None, (str(operator.location), operator.name + result)))


def require(holds: Array, failure: str, *values: Array) -> None:
    """REQUIRE of each element of each sample. The first offender's `values` fill the braces in `failure`."""
    if np.count_nonzero(holds) != holds.size:
        index = _first_false(holds)
        offenders = (np.broadcast_to(value, holds.shape)[index] for value in values)
        raise Unpredictable(f"at element {list(index[1:])}, {failure.format(*offenders)}")


def require_within(name: str, parameter: Array, low: int, high: int) -> None:
    holds = (parameter >= low) & (parameter <= high)
    if not holds.all():
        index = _first_false(holds)
        raise Unpredictable(f"at element {list(index)}, {name} {parameter[index]} is outside {low}..{high}")


def error_if(broken: bool, failure: str) -> None:
    """ERROR_IF of an operand that is not constant, so that the checker could not judge it."""
    if broken:
        raise Fault(failure)


def _first_false(holds: Array) -> tuple[int, ...]:
    return tuple(int(i) for i in np.unravel_index(np.argmin(holds), holds.shape))
