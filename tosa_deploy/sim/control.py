"""Operators that run blocks, touch variables or leave the simulator. These take one sample at a time."""

import os
import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from tosa_deploy.errors import UsageError
from tosa_deploy.graph import Block, Operator
from tosa_deploy.sim.custom import run_custom
from tosa_deploy.sim.requirements import Fault, Unpredictable
from tosa_deploy.spec.elements import Array

CAP_VARIABLE = "TOSA_DEPLOY_MAX_ITERATIONS"
_DEFAULT_CAP = 100_000


def iteration_cap() -> int:
    """For all the loops of one invocation together."""
    text = os.environ.get(CAP_VARIABLE, "").strip()
    if text and not re.fullmatch("[0-9]{1,18}", text):
        raise UsageError(f"{CAP_VARIABLE} must be a whole number, not {text!r}")
    return int(text) if text else _DEFAULT_CAP


@dataclass
class Invocation:
    variables: dict[str, Array]
    """Those that have a value, by name."""
    max_iterations: int
    iterations: int = 0
    block_runs: Counter[Block] = field(default_factory=Counter)


Values = Sequence[Array]
RunBlock = Callable[[Values, Invocation], Values]


def _cond_if(_: Operator, blocks: Sequence[RunBlock], operands: Values, invocation: Invocation) -> Values:
    return blocks[0 if operands[0].item() else 1](operands[1:], invocation)


def _while_loop(_: Operator, blocks: Sequence[RunBlock], values: Values, invocation: Invocation) -> Values:
    condition, body = blocks
    while condition(values, invocation)[0].item():
        # All loops share one count: with a cap for each, nested ones could still run for days.
        invocation.iterations += 1
        if invocation.iterations > invocation.max_iterations:
            raise Fault(
                f"the loops of one invocation passed the cap of {invocation.max_iterations:,} iterations; "
                f"if they do end, set {CAP_VARIABLE} higher"
            )
        values = body(values, invocation)
    return values


def _read(operator: Operator, _: Sequence[RunBlock], __: Values, invocation: Invocation) -> Values:
    name = operator.attrs["name"]
    if name not in invocation.variables:
        raise Unpredictable(f"variable '{name}' has no initial value, and nothing has written it")
    return [invocation.variables[name][None]]


def _write(operator: Operator, _: Sequence[RunBlock], operands: Values, invocation: Invocation) -> Values:
    invocation.variables[operator.attrs["name"]] = operands[0][0, ...].copy()  # It may be the caller's input.
    return []


def _custom(operator: Operator, _: Sequence[RunBlock], operands: Values, __: Invocation) -> Values:
    return run_custom(operator, operands)


CONTROL: dict[str, Callable[[Operator, Sequence[RunBlock], Values, Invocation], Values]] = {
    "COND_IF": _cond_if,
    "WHILE_LOOP": _while_loop,
    "VARIABLE_READ": _read,
    "VARIABLE_WRITE": _write,
    "CUSTOM": _custom,
}
