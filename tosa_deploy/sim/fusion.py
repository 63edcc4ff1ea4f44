"""Lets steps read past those before them, which then need not run unless something else needs them."""

from collections.abc import Iterator, Sequence

from tosa_deploy.graph import Tensor
from tosa_deploy.sim.kernels.accumulation import BiasedSums
from tosa_deploy.sim.kernels.moves import unchanged
from tosa_deploy.sim.kernels.rescale import Rescale
from tosa_deploy.sim.plan_steps import PlanStep


def fuse(steps: Sequence[PlanStep]) -> Iterator[PlanStep]:
    """Joins a RESCALE to its convolution, and skips reshapes ahead of a step that takes any shape."""
    reshaped: dict[Tensor, Tensor] = {}
    convolutions: dict[Tensor, tuple[BiasedSums, Sequence[Tensor]]] = {}
    for step in steps:
        function, result = step.function, step.result
        if not step.is_prepared or result is None:
            yield step
            continue
        operand = step.operands[0]
        origin = reshaped.get(operand, operand)
        if function is unchanged:
            reshaped[result] = origin
            yield step._replace(cannot_fail=True)
        elif step.operator.name == "RESHAPE":
            reshaped[result] = origin
            yield step._replace(operands=[origin], cannot_fail=True)
        elif isinstance(function, BiasedSums):
            convolutions[result] = function, [origin]
            yield step._replace(operands=[origin], cannot_fail=True)
        elif isinstance(function, Rescale) and operand in convolutions:
            sums, operands = convolutions.pop(operand)
            both = function.after(sums)
            yield step._replace(function=both, operands=operands, is_prepared=False) if both else step
        else:
            yield step
