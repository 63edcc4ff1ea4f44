"""Rewrites operators from before TOSA 1.0, where the old form has exactly one meaning today."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from tosa_deploy.formats.mlir.attributes import Number, Value
from tosa_deploy.formats.mlir.context import Context
from tosa_deploy.formats.mlir.conversions import as_boolean, as_integer, as_integers, as_number, nearest_value
from tosa_deploy.formats.mlir.syntax import Operation
from tosa_deploy.formats.mlir.types import ElementType, Type
from tosa_deploy.graph import DYNAMIC, Block, Operator, Tensor
from tosa_deploy.graph.captures import pass_captures
from tosa_deploy.graph.rewrite import constant_operator, without_dead_code
from tosa_deploy.spec.elements import Array, Element

RENAMED_OPERATORS = {"tosa.int_div": "INTDIV", "tosa.div": "INTDIV", "tosa.reduce_prod": "REDUCE_PRODUCT"}
OLD_NAMES = {*RENAMED_OPERATORS, "tosa.variable.read", "tosa.variable.write"}
_MAX_SHAPE_VALUES = 1024


class _NoUpgradeError(Exception):
    """The old form cannot be said in TOSA 1.0. The message says why."""


class _Upgrade:
    """One operator being rewritten. `before` and `after` collect the operators that it needs around it."""

    def __init__(self, operator: Operator, operation: Operation) -> None:
        self.operator = operator
        self.inputs = operator.inputs
        self.attributes = operation.attributes
        self.before: list[Operator] = []
        self.after: list[Operator] = []
        self.changed = False

    def set(self, name: str, value: Value) -> None:
        self.attributes[name] = value
        self.changed = True

    def rename(self, old: str, new: str) -> None:
        if old in self.attributes and new not in self.attributes:
            self.set(new, self.attributes[old])

    def constant(
        self, name: str, values: tuple[int, ...] | None, element: Element, unsigned: bool = False
    ) -> Tensor:
        if values is None:
            raise _NoUpgradeError(f"its {name} is not given as integers")
        if any(value >> 63 > 0 or nearest_value(value, element, unsigned) != value for value in values):
            raise _NoUpgradeError(f"its {name} does not fit in {element.mlir}")
        return self.operand(name, np.array(values, np.int64).astype(element.dtype), element)

    def operand(self, name: str, data: Array, element: Element) -> Tensor:
        data.flags.writeable = False
        tensor = Tensor(name, data.shape, element, data, location=self.operator.location)
        self.before.append(constant_operator(tensor))
        self.changed = True
        return tensor

    def reshaped(self, tensor: Tensor, shape: tuple[int, ...], name: str) -> Tensor:
        """An operand in another shape. A constant stays one."""
        result = replace(tensor, name=name, shape=shape, location=self.operator.location)
        if tensor.data is not None and tensor.data.shape == tensor.shape:
            # Adding axes of 1 leaves a splat unexpanded.
            result.data = tensor.data.reshape(shape)
            self.before.append(constant_operator(result))
        else:
            result.data = None
            self.before.append(self.reshape(tensor, result))
        self.changed = True
        return result

    def reshape(self, source: Tensor, result: Tensor) -> Operator:
        shape = self.constant(f"{result.name}_shape", result.shape, Element.SHAPE)
        return Operator("RESHAPE", [source, shape], [result], location=self.operator.location)

    def add_shapes(self, *names: str) -> None:
        if len(self.inputs) == 1 and all(name in self.attributes for name in names):
            self.inputs += [
                self.constant(name, as_integers(self.attributes[name]), Element.SHAPE) for name in names
            ]

    def add_scalar(self, name: str, element: Element, unsigned: bool = False) -> None:
        """An integer attribute, perhaps inside `quantization_info`, as an operand. It is 0 if left out."""
        info = self.attributes.get("quantization_info", {})
        given = info.get(name, 0) if isinstance(info, dict) else None
        value = as_integer(self.attributes.get(name, given))
        self.inputs.append(self.constant(name, None if value is None else (value,), element, unsigned))

    def values(self, index: int, name: str) -> tuple[int, ...]:
        """The values of an operand that TOSA 1.0 wants as a shape or an attribute."""
        tensor = self.inputs[index]
        if tensor.data is None or not tensor.element.is_integer or tensor.data.size > _MAX_SHAPE_VALUES:
            raise _NoUpgradeError(f"its {name} is not a short list of constant integers")
        return tuple(int(value) for value in tensor.data.flat)

    def shape_from_tensor(self, name: str) -> None:
        if len(self.inputs) > 1 and self.inputs[1].element is not Element.SHAPE:
            self.inputs[1] = self.constant(name, self.values(1, name), Element.SHAPE)

    @property
    def output(self) -> Tensor:
        return self.operator.outputs[0]


def _convolution(old: _Upgrade) -> None:
    if len(old.inputs) != 3:
        return
    old.add_scalar("input_zp", old.inputs[0].element, old.inputs[0].unsigned)
    old.add_scalar("weight_zp", old.inputs[1].element, old.inputs[1].unsigned)
    if "acc_type" not in old.attributes:
        _set_accumulator(old, Element.FP32 if old.output.element.is_float else old.output.element)


def _set_accumulator(old: _Upgrade, element: Element) -> None:
    old.set("acc_type", Type((), ElementType(element), is_scalar=True))


def _average_pool(old: _Upgrade) -> None:
    if len(old.inputs) == 1:
        old.add_scalar("input_zp", old.inputs[0].element, old.inputs[0].unsigned)
        old.add_scalar("output_zp", old.output.element, old.output.unsigned)
        if "acc_type" not in old.attributes:
            _set_accumulator(old, Element.FP32 if old.output.element.is_float else Element.INT32)


def _matmul(old: _Upgrade) -> None:
    if len(old.inputs) == 2:
        old.add_scalar("a_zp", old.inputs[0].element, old.inputs[0].unsigned)
        old.add_scalar("b_zp", old.inputs[1].element, old.inputs[1].unsigned)


def _negate(old: _Upgrade) -> None:
    if len(old.inputs) == 1:
        old.rename("input1_zp", "input_zp")
        old.add_scalar("input_zp", old.inputs[0].element, old.inputs[0].unsigned)
        old.add_scalar("output_zp", old.output.element, old.output.unsigned)


def _mul(old: _Upgrade) -> None:
    if len(old.inputs) == 2:
        old.add_scalar("shift", Element.INT8)


def _clamp(old: _Upgrade) -> None:
    element = old.inputs[0].element
    for bound in ("min", "max"):
        value = as_number(old.attributes.get(f"{bound}_{'fp' if element.is_float else 'int'}"))
        if value is None or f"{bound}_val" in old.attributes:
            continue
        # The old bounds were f32 and i64 whatever the input was, and could lie outside its range.
        value = nearest_value(value, element, old.inputs[0].unsigned)
        old.set(f"{bound}_val", Number(value, ElementType(element)))


def _pad(old: _Upgrade) -> None:
    old.shape_from_tensor("padding")
    if len(old.inputs) == 2:
        old.add_scalar("input_zp", old.inputs[0].element, old.inputs[0].unsigned)
    elif (
        len(old.inputs) == 3 and old.inputs[2].ranked and old.inputs[2].shape == () and not old.inputs[2].bare
    ):
        old.inputs[2] = old.reshaped(old.inputs[2], (1,), "pad_const")


def _tile(old: _Upgrade) -> None:
    old.add_shapes("multiples")
    old.shape_from_tensor("multiples")


def _transpose(old: _Upgrade) -> None:
    if len(old.inputs) == 2 and "perms" not in old.attributes:
        old.set("perms", list(old.values(1, "permutation")))
        old.inputs.pop()


def _rescale(old: _Upgrade) -> None:
    if "double_round" in old.attributes and "rounding_mode" not in old.attributes:
        double = as_boolean(old.attributes["double_round"])
        old.set("rounding_mode", "DOUBLE_ROUND" if double else "SINGLE_ROUND")
    if len(old.inputs) == 1 and "multiplier" in old.attributes:
        wide = as_boolean(old.attributes.get("scale32"))
        for name, element in (
            ("multiplier", Element.INT32 if wide else Element.INT16),
            ("shift", Element.INT8),
        ):
            old.inputs.append(old.constant(name, as_integers(old.attributes.get(name)), element))
    if len(old.inputs) == 3 and "input_zp" in old.attributes:
        for side, tensor in (("input", old.inputs[0]), ("output", old.output)):
            unsigned = old.attributes.setdefault(f"{side}_unsigned", tensor.unsigned)
            old.add_scalar(f"{side}_zp", tensor.element, bool(as_boolean(unsigned)))


def _custom(old: _Upgrade) -> None:
    old.rename("identifier", "operator_name")
    old.rename("config", "domain_name")


def _fully_connected(old: _Upgrade) -> None:
    """A CONV2D of one pixel."""
    matrices = [*old.inputs[:2], old.output]
    if len(old.inputs) != 3 or any(len(one.shape) != 2 or DYNAMIC in one.shape[1:] for one in matrices):
        raise _NoUpgradeError(
            "it needs a bias, and an input, weight and result that are matrices of known width"
        )
    _convolution(old)
    result, (*shapes, summed) = old.output, [(one.shape[0], 1, 1, one.shape[1]) for one in matrices]
    old.inputs[:2] = map(old.reshaped, old.inputs[:2], shapes, ("input", "weight"))
    old.operator.name, old.operator.outputs[0] = "CONV2D", replace(result, name="sums", shape=summed)
    old.after.append(old.reshape(old.output, result))
    old.attributes |= {"pad": [0, 0, 0, 0], "stride": [1, 1], "dilation": [1, 1]}


_UPGRADES: dict[str, Callable[[_Upgrade], None]] = {
    **dict.fromkeys(("CONV2D", "CONV3D", "DEPTHWISE_CONV2D", "TRANSPOSE_CONV2D"), _convolution),
    "AVG_POOL2D": _average_pool,
    "MATMUL": _matmul,
    "NEGATE": _negate,
    "MUL": _mul,
    "CLAMP": _clamp,
    "PAD": _pad,
    "RESHAPE": lambda old: old.add_shapes("new_shape"),
    "SLICE": lambda old: old.add_shapes("start", "size"),
    "RESIZE": lambda old: old.add_shapes("scale", "offset", "border"),
    "TILE": _tile,
    "TRANSPOSE": _transpose,
    "RESCALE": _rescale,
    "CUSTOM": _custom,
    "tosa.fully_connected": _fully_connected,
}


class Upgrader:
    """Upgrades the operators of one function."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._replaced: set[Tensor] = set()

    def upgrade(self, operator: Operator, operation: Operation) -> tuple[list[Operator], list[Operator]]:
        """Brings the operator and the operation's attributes up to date. Gives what goes around it."""
        rewrite, name = _UPGRADES.get(operator.name), operator.name
        if operation.name in ("tosa.const", "tosa.const_shape") and "value" in operation.attributes:
            self._context.tolerate(f"{name}'s `value` is `values` since TOSA 1.0", operator.location)
        if not rewrite or not operator.inputs or not operator.outputs:
            return [], []
        old, before = _Upgrade(operator, operation), operator.inputs.copy()
        try:
            rewrite(old)
        except _NoUpgradeError as cause:
            message = f"{operation.name} is in the form of TOSA 0.80 and cannot be upgraded: {cause}"
            self._context.defect(
                "tosa-0.80", message, operator.location, "convert the model again, for TOSA 1.0"
            )
        else:
            if old.changed:
                self._context.tolerate(f"{name} is in a form from before TOSA 1.0", operator.location)
        if old.changed:
            self._context.upgraded.add(name)
            self._replaced |= {tensor for tensor in before if tensor.data is not None}.difference(
                operator.inputs
            )
        return old.before, old.after

    def finish(self, function: Block) -> Block:
        if self._replaced:
            # An old permutation or padding may be i64, and would alone make the graph need that extension.
            function = without_dead_code(
                function, lambda operator: self._replaced.isdisjoint(operator.outputs)
            )
        function, changed = _with_explicit_operands(function)
        for operator in changed:
            message = "COND_IF's regions use outer values, and take no arguments"
            self._context.tolerate(message, operator.location)
        return function


def _with_explicit_operands(function: Block) -> tuple[Block, list[Operator]]:
    """The older `cond_if` has no block arguments: the outer values that it uses are its input list."""
    implicit = {
        operator
        for operator in function.walk()
        if operator.name == "COND_IF" and not any(block.inputs for block in operator.blocks)
    }
    return pass_captures(function, only=implicit) if implicit else (function, [])
