"""Holds one operator against its entry in the specification."""

from collections.abc import Container, Sequence, Set

from tosa_deploy.checker.ledger import Ledger
from tosa_deploy.checker.levels import check_level_rules
from tosa_deploy.checker.operand_rules import operand_faults, strict_faults
from tosa_deploy.checker.tensors import check_type_exists, has_form
from tosa_deploy.graph import DYNAMIC, Operator, Tensor
from tosa_deploy.graph.shapes import apply_shape_rule
from tosa_deploy.graph.site import (
    RuleError,
    ShapeValues,
    Site,
    arity_faults,
    attribute_faults,
    shape_text,
    shapes_differ,
)
from tosa_deploy.spec.features import Need
from tosa_deploy.spec.operators import OperatorSpec, data_layout, program
from tosa_deploy.spec.operators.types import ABSENT

_RUN_TIME_OPERANDS = (Need(extensions=frozenset(["dynamic"])),)
_LENIENT = Need(lenient=True)
_NEED_CODES = ("needs-version", "needs-profile", "needs-extension")
# These only move bits, or are told by an attribute how to read them.
_BLIND_TO_SIGN = {entry.name for entry in data_layout.ENTRIES + program.ENTRIES} | {"RESCALE", "SELECT"}
_MOST_ROWS_SHOWN = 8


def check_form(
    ledger: Ledger, operator: Operator, shape_values: ShapeValues, attributes_reported: bool
) -> Site | None:
    """None unless the operator has the operands, results and regions that every other rule relies on."""
    miscounts, attributes = arity_faults(operator), attribute_faults(operator)
    for fault in miscounts if attributes_reported else (*miscounts, *attributes.values()):
        _report(ledger, operator, fault)
    check_offered(ledger, operator.name, operator.inputs or operator.outputs)
    if miscounts:
        return None
    site = Site(operator, shape_values)
    site.doubted.update(attributes)
    return site


def check_offered(ledger: Ledger, name: str, tensors: Sequence[Tensor]) -> None:
    dropped, owner = ledger.target.dropped_operators, ledger.target.name or "the target"
    if name in dropped:
        ledger.report("dropped-operator", f"{owner} has no {name}")
    elif dropped and tensors and f"{name}:{tensors[0].element}" in dropped:
        ledger.report("dropped-operator", f"{owner} has no {name} of {tensors[0].element}")


def check_operands(ledger: Ledger, site: Site, constants: Container[Tensor], illegal: Set[Tensor]) -> None:
    """An `illegal` operand, or a result without a legal form, has its own finding and is taken as unknown."""
    operator = site.operator
    if not illegal.isdisjoint(operator.inputs) or not all(map(has_form, operator.outputs)):
        for operand, _, tensor in site.operands():
            if tensor in illegal or not has_form(tensor):
                if len(site.spec.inputs) > 1 and any(one.variadic for one in site.spec.inputs):
                    return  # It may be one too many, and have moved the other operands out of their places.
                site.doubted.add(operand.name)
                site.mistyped.add(operand.name)
    _check_types(ledger, site)
    for fault in operand_faults(site):
        _report(ledger, operator, fault)
    for fault in strict_faults(site):
        if not ledger.meets((_LENIENT,)):
            _report(ledger, operator, fault)
    _check_shapes(ledger, site)
    for text, need in site.option_needs():
        ledger.require(f"{site.spec.name} with {text}", need)
    _check_constant_operands(ledger, site, constants)
    check_level_rules(ledger, site)


def check_type_row(ledger: Ledger, spec: OperatorSpec, row: tuple[str, ...], subject: str) -> bool:
    """Tells whether the target takes the row."""
    choices = spec.types.rows.get(row)
    if choices and ledger.meets(choices):
        return True
    what = f"{subject} {_describe(spec, row)}" if row else subject
    if choices:
        ledger.report_unmet(what, choices)
        return False
    ledger.require(subject, spec.types.least)
    if ledger.target.allow_invalid_op_datatype_combinations:
        return True
    ledger.report("type-combination", f"no profile or extension has {what}", fix=_type_fix(ledger, spec, row))
    return False


def _describe(spec: OperatorSpec, row: tuple[str, ...]) -> str:
    """For example `with input int8, weight int4, acc_type int32`."""
    if len(row) == 1:
        return f"of {row[0]}"
    owners = {column: operand.name for operand in reversed(spec.outputs) for column in operand.types}
    for operand in reversed(spec.inputs):
        owners |= {column: operand.name for column in operand.types if not operand.zero_point}
    cells = zip(spec.types.columns, row, strict=True)
    return "with " + ", ".join(
        f"{owners.get(column, column)} {name}" for column, name in cells if name != ABSENT
    )


def _type_fix(ledger: Ledger, spec: OperatorSpec, row: tuple[str, ...]) -> str | None:
    offered = [
        other
        for other, choices in spec.types.rows.items()
        if any(ledger.target.meets(need) and not need.lenient for need in choices)
    ]
    nearest = [other for other in offered if other[0] == row[0]] or offered
    listing = "; ".join(", ".join(other) for other in nearest[:_MOST_ROWS_SHOWN])
    return f"CAST or RESCALE to types that it takes, such as: {listing}" if nearest else None


def _report(ledger: Ledger, operator: Operator, error: RuleError) -> None:
    ledger.report(error.code, f"{operator.name}: {error}", error.value, error.limit)


def _check_types(ledger: Ledger, site: Site) -> None:
    operator, row = site.operator, site.type_row()
    for fault in site.faults:
        _report(ledger, operator, fault)
    if row is None:
        return
    if not check_type_row(ledger, site.spec, row, operator.name):
        ledger.withdraw(operator.inputs, *_NEED_CODES)
    if operator.name == "CUSTOM" and not site.mistyped:
        for tensor in operator.outputs:
            check_type_exists(ledger, tensor, "the result")
    if operator.name not in _BLIND_TO_SIGN:
        _check_signs(ledger, site, row)


def _check_signs(ledger: Ledger, site: Site, row: tuple[str, ...]) -> None:
    operator = site.operator
    tensors = operator.inputs + operator.outputs
    if operator.name == "CAST" and (row[0] == row[1] or operator.attrs.get("input_unsigned")):
        tensors = [] if row[0] == row[1] else operator.outputs
    for tensor in tensors:
        if tensor.unsigned:
            ledger.report("unsigned-type", f"{operator.name} would treat {tensor.type_text} as signed")
            return


def _check_shapes(ledger: Ledger, site: Site) -> None:
    operator, reported = site.operator, len(site.faults)
    shapes = apply_shape_rule(site)
    if shapes is not None and len(shapes) != len(operator.outputs):
        site.fault("arity", f"the number of results is {len(operator.outputs)}, but must be {len(shapes)}")
        shapes = None
    for fault in site.faults[reported:]:
        _report(ledger, operator, fault)
    # An operator that misses a rank or an axis was written with another rank in mind for its result too.
    is_sound = not site.doubted and len(site.faults) == reported
    wrong = {
        f"{operator.name} computes the shape {shape_text(shape)}, but its result is {tensor.type_text}": shape
        for tensor, shape in zip(operator.outputs, shapes or (), strict=False)
        if shapes_differ(tensor.shape, shape)
        and has_form(tensor)
        and (is_sound or len(shape) == len(tensor.shape))
    }
    for message, shape in wrong.items():
        ledger.report("result-shape", message, fix=f"declare the result with the shape {shape_text(shape)}")
    takes_extents = shapes and operator.name in ("RESHAPE", "SLICE")
    if takes_extents and DYNAMIC in (site.ints(site.spec.inputs[-1].name) or ()):
        ledger.require(f"{operator.name} with an extent of -1", _LENIENT)


def _check_constant_operands(ledger: Ledger, site: Site, constants: Container[Tensor]) -> None:
    computed = [
        operand.name
        for operand in site.spec.inputs
        if operand.constant
        and operand.name not in site.doubted
        and any(tensor not in constants for tensor in site.inputs[operand.name])
    ]
    if computed and not ledger.meets(_RUN_TIME_OPERANDS):
        message = f"{site.spec.name}: {', '.join(computed)} must be constant without the extension dynamic"
        ledger.report("constant-operand", message)
