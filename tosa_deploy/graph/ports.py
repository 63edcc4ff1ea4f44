"""Takes inputs and outputs away from the entry function: as constants, or in pairs as variables."""

import logging
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from tosa_deploy.errors import InputError, UsageError
from tosa_deploy.graph.builder import Builder
from tosa_deploy.graph.expansion import expand
from tosa_deploy.graph.model import Graph, Operator, Tensor, Variable
from tosa_deploy.graph.names import Role
from tosa_deploy.graph.rewrite import Rewriter, constant_operator
from tosa_deploy.graph.uids import assign_uids
from tosa_deploy.graph.values import checked_cast, describe, fills, match_keys, slot_keys, slots
from tosa_deploy.spec.elements import Array, Element

log = logging.getLogger(__name__)

_QUANTIZED = (Element.INT8, Element.INT16)
_SHIFTS = range(18, 63)
"""Those with which RESCALE is defined for every int16 value."""


def fixed_value(name: str, value: ArrayLike, shape: Sequence[int], dtype: np.dtype[Any]) -> Array:
    """What an input is fixed to. Floats are rounded to its type; integers must fit it."""
    given, wanted = np.asarray(value), describe(dtype, tuple(shape))
    cast, is_lost = checked_cast(given, dtype)
    if is_lost.any():
        raise UsageError(f"input '{name}' is {wanted}, so it cannot be fixed to {given[is_lost].flat[0]}")
    try:
        return np.broadcast_to(cast.reshape(shape) if fills(cast.shape, shape) else cast, shape)
    except ValueError:
        raise UsageError(
            f"input '{name}' is {wanted}, so it cannot be fixed to values of the shape {list(cast.shape)}"
        ) from None


def fix_inputs(graph: Graph, values: Mapping[str, ArrayLike]) -> Graph:
    """The graph's shapes must be resolved."""
    entry, rewriter, constants = graph.main, Rewriter(), {}
    for index, key in _positions(entry.inputs, list(values), "input", "--fix").items():
        tensor = entry.inputs[index]
        data = fixed_value(tensor.name, values[key], tensor.shape, tensor.dtype)
        constants[index] = replace(tensor, data=data.view(tensor.element.dtype))
        rewriter.replace(tensor, constants[index])
    function = rewriter.block(entry)
    function.inputs = [tensor for index, tensor in enumerate(function.inputs) if index not in constants]
    function.operators[:0] = map(constant_operator, constants.values())
    return graph.with_entry(function)


@dataclass(frozen=True)
class StatePair:
    """An input that takes what an output gave in the invocation before. Its variable has the input's name."""

    input: Tensor
    output: Tensor

    @property
    def changes_scale(self) -> bool:
        """Converters often give scales that differ in their last bit, which moves no value."""
        before, after = self.output.quantization, self.input.quantization
        if not (before and after):
            return False
        is_near = math.isclose(before.scale, after.scale, rel_tol=0.25 / 2**self.input.element.bits)
        return not is_near or before.zero_point != after.zero_point or self.input.dtype != self.output.dtype

    @property
    def zero(self) -> Array:
        """The real value zero, as the input stores it."""
        stored = self.input.quantization.zero_point if self.input.quantization else 0
        return np.broadcast_to(np.array(stored).astype(self.input.dtype), self.input.shape)

    def scaling(self) -> tuple[int, int, int, int]:
        """From the output to the input: a multiplier, a shift, and the two zero points."""
        before, after = self.output.quantization, self.input.quantization
        assert before and after
        fraction, exponent = math.frexp(before.scale / after.scale if after.scale > 0 else 0)
        return min(round(fraction * 2**31), 2**31 - 1), 31 - exponent, before.zero_point, after.zero_point

    def carried(self, values: Array) -> Array:
        """The nearest values that the input can hold to these of the output."""
        if not self.changes_scale:
            return values.view(self.input.dtype)
        multiplier, shift, before, after = self.scaling()
        steps = values.view(self.output.dtype).astype(np.int64) - before
        scaled = (steps * multiplier + (1 << shift - 1) >> shift) + after
        limits = np.iinfo(self.input.dtype)
        return np.asarray(np.clip(scaled, limits.min, limits.max)).astype(self.input.dtype)


def find_pairs(graph: Graph, names: Mapping[str, str]) -> list[StatePair]:
    """`names` has each input's output. The graph's shapes must be resolved."""
    pairs = []
    for index, key in _positions(graph.inputs, list(names), "input", "--state-pair").items():
        (position,) = _positions(graph.outputs, [names[key]], "output", "--state-pair")
        pair = StatePair(graph.inputs[index], graph.outputs[position])
        if cause := _obstacle(pair, graph.variables):
            raise UsageError(f"--state-pair {key}={names[key]}: {cause}")
        pairs.append(pair)
    return pairs


def _obstacle(pair: StatePair, variables: Sequence[Variable]) -> str | None:
    taken, given = pair.input, pair.output
    types = f"the input is {taken.type_text} and the output {given.type_text}"
    if any(variable.name == taken.name for variable in variables):
        return f"the model already has a variable named '{taken.name}'"
    if not given.is_static or taken.size != given.size:
        return f"{types}, but they must hold the same number of values"
    if not pair.changes_scale:
        return None if taken.dtype == given.dtype else f"{types}, and no scales say how to convert them"
    multiplier, shift, _, _ = pair.scaling()
    if not {taken.element, given.element} <= {*_QUANTIZED} or multiplier <= 0 or shift not in _SHIFTS:
        return f"{types}, with scales between which no RESCALE converts"
    return None


def pair_state(graph: Graph, pairs: Sequence[StatePair]) -> Graph:
    """Each pair becomes a variable, which starts at the real value zero and has the first free uid."""
    entry, reads, writes, variables = graph.main, [], [], [*graph.variables]
    for pair in pairs:
        taken, uid = pair.input, assign_uids([*(one.uid for one in variables), None])[-1]
        initial = pair.zero.view(taken.element.dtype)
        variables.append(
            Variable(taken.name, uid, taken.shape, taken.element, initial, taken.location, taken.source_type)
        )
        reads.append(Operator("VARIABLE_READ", [], [taken], {"name": taken.name}, location=taken.location))
        writes += _write(pair)
    inputs = [one for one in entry.inputs if all(one is not pair.input for pair in pairs)]
    outputs = [one for one in entry.outputs if all(one is not pair.output for pair in pairs)]
    function = replace(entry, inputs=inputs, operators=[*reads, *entry.operators, *writes], outputs=outputs)
    return replace(graph.with_entry(function), variables=variables)


def _write(pair: StatePair) -> list[Operator]:
    taken, value, steps = pair.input, pair.output, []
    if pair.changes_scale or taken.shape != value.shape:
        change = "rescaled" if pair.changes_scale else "reshaped"
        log.info("output '%s' is %s to become input '%s'", value.name, change, taken.name)
        value = replace(taken, name=f"{taken.name}.next", unsigned=False)
        place = Operator("IDENTITY", [pair.output], [value], location=pair.output.location)
        steps = expand(place, lambda builder: _converted(builder, pair))
    return [*steps, Operator("VARIABLE_WRITE", [value], [], {"name": taken.name}, location=value.location)]


def _converted(builder: Builder, pair: StatePair) -> Tensor:
    taken, value = pair.input, pair.output
    if pair.changes_scale and taken.element is value.element is Element.INT8:
        # A table also serves two unsigned tensors, which one RESCALE may not.
        table = pair.carried(np.arange(-128, 128).astype(np.int8))
        if value.unsigned:
            value = builder.op("IDENTITY", value)
            value.unsigned = False
        value = builder.op("TABLE", value, table.view(np.int8))
    elif pair.changes_scale:
        multiplier, shift, before, after = pair.scaling()
        value = builder.op(
            "RESCALE",
            value,
            multiplier,
            shift,
            np.array([before]).astype(value.element.dtype),
            np.array([after]).astype(taken.element.dtype),
            result=taken.element,
            input_unsigned=value.unsigned,
            output_unsigned=taken.unsigned,
        )
    return value if value.shape == taken.shape else builder.op("RESHAPE", value, list(taken.shape))


def _positions(tensors: Sequence[Tensor], keys: Sequence[str], role: Role, flag: str) -> dict[int, str]:
    if any(tensor.scaling for tensor in tensors):
        raise UsageError(f"{flag} cannot be used on a graph that has a block-scaled {role}")
    try:
        return dict(sorted(match_keys(slots(tensors), slot_keys(tensors, role), keys, role).items()))
    except InputError as error:
        raise UsageError(f"{flag}: {error}") from None
