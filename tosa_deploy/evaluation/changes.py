"""How one model differs from another in its outputs, its interface and its size."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from tosa_deploy.comparator.vectors import Values
from tosa_deploy.compiler import compile_graph
from tosa_deploy.errors import CheckError
from tosa_deploy.evaluation.scores import Errors, real_values
from tosa_deploy.graph import Graph, Tensor
from tosa_deploy.graph.values import describe, slots
from tosa_deploy.model_file import ModelFile
from tosa_deploy.spec.cores import Optimize
from tosa_deploy.spec.target import Target, backend_for
from tosa_deploy.wording import quoted

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Agreement:
    """The second model's output against the first's."""

    name: str
    errors: Errors | None
    """None if only one of the two says what its integers stand for."""
    same_class: float | None
    """The share of the samples whose largest value is in the same place."""


@dataclass(frozen=True)
class InterfaceChange:
    role: str
    before: str | None
    after: str | None


def paired(first: Sequence[Tensor], second: Sequence[Tensor]) -> list[tuple[Tensor | None, Tensor | None]]:
    """By name, and then the rest in their order, where they have the same size."""
    partners = {one: other for one in first for other in second if one.name == other.name}
    for one in first:
        free = (other for other in second if other not in partners.values() and other.size == one.size)
        if one not in partners and (other := next(free, None)):
            partners[one] = other
    added = [(None, other) for other in second if other not in partners.values()]
    return [*((one, partners.get(one)) for one in first), *added]


def agreements(graphs: Sequence[Graph], outputs: Sequence[Values], has_classes: bool) -> Iterator[Agreement]:
    for one, other in paired(slots(graphs[0].outputs), slots(graphs[1].outputs)):
        if not (one and other) or outputs[0][one.name].size != outputs[1][other.name].size:
            continue
        wanted = real_values(one, outputs[0][one.name])
        actual = real_values(other, outputs[1][other.name]).reshape(wanted.shape)
        is_comparable = (
            len({bool(tensor.element.is_float or tensor.quantization) for tensor in (one, other)}) == 1
        )
        same_class = None
        if has_classes and sum(extent > 1 for extent in wanted.shape[1:]) == 1:
            first, second = (values.reshape(len(values), -1).argmax(axis=1) for values in (wanted, actual))
            same_class = float(np.mean(first == second))
        yield Agreement(one.name, Errors.between(wanted, actual) if is_comparable else None, same_class)


def interface_changes(first: Graph, second: Graph) -> Iterator[InterfaceChange]:
    uids = {}
    variables: list[list[Tensor]] = [[], []]
    for tensors, graph in zip(variables, (first, second), strict=True):
        for variable in graph.variables:
            tensors.append(variable.as_tensor())
            uids[tensors[-1]] = variable.uid

    def text(tensor: Tensor | None) -> str | None:
        if tensor is None:
            return None
        scale = f", scale {q.scale:.6g}, zero point {q.zero_point}" if (q := tensor.quantization) else ""
        uid = f", uid {uids[tensor]}" if tensor in uids else ""
        return f"'{tensor.name}' {describe(tensor.dtype, tensor.shape)}{scale}{uid}"

    sides = {
        "input": (first.inputs, second.inputs),
        "output": (first.outputs, second.outputs),
        "variable": (variables[0], variables[1]),
    }
    for role, (before, after) in sides.items():
        pairs = paired(slots(before), slots(after))
        yield from (
            InterfaceChange(role, text(one), text(other)) for one, other in pairs if text(one) != text(other)
        )
        kept = [other.name for one, other in pairs if one and other]
        if role != "variable" and kept != [one.name for one in after if one.name in kept]:
            orders = (quoted(one.name for one in side) for side in (before, after))
            yield InterfaceChange(f"order of {role}s", *orders)


def footprint(file: ModelFile, target: Target, optimize: Optimize) -> dict[str, int]:
    """As it would be packed. Empty if no firmware can run it."""
    try:
        program = compile_graph(file.runnable, backend_for(target), optimize, arena_budget=target.arena_bytes)
    except CheckError as error:
        log.info("%s has no size on a device: %s", file.path, error.report.findings[0].message)
        return {}
    sizes = {"arena_bytes": program.arena_bytes, "program_bytes": len(program.data)}
    if file.package and file.package.target == target and file.package.optimize == optimize:
        sizes = {name: file.package.manifest["memory"][name] for name in sizes}
        if npu := file.package.manifest.get("npu"):
            sizes["npu_cycles"] = npu["estimated_cycles"]
    if any(operator.blocks for operator in file.runnable.main.operators):
        return sizes  # The MACs of a loop or a branch depend on the inputs.
    return {**sizes, "macs": sum(step.macs for step in program.steps)}
