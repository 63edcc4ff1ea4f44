"""What one invocation costs on a device, step by step."""

from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Literal, Self

from tosa_deploy.device.estimates import Conditions, CycleTrace
from tosa_deploy.graph import Operator

if TYPE_CHECKING:
    from tosa_deploy.compiler.program import Buffer, LayerNote


@dataclass(frozen=True)
class Slowdown:
    cause: str
    """A key of `report.slow_steps.ADVICE`."""
    detail: str = ""
    share: float = 1
    """Of the step's cost. For a step of several calls it is worked out, not measured."""


@dataclass(frozen=True)
class StepCost:
    kernel: str
    operators: tuple[Operator, ...]
    count: int
    macs: int
    estimated_cycles: int | None = None
    estimated_ms: float | None = None
    layers: tuple["LayerNote", ...] = field(default=(), repr=False)
    slowdowns: tuple[Slowdown, ...] = ()
    is_pruned: bool = False
    """Whether it leaves out a good part of its MACs, which cannot change its result."""
    on_npu: bool = False
    npu_cycles: int | None = None
    """Vela's estimate."""

    @property
    def cost(self) -> int:
        """The estimated cycles, where there are any, and otherwise the device's count."""
        return self.count if self.estimated_cycles is None else self.estimated_cycles


@dataclass(frozen=True)
class Profile:
    unit: Literal["instructions", "cycles", "nanoseconds"]
    total: int
    steps: tuple[StepCost, ...]
    arena_bytes: int
    program_bytes: int
    stack_bytes: int | None
    buffers: tuple["Buffer", ...]
    core: str
    compiler: str
    trace: CycleTrace | None = field(default=None, repr=False)
    conditions: Conditions = field(default_factory=Conditions)
    estimated_cycles: int | None = None
    estimated_ms: float | None = None
    npu_is_modelled: bool = False
    """Then the counts are this machine's time for running the model of the NPU."""

    @property
    def cost(self) -> int:
        """As a step's."""
        return self.total if self.estimated_cycles is None else self.estimated_cycles

    def under(self, conditions: Conditions) -> Self:
        """With the estimates for that clock and flash. Where cycles were measured, the times are of those."""
        waits, counts = conditions.flash_wait_states, [step.count for step in self.steps]
        estimates = self.trace.cycles(waits) if self.trace else None
        cycles = counts if self.unit == "cycles" else estimates
        steps = tuple(
            replace(
                step,
                estimated_cycles=None if estimates is None else estimates[index],
                estimated_ms=None if cycles is None else conditions.milliseconds(cycles[index]),
            )
            for index, step in enumerate(self.steps)
        )
        return replace(
            self,
            steps=steps,
            conditions=conditions,
            estimated_cycles=None if estimates is None else sum(estimates),
            estimated_ms=None if cycles is None else conditions.milliseconds(sum(cycles)),
        )
