"""Lowers each node once, into one list of calls in which loops and branches are jumps."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from tosa_deploy.compiler import ir
from tosa_deploy.compiler.abi import KERNELS
from tosa_deploy.compiler.backends import KernelSet
from tosa_deploy.compiler.backends.generic.movement import copy
from tosa_deploy.compiler.calls import Call, Label, Listing, Step, Storage
from tosa_deploy.compiler.ir.nodes import part_of
from tosa_deploy.compiler.limits import UnsupportedError, unsupported
from tosa_deploy.compiler.memory.footprint import Footprint
from tosa_deploy.compiler.memory.liveness import Timeline
from tosa_deploy.errors import CheckError
from tosa_deploy.findings import Finding, Report
from tosa_deploy.graph import Operator, Tensor, Variable
from tosa_deploy.spec.cores import Optimize
from tosa_deploy.spec.elements import Element

_TRUE = Tensor("true", (1,), Element.BOOL, np.ones(1, np.bool_))


def lower(
    entry: ir.Body, variables: Sequence[Variable], kernels: KernelSet, optimize: Optimize, share: float = 1
) -> Listing:
    """Raises CheckError if some operator has no kernel.

    Scratch memory may raise the peak by `share` of what the mode allows.
    """
    shifts = {node.variable: node for node in entry.nodes if isinstance(node, ir.Shift)}
    listing = Listing(entry.inputs, {one.name: _storage(one, shifts.get(one)) for one in variables})
    lowerer = _Lowerer(listing, kernels, optimize, share)
    lowerer.add_entry(entry)
    if lowerer.findings:
        raise CheckError(Report(lowerer.findings))
    return listing


def _storage(variable: Variable, shift: ir.Shift | None) -> Storage:
    if shift:
        return Storage(variable, part_of(shift.output, shift.spare, variable.as_tensor()), None)
    written = Tensor(f"{variable.name} (written)", (1,), Element.BOOL) if variable.initial is None else None
    return Storage(variable, variable.as_tensor(), written)


def _temporary(like: Tensor) -> Tensor:
    return Tensor(like.name, like.shape, like.element)


class _Lowerer:
    def __init__(self, listing: Listing, kernels: KernelSet, optimize: Optimize, share: float) -> None:
        self.listing = listing
        self.calls = listing.calls
        self.kernels = kernels
        self.optimize = optimize
        self.share = share
        self.findings: list[Finding] = []

    def add_entry(self, body: ir.Body) -> None:
        """A view is shown with the step that made its bytes."""
        spare, steps = self._enter(body), dict[Tensor, Step]()
        for node in body.nodes:
            first = len(self.calls)
            self._add(node, spare.get(node, 0))
            if isinstance(node, ir.View):
                if step := steps.get(node.input):
                    step.operators += node.operators
                    steps[node.output] = step
            elif len(self.calls) > first:
                steps.update(dict.fromkeys(node.writes, self._end_step(node.operators, first)))
        self._add_outputs(body)

    def _end_step(self, operators: Sequence[Operator], first: int) -> Step:
        self.listing.steps.append(Step(list(operators), range(first, len(self.calls))))
        return self.listing.steps[-1]

    def _add_outputs(self, body: ir.Body) -> None:
        """Outputs are read from the arena, so a constant one is copied there."""
        makers: dict[Tensor, Operator] = {}
        for tensor in body.outputs:
            constant = self.listing.root(tensor)
            if constant.data is not None:
                makers = makers or {made: maker for maker in body.block.operators for made in maker.outputs}
                self.listing.aliases[tensor] = target = _temporary(tensor)
                self.calls.append(copy(constant, target))
                self._end_step([makers[tensor]], len(self.calls) - 1)
                self.listing.kernels.setdefault(KERNELS["copy"], makers[tensor])
            self.listing.outputs.append(self.listing.root(tensor))

    def _enter(self, body: ir.Body) -> dict[ir.Node, int]:
        """The scratch bytes that each node may use: those that are free below the peak, plus an allowance."""
        for node in body.nodes:
            if isinstance(node, ir.Write) and node.in_place:
                self.listing.aliases[node.input] = self.listing.variables[node.variable.name].value
        if self.optimize == "none":
            return {}
        footprint = Footprint(Timeline(body))
        peak = max(footprint.peaks, default=0)
        allowed = peak // 4 + self.kernels.free_scratch if self.optimize == "speed" else peak // 12
        room = peak + int(allowed * self.share)
        return {
            node: room - need for node, need in zip(footprint.timeline.nodes, footprint.peaks, strict=True)
        }

    def _add(self, node: ir.Node, spare_bytes: int) -> None:
        first = len(self.calls)
        if isinstance(node, ir.Excerpt):
            self.listing.aliases[node.output] = part_of(
                self.listing.root(node.input), node.offset, node.output
            )
        elif isinstance(node, ir.View):
            self.listing.aliases[node.output] = self.listing.root(node.input)
        elif isinstance(node, ir.If):
            self._add_branch(node)
        elif isinstance(node, ir.While):
            self._add_loop(node)
        elif isinstance(node, ir.Read):
            self._add_read(node, self.listing.variables[node.variable.name])
        elif isinstance(node, ir.Write):
            self._add_write(node, self.listing.variables[node.variable.name])
        else:
            self._add_kernels(node, spare_bytes)
        for call in self.calls[first:]:
            self.listing.kernels.setdefault(call.kernel, node.operators[0])

    def _add_kernels(self, node: ir.Node, spare_bytes: int) -> None:
        try:
            for each in node.nodes if isinstance(node, ir.Group) else [node]:
                for call in self.kernels.lower(each, spare_bytes):
                    call.node = each
                    self._emit(call)
        except UnsupportedError as error:
            self.findings.append(unsupported(node.operators[0].name, str(error), node.operators[0].location))

    def _emit(self, *calls: Call) -> None:
        for call in calls:
            call.inputs = [item if isinstance(item, bytes) else self._stored(item) for item in call.inputs]
            call.outputs = [self._stored(tensor) for tensor in call.outputs]
            if call.moves:
                call.moves = self._stored_part(call.moves[0]), self._stored_part(call.moves[1])
            self.calls.append(call)

    def _stored(self, tensor: Tensor) -> Tensor:
        return self._stored_part(tensor) if isinstance(tensor, ir.Part) else self.listing.root(tensor)

    def _stored_part(self, part: ir.Part) -> ir.Part:
        whole, content = self.listing.root(part.whole), self.listing.root(part.content)
        return (
            part
            if (whole, content) == (part.whole, part.content)
            else replace(part, whole=whole, content=content)
        )

    def _add_read(self, node: ir.Read, storage: Storage) -> None:
        if node.in_place:
            self.listing.aliases[node.output] = storage.value
            return
        if storage.written:
            self._emit(Call(KERNELS["require_written"], [storage.written], []))
        self._emit(copy(storage.value, node.output))

    def _add_write(self, node: ir.Write, storage: Storage) -> None:
        if not node.in_place:
            self._emit(copy(node.input, storage.value))
        if storage.written:
            self._emit(copy(_TRUE, storage.written))

    def _add_region(self, body: ir.Body, arguments: Sequence[Tensor]) -> list[Tensor]:
        for tensor, argument in zip(body.inputs, arguments, strict=True):
            self.listing.aliases[tensor] = self.listing.root(argument)
        spare = self._enter(body)
        for node in body.nodes:
            self._add(node, spare.get(node, 0))
        return [self.listing.root(tensor) for tensor in body.outputs]

    def _assign(self, sources: Sequence[Tensor], targets: Sequence[Tensor]) -> None:
        """As if all at once: a loop may swap its values."""
        moves = [pair for pair in zip(sources, targets, strict=True) if pair[0] is not pair[1]]
        overwritten = {target for _, target in moves}
        saved = {source: _temporary(source) for source, _ in moves if source in overwritten}
        self._emit(*(copy(source, kept) for source, kept in saved.items()))
        self._emit(*(copy(saved.get(source, source), target) for source, target in moves))

    def _jump(self, target: Label, unless: Sequence[Tensor] = ()) -> Label:
        self._emit(Call(KERNELS["jump"], unless, [], target=target))
        return target

    def _place(self, label: Label) -> Label:
        self.listing.labels[label] = len(self.calls)
        return label

    def _add_branch(self, node: ir.If) -> None:
        (condition, *arguments), (then, otherwise) = node.inputs, node.regions
        skipped = self._jump(Label(), unless=[condition])
        self._assign(self._add_region(then, arguments), node.outputs)
        end = self._jump(Label())
        self._place(skipped)
        self._assign(self._add_region(otherwise, arguments), node.outputs)
        self._place(end)

    def _add_loop(self, node: ir.While) -> None:
        """The loop's results carry its values from one iteration to the next."""
        (condition, body), carried = node.regions, node.outputs
        self._assign(node.inputs, carried)
        if not carried:
            self._place(self._jump(Label()))  # a jump back to a step's first call would end the step
        start = self._place(Label())
        end = self._jump(Label(), unless=self._add_region(condition, carried))
        self._assign(self._add_region(body, carried), carried)
        self._jump(start)
        self._place(end)
