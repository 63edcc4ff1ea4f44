"""Turns a graph into one list of calls, in which loops and branches are jumps."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from tosa_deploy.compiler import fusion
from tosa_deploy.compiler.kernels import PORTABLE
from tosa_deploy.compiler.lowering import UnsupportedError, copy, lower, macs
from tosa_deploy.compiler.lowering.params import words
from tosa_deploy.compiler.simplify import simplify
from tosa_deploy.compiler.steps import (
    Alias,
    Call,
    Core,
    Item,
    Kernel,
    Optimize,
    Schedule,
    Step,
    reads_and_writes,
)
from tosa_deploy.compiler.support import unsupported
from tosa_deploy.errors import CheckError
from tosa_deploy.findings import Finding, Report
from tosa_deploy.graph import Block, Graph, Operator, Tensor, Variable
from tosa_deploy.spec.elements import Element

_TRUE = Tensor("true", (1,), Element.BOOL, np.ones(1, np.bool_))


@dataclass(frozen=True)
class Storage:
    """Where a variable lives."""

    variable: Variable
    value: Tensor
    written: Tensor | None
    """A flag, for a variable that has no initial value."""


@dataclass
class Span:
    """The calls of one step of the entry function."""

    operators: list[Operator]
    macs: int
    calls: range


@dataclass
class Listing:
    inputs: list[Tensor]
    variables: dict[str, Storage]
    outputs: list[Tensor] = field(default_factory=list)
    calls: list[Call] = field(default_factory=list)
    spans: list[Span] = field(default_factory=list)
    loops: list[range] = field(default_factory=list)
    """The calls that each loop repeats."""
    aliases: dict[Tensor, Tensor] = field(default_factory=dict)
    kernels: dict[Kernel, Operator] = field(default_factory=dict)

    def root(self, tensor: Tensor) -> Tensor:
        """The tensor whose bytes this one is."""
        return self.aliases.get(tensor, tensor)


def flatten(graph: Graph, core: Core, optimize: Optimize) -> Listing:
    variables = {variable.name: _storage(variable) for variable in graph.variables}
    flattener = _Flattener(Listing(graph.inputs, variables), core, optimize)
    flattener.add_entry(graph.main)
    if flattener.findings:
        raise CheckError(Report(flattener.findings))
    return flattener.listing


def _storage(variable: Variable) -> Storage:
    written = Tensor(f"{variable.name} (written)", (1,), Element.BOOL) if variable.initial is None else None
    return Storage(variable, variable.as_tensor(), written)


def _temporary(like: Tensor) -> Tensor:
    return Tensor(like.name, like.shape, like.element)


def _operators(item: Item) -> tuple[Operator, ...]:
    return (item,) if isinstance(item, Operator) else item.operators


class _Flattener:
    def __init__(self, listing: Listing, core: Core, optimize: Optimize) -> None:
        self.listing = listing
        self.calls = listing.calls
        self.core: Core = core
        self.optimize: Optimize = optimize
        self.findings: list[Finding] = []
        self.producers: dict[Tensor, Span] = {}
        self.always_written = {
            name: kept.value for name, kept in listing.variables.items() if not kept.written
        }

    def add_entry(self, block: Block) -> None:
        for item in self._schedule(block):
            self._add_step(item)
        self._add_outputs(block)

    def _add_step(self, item: Item) -> None:
        """An alias is shown with the step that made its bytes."""
        first = len(self.calls)
        self._add(item)
        if isinstance(item, Alias):
            if span := self.producers.get(item.source):
                span.operators += item.operators
                self.producers[item.tensor] = span
        elif len(self.calls) > first:
            count = item.macs if isinstance(item, Step) else macs(item)
            span = Span(list(_operators(item)), count, range(first, len(self.calls)))
            self.listing.spans.append(span)
            self.producers.update(dict.fromkeys(reads_and_writes(item)[1], span))

    def _add_outputs(self, block: Block) -> None:
        """Outputs are read from the arena, so a constant one is copied there."""
        makers = {tensor: operator for operator in block.operators for tensor in operator.outputs}
        for tensor in block.outputs:
            constant = self.listing.root(tensor)
            if constant.data is not None:
                target = _temporary(tensor)
                self._add_step(Step((makers[tensor],), [copy(constant, target)]))
                self.listing.aliases[tensor] = target
            self.listing.outputs.append(tensor)

    def _schedule(self, block: Block) -> Schedule:
        if self.optimize == "none":
            return list(block.operators)
        return simplify(fusion.fuse(block, self.core, self.optimize), block.outputs, self.always_written)

    def _add(self, item: Item) -> None:
        first = len(self.calls)
        if isinstance(item, Alias):
            self.listing.aliases[item.tensor] = self.listing.root(item.source)
        elif isinstance(item, Step):
            self._emit(*item.calls)
        elif item.name == "COND_IF":
            self._add_branch(item)
        elif item.name == "WHILE_LOOP":
            self._add_loop(item)
        elif item.name in ("VARIABLE_READ", "VARIABLE_WRITE"):
            self._add_access(item, self.listing.variables[item.attrs["name"]])
        elif not item.is_constant:
            try:
                self._emit(*lower(item))
            except UnsupportedError as error:
                self.findings.append(unsupported(item.name, str(error), item.location))
        for call in self.calls[first:]:
            self.listing.kernels.setdefault(call.kernel, _operators(item)[0])

    def _emit(self, *calls: Call) -> None:
        for call in calls:
            inputs = [self.listing.root(item) if isinstance(item, Tensor) else item for item in call.inputs]
            outputs = [self.listing.root(tensor) for tensor in call.outputs]
            self.calls.append(replace(call, inputs=inputs, outputs=outputs))

    def _add_access(self, operator: Operator, storage: Storage) -> None:
        if operator.name == "VARIABLE_WRITE":
            self._emit(copy(operator.inputs[0], storage.value))
            if storage.written:
                self._emit(copy(_TRUE, storage.written))
        else:
            if storage.written:
                self._emit(Call(PORTABLE["require_written"], [storage.written], []))
            self._emit(copy(storage.value, operator.outputs[0]))

    def _add_block(self, block: Block, arguments: Sequence[Tensor]) -> list[Tensor]:
        for tensor, argument in zip(block.inputs, arguments, strict=True):
            self.listing.aliases[tensor] = self.listing.root(argument)
        for item in self._schedule(block):
            self._add(item)
        return [self.listing.root(tensor) for tensor in block.outputs]

    def _assign(self, sources: Sequence[Tensor], targets: Sequence[Tensor]) -> None:
        """As if all at once: a loop may swap its values."""
        moves = [pair for pair in zip(sources, targets, strict=True) if pair[0] is not pair[1]]
        overwritten = {target for _, target in moves}
        saved = {source: _temporary(source) for source, _ in moves if source in overwritten}
        self._emit(*(copy(source, kept) for source, kept in saved.items()))
        self._emit(*(copy(saved.get(source, source), target) for source, target in moves))

    def _jump(self, unless: Sequence[Tensor] = (), target: int = 0) -> int:
        self._emit(Call(PORTABLE["jump"], unless, [], words(target)))
        return len(self.calls) - 1

    def _land(self, jump: int) -> None:
        self.calls[jump] = replace(self.calls[jump], params=words(len(self.calls)))

    def _add_branch(self, operator: Operator) -> None:
        (condition, *arguments), (then_block, else_block) = operator.inputs, operator.blocks
        to_else = self._jump(unless=[condition])
        self._assign(self._add_block(then_block, arguments), operator.outputs)
        to_end = self._jump()
        self._land(to_else)
        self._assign(self._add_block(else_block, arguments), operator.outputs)
        self._land(to_end)

    def _add_loop(self, operator: Operator) -> None:
        """The loop's results carry its values from one iteration to the next."""
        (condition_block, body_block), carried = operator.blocks, operator.outputs
        self._assign(operator.inputs, carried)
        if not carried:
            self._land(self._jump())  # a jump back to a step's first call would end the step
        start = len(self.calls)
        to_end = self._jump(unless=self._add_block(condition_block, carried))
        self._assign(self._add_block(body_block, carried), carried)
        self._jump(target=start)
        self._land(to_end)
        self.listing.loops.append(range(start, len(self.calls)))
