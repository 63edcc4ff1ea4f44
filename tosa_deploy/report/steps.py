"""The tables of a profile's steps, and the words for a step in any report."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from tosa_deploy.device.profile import Profile, StepCost
from tosa_deploy.graph import Operator, Tensor
from tosa_deploy.graph.macs import operator_macs
from tosa_deploy.report.document import Bar, Cell, Mark, Number, Table, short_name
from tosa_deploy.report.slow_steps import ADVICE, slow_steps

_SHORT_UNITS = {"instructions": "instr.", "cycles": "cycles", "nanoseconds": "ns"}
_NAMES_SHOWN = 4
_AUXILIARY = ("RESCALE", "RESHAPE", "CAST")

Row = dict[str, Cell]


def operator_names(operators: Sequence[Operator]) -> str:
    names = [operator.name for operator in operators]
    if len(names) > _NAMES_SHOWN:
        chief = next(filter(operator_macs, operators), None)
        name = chief.name if chief else next((name for name in names if name not in _AUXILIARY), names[0])
        return f"{name} and {len(names) - 1} more"
    return " + ".join(names)


def short_place(operators: Sequence[Operator]) -> str:
    """The layer's name in the source model, or else where the operator stands."""
    if not operators:
        return ""
    location = operators[0].location
    return short_name(location.origin or (f"line {location.line}" if location.line else location.item or ""))


def cost_per_mac(step: StepCost) -> float | None:
    return round(step.cost / step.macs, 4) if step.macs else None


def step_table(profile: Profile) -> Table:
    """Without the columns that would be empty."""
    causes, rows = slow_steps(profile), []
    for index, step in enumerate(profile.steps):
        row: Row = {"step": index, **_cost_cells([step], profile), **_step_cells(step, profile)}
        if own := [cause for cause, steps in causes.items() if index in steps]:
            row["slow"] = Mark(ADVICE[max(own, key=lambda cause: causes[cause][index])].title, "warning")
        rows += [row, *_layer_rows(step, profile)]
    costs = ("NPU cycles", *_cost_cells([], profile), "slow", "MACs", "NPU cycles/MAC", _rate_column(profile))
    order = ("step", "operators", *costs, "weight bytes", "shapes", "kernel", "source")
    columns = [name for name in order if any(row.get(name, "") != "" for row in rows)]
    return Table(columns, [[row.get(name, "") for name in columns] for row in rows])


def kernel_table(profile: Profile) -> Table:
    by_kernel: dict[str, list[StepCost]] = defaultdict(list)
    for step in profile.steps:
        by_kernel[step.kernel].append(step)
    ranked = sorted(by_kernel.items(), key=lambda item: -sum(one.cost for one in item[1]))
    rows: list[list[Cell]] = [[kernel, *_cost_cells(steps, profile).values()] for kernel, steps in ranked]
    return Table(("kernel", *_cost_cells([], profile)), rows)


def _cost_cells(steps: Sequence[StepCost], profile: Profile) -> Row:
    """The share is of the estimated cycles, where there are any."""
    cost, row = sum(step.cost for step in steps), Row({profile.unit: sum(step.count for step in steps)})
    if profile.estimated_cycles is not None:
        row["estimated cycles"] = cost
    if not profile.npu_is_modelled:
        share = cost / max(profile.cost, 1)
        row["share"] = Bar(f"{share:.1%}", share)
    return row


def _rate_column(profile: Profile) -> str:
    return f"{'cycles' if profile.trace else _SHORT_UNITS[profile.unit]}/MAC"


def _step_cells(step: StepCost, profile: Profile) -> Row:
    row: Row = {"MACs": step.macs or "", "weight bytes": sum(one.weight_bytes for one in step.layers) or ""}
    if not profile.npu_is_modelled:
        row[_rate_column(profile)] = _rate(step.cost, step.macs)
    if step.npu_cycles is not None:
        row |= {"NPU cycles": step.npu_cycles, "NPU cycles/MAC": _rate(step.npu_cycles, step.macs)}
    if step.layers:
        row["shapes"] = _shapes(step.layers[0].inputs, step.layers[-1].outputs)
    if len(step.layers) > 1:
        return {**row, "operators": f"{len(step.layers)} layers in strips"}
    names, place = operator_names(step.operators), short_place(step.operators)
    return {**row, "operators": names, "kernel": step.kernel, "source": place}


def _layer_rows(step: StepCost, profile: Profile) -> Iterator[Row]:
    """The layers of a step that has several, which the device times as one."""
    for layer in step.layers if len(step.layers) > 1 else ():
        yield {
            "operators": f"- {operator_names(layer.operators)}",
            "MACs": layer.macs or "",
            _rate_column(profile): _rate(step.cost * layer.share, layer.macs, "~") if layer.share else "",
            "weight bytes": layer.weight_bytes or "",
            "shapes": _shapes(layer.inputs, layer.outputs),
            "kernel": layer.kernel,
            "source": short_place(layer.operators),
        }
    nested = (inner for one in step.operators for block in one.blocks for inner in block.walk())
    for operator in filter(operator_macs, step.operators if step.on_npu else nested):
        yield {
            "operators": f"- {operator.name}{'' if step.on_npu else ', each time'}",
            "MACs": operator_macs(operator),
            "shapes": _shapes(operator.inputs[:1], operator.outputs),
            "source": short_place([operator]),
        }


def _rate(cost: float, macs: int, sign: str = "") -> Cell:
    if not macs:
        return ""
    return Number(sign + (f"{cost / macs:,.2f}" if cost / macs >= 0.1 else f"{cost / macs:.2g}"))


def _shapes(inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> str:
    return " to ".join(filter(None, map(_listed, (inputs, outputs))))


def _listed(tensors: Sequence[Tensor]) -> str:
    shapes = ["x".join(map(str, tensor.shape)) or "scalar" for tensor in tensors]
    return ", ".join(shapes) if len(shapes) <= 2 else f"{shapes[0]} and {len(shapes) - 1} more"
