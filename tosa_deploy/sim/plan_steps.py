"""What a plan is made of."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from tosa_deploy.graph import Operator, Tensor


class PlanStep(NamedTuple):
    operator: Operator
    function: Callable[..., Any]
    operands: Sequence[Tensor]
    result: Tensor | None
    """Set where the function gives one array, and not a sequence of them."""
    is_control: bool = False
    """The function takes a list of operands, and the invocation."""
    is_prepared: bool = False
    """The function holds the operator's parameters, and takes only its data."""
    cannot_fail: bool = False
    """So that it may be dropped if nothing needs its result."""


def needed_steps(steps: Sequence[PlanStep], outputs: Sequence[Tensor]) -> list[tuple[PlanStep, set[Tensor]]]:
    """Each with the tensors that nothing needs after it."""
    live, kept = set(outputs), []
    for step in reversed(steps):
        if step.result in live or not step.cannot_fail:
            kept.append((step, {*step.operands, *step.operator.outputs} - live))
            live.update(step.operands)
    return kept[::-1]
