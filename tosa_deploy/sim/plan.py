"""Turns a block into a list of prepared steps, and runs them."""

import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache, partial

import numpy as np

from tosa_deploy.errors import RunError
from tosa_deploy.graph import Block, Operator, Tensor
from tosa_deploy.sim.control import CONTROL, Invocation, Values
from tosa_deploy.sim.fusion import fuse
from tosa_deploy.sim.kernels import KERNELS, KernelSite
from tosa_deploy.sim.lookups import Tabulator
from tosa_deploy.sim.numerics import Range, range_of
from tosa_deploy.sim.plan_steps import PlanStep, needed_steps
from tosa_deploy.sim.requirements import Fault, describe
from tosa_deploy.sim.scaled import constant_value
from tosa_deploy.spec.elements import Array

Hook = Callable[[Operator, list[Array], list[Array]], Sequence[Array]]
"""Given an operator, its operands and its results, returns the results to go on with."""

_PREPARED_LIMIT = 1 << 25
"""The most elements that a block folds or prepares at load. The rest stay in their mapped files."""
_SMALL = 64
"""Operands up to this size do not count towards that limit."""


class Plan:
    """A block, ready to run. Its values have a leading axis of samples.

    With `prove`, operators on constants run at load, steps are joined, and checks are dropped where the
    ranges of integers show that they cannot fail. Without it, no step assumes anything of those before it.
    """

    def __init__(self, block: Block, prove: bool) -> None:
        self._block = block
        self._prove = prove
        self._constants: dict[Tensor, Array] = {}
        self._ranges: dict[Tensor, Range] = {}
        self._allowance = _PREPARED_LIMIT
        self.takes_batches = True
        steps = [step for operator in block.operators if (step := self._plan(operator))]
        if prove:
            steps = list(map(Tabulator(self._constants, self._ranges).shorten, fuse(steps)))
        self._steps = needed_steps(steps, block.outputs)
        self.largest_result = max((t.size for step in steps for t in step.operator.outputs), default=1)
        live = {tensor for step, _ in self._steps for tensor in step.operands}.union(block.outputs)
        self._constants = {tensor: value for tensor, value in self._constants.items() if tensor in live}

    def run(self, inputs: Values, invocation: Invocation, hook: Hook | None = None) -> Values:
        invocation.block_runs[self._block] += 1
        values = self._constants.copy()
        values.update(zip(self._block.inputs, inputs, strict=True))
        value_of = values.__getitem__
        for (operator, function, operands, result, is_control, _, _), last_uses in self._steps:
            arguments = map(value_of, operands)
            try:
                given = function(list(arguments), invocation) if is_control else function(*arguments)
            except Fault as fault:
                raise fault.at(operator) from fault.__cause__
            except MemoryError:
                raise _too_big(operator) from None
            if result is None:
                values.update(zip(operator.outputs, given, strict=True))
            else:
                values[result] = given
            if hook:
                _call_hook(hook, operator, values)
            for tensor in last_uses:
                del values[tensor]
        return [values[tensor] for tensor in self._block.outputs]

    def _plan(self, operator: Operator) -> PlanStep | None:
        """None if the results are known already."""
        if operator.is_constant:
            self._constants[operator.outputs[0]] = np.asarray(constant_value(operator.outputs[0]))[None]
            return None
        if operator.name in CONTROL:
            self.takes_batches = False
            blocks = [Plan(block, self._prove).run for block in operator.blocks]
            function = partial(CONTROL[operator.name], operator, blocks)
            return PlanStep(operator, function, operator.inputs, None, is_control=True)
        if operator.name not in KERNELS:
            raise RunError(f"{describe(operator)} is not an operator that the simulator knows")
        step = self._prepare(operator)
        return None if self._prove and self._fold(step) else step

    def _prepare(self, operator: Operator) -> PlanStep:
        result = operator.outputs[0] if len(operator.outputs) == 1 else None
        kernel = KERNELS[operator.name]
        count = len(operator.inputs) - kernel.parameters
        data, parameters = operator.inputs[:count], operator.inputs[count:]
        if not all(tensor in self._constants for tensor in parameters):
            self.takes_batches = False
        elif self._prove and _fits_memory(operator) and self._afford(parameters):
            site = KernelSite(operator, self._range, self._constant)
            with suppress(Fault, MemoryError):  # It is an error only if the operator is ever reached.
                function = kernel.prepare(site, *(self._constants[tensor][0, ...] for tensor in parameters))
                if site.result_range:
                    self._ranges[site.output] = site.result_range
                return PlanStep(operator, function, data, result, is_prepared=True)
        return PlanStep(operator, partial(_run_unprepared, operator), operator.inputs, result)

    def _fold(self, step: PlanStep) -> bool:
        if step.result is None or not all(tensor in self._constants for tensor in step.operands):
            return False
        if step.operator.name == "RESHAPE" or self._afford([step.result]):  # A reshape is a view.
            with suppress(Fault, MemoryError, RunError):
                self._constants[step.result] = step.function(*map(self._constants.get, step.operands))
        return step.result in self._constants

    def _afford(self, tensors: Sequence[Tensor]) -> bool:
        size = sum(tensor.size for tensor in tensors if tensor.size > _SMALL)
        if size > self._allowance:
            return False
        self._allowance -= size
        return True

    def _constant(self, tensor: Tensor) -> Array | None:
        return self._constants[tensor] if tensor in self._constants and self._afford([tensor]) else None

    def _range(self, tensor: Tensor) -> Range | None:
        if tensor in self._constants and tensor.size <= _PREPARED_LIMIT:
            return range_of(self._constants[tensor])
        return self._ranges.get(tensor)


def evaluate(operator: Operator, operands: Sequence[Array]) -> list[Array]:
    """The results of one operator that neither holds blocks nor touches variables. They may be views."""
    plan = Plan(Block("main", operator.inputs, [operator], operator.outputs), prove=False)
    with np.errstate(all="ignore"):
        results = plan.run([operand[None] for operand in operands], Invocation({}, 0))
    return [result[0, ...] for result in results]


def _run_unprepared(operator: Operator, *operands: Array) -> Array | Sequence[Array]:
    if not _fits_memory(operator):
        raise _too_big(operator)
    kernel = KERNELS[operator.name]
    count = len(operands) - kernel.parameters
    return kernel.prepare(KernelSite(operator), *(operand[0, ...] for operand in operands[count:]))(
        *operands[:count]
    )


def _call_hook(hook: Hook, operator: Operator, values: dict[Tensor, Array]) -> None:
    operands, results = ([values[t][0, ...] for t in side] for side in (operator.inputs, operator.outputs))
    for tensor, array in zip(operator.outputs, hook(operator, operands, results), strict=True):
        values[tensor] = array[None]


@cache
def _memory_bytes() -> int:
    try:
        return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    except (AttributeError, ValueError):  # Windows, which refuses an allocation that it cannot honour.
        return 1 << 48


def _result_bytes(operator: Operator) -> int:
    return sum(tensor.size * tensor.dtype.itemsize for tensor in operator.outputs)


def _fits_memory(operator: Operator) -> bool:
    # Linux may grant more than it has, and end the process when that is used.
    return _result_bytes(operator) <= _memory_bytes() // 2


def _too_big(operator: Operator) -> RunError:
    types = ", ".join(tensor.type_text for tensor in operator.outputs)
    size = _result_bytes(operator)
    return RunError(f"{describe(operator)}: there is not enough memory to compute {types} ({size:,} bytes)")
