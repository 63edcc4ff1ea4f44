"""Turns a run of element-wise integer steps into one look-up, where its operands can take few values.

The table is made by the steps' own functions. If a REQUIRE fails for any value, the step stays as it is.
"""

from collections.abc import Callable, Mapping
from math import prod
from typing import NamedTuple

import numpy as np

from tosa_deploy.graph import Tensor
from tosa_deploy.sim.numerics import Range, integer_range
from tosa_deploy.sim.plan_steps import PlanStep
from tosa_deploy.sim.requirements import Fault
from tosa_deploy.spec.elements import Array

_ELEMENTWISE = frozenset(
    ("ADD", "SUB", "MUL", "ABS", "NEGATE", "MAXIMUM", "MINIMUM", "CLAMP", "CAST", "RESCALE", "TABLE")
) | {"ARITHMETIC_RIGHT_SHIFT", "LOGICAL_LEFT_SHIFT", "LOGICAL_RIGHT_SHIFT"}
_MAX_ENTRIES = 1 << 16
_MAX_SOURCES = 2
_ALL_ENTRIES = 1 << 23
"""For all the tables of a block, which bounds the time and memory that they cost."""


class _Table(NamedTuple):
    sources: tuple[Tensor, ...]
    entries: Array
    """With an axis for each source."""
    is_shortcut: bool
    """Whether it stands for more than one step."""


class Tabulator:
    def __init__(self, constants: Mapping[Tensor, Array], ranges: Mapping[Tensor, Range]) -> None:
        self._constants, self._ranges = constants, ranges
        self._tables: dict[Tensor, _Table] = {}
        self._allowance = _ALL_ENTRIES

    def shorten(self, step: PlanStep) -> PlanStep:
        """Give it a block's steps in order."""
        table = self._tabulate(step) if self._is_candidate(step) else None
        if table is None:
            return step
        self._tables[step.operator.outputs[0]] = table
        if table.is_shortcut:
            step = step._replace(function=self._look_up(table), operands=table.sources)
        return step._replace(cannot_fail=True)

    def _is_candidate(self, step: PlanStep) -> bool:
        operator = step.operator
        return (
            operator.name in _ELEMENTWISE
            and not operator.attrs.get("per_channel")
            and all(tensor.element.is_integer for tensor in (*step.operands, *operator.outputs))
            and step.is_prepared
            and all(tensor.size == 1 for tensor in step.operands if tensor in self._constants)
        )

    def _tabulate(self, step: PlanStep) -> _Table | None:
        variables = [tensor for tensor in step.operands if tensor not in self._constants]
        # An 8-bit tensor is as good a source as any, so nothing is gained by looking further back.
        known = {one: self._tables[one] for one in variables if one in self._tables and one.element.bits > 8}
        origins = (known[one].sources if one in known else (one,) for one in variables)
        sources = tuple(dict.fromkeys(source for origin in origins for source in origin))
        shape = [self._count(source) for source in sources]
        if not 0 < len(sources) <= _MAX_SOURCES or prod(shape) > min(_MAX_ENTRIES, self._allowance):
            return None
        self._allowance -= prod(shape)
        places = dict(zip(sources, np.indices(shape, sparse=True), strict=True))

        def column(tensor: Tensor) -> Array:
            if tensor in self._constants:
                return self._constants[tensor].reshape(1)
            if tensor in known:
                values = known[tensor].entries[tuple(map(places.__getitem__, known[tensor].sources))]
            else:
                values = (places[tensor] + self._range(tensor).low).astype(tensor.element.dtype)
            return np.broadcast_to(values, shape).ravel()

        try:
            return _Table(sources, step.function(*map(column, step.operands)).reshape(shape), bool(known))
        except Fault:
            return None

    def _look_up(self, table: _Table) -> Callable[..., Array]:
        lows, width = [self._range(source).low for source in table.sources], table.entries.shape[-1]
        entries = table.entries.ravel()
        if len(lows) == 1:
            return lambda x: entries.take(x.astype(np.intp) - lows[0])
        return lambda a, b: entries.take((a.astype(np.intp) - lows[0]) * width - lows[1] + b)

    def _range(self, tensor: Tensor) -> Range:
        return self._ranges.get(tensor) or integer_range(tensor.element)

    def _count(self, tensor: Tensor) -> int:
        low, high = self._range(tensor)
        return high - low + 1
