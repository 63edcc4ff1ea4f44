"""Seeded random inputs, with the corner values that break kernels."""

import logging

import numpy as np

from tosa_deploy.compare.vectors import Values, set_state
from tosa_deploy.device.simulator import SimulatorModel
from tosa_deploy.errors import RunError, UnpredictableError, UsageError
from tosa_deploy.graph import Graph, Tensor
from tosa_deploy.graph.values import slots
from tosa_deploy.sim.numerics import float_format
from tosa_deploy.spec.elements import Array, Element

log = logging.getLogger(__name__)

DEFAULT_RANDOM = 4
"""The number of invocations, where the user names none."""
MAX_RANDOM_BYTES = 2**31
_INVOCATION_OVERHEAD = 512
_CORNER_SHARE = 1 / 16
# Full-range integers overflow sums and miss the bounds of indices, so narrower ranges are tried in turn.
# POW needs positive floats, which come with the ranges that hold no negative integer.
_INTEGER_RANGES = ((-(2**63), 2**63 - 1), (-(2**15), 2**15 - 1), (-128, 127), (1, 7), (0, 1), (0, 0))


def random_inputs(graph: Graph, count: int, seed: int = 0, state: Values | None = None) -> list[Values]:
    """`count` consecutive invocations of a runnable graph, on which TOSA defines its result, if possible.

    The first is random with corner values sprinkled in; the second is made of corner values alone.
    """
    tensors = slots(graph.inputs)
    size = count * (_INVOCATION_OVERHEAD + sum(tensor.size * tensor.dtype.itemsize for tensor in tensors))
    if size > MAX_RANDOM_BYTES:
        raise UsageError(
            f"{count:,} random invocations take {size:,} bytes; the limit is {MAX_RANDOM_BYTES:,}"
        )
    for attempt, bounds in enumerate(_INTEGER_RANGES):
        rng = np.random.default_rng(seed)
        invocations = [
            {
                tensor.name: _draw(rng, tensor, bounds, 1 if index == 1 else _CORNER_SHARE)
                for tensor in tensors
            }
            for index in range(count)
        ]
        if _is_predictable(graph, invocations, state or {}):
            if attempt:
                log.info(
                    "random inputs are kept to %s: others make the result unpredictable", _range_text(bounds)
                )
            break
    return invocations


def _range_text(bounds: tuple[int, int]) -> str:
    return f"integers from {bounds[0]} to {bounds[1]}" + (" and positive floats" if bounds[0] >= 0 else "")


def _is_predictable(graph: Graph, invocations: list[Values], state: Values) -> bool:
    try:
        model = SimulatorModel(graph)
        set_state(model, state)
        model.run_many(invocations)
    except RunError as error:
        return not isinstance(error, UnpredictableError)
    return True


def _draw(rng: np.random.Generator, tensor: Tensor, bounds: tuple[int, int], corner_share: float) -> Array:
    element = tensor.element
    values: Array
    corners: list[float]
    if element is Element.BOOL:
        return np.asarray(rng.random(tensor.shape) < 0.5)
    if element is Element.FP8UE8M0:
        return np.asarray(np.exp2(rng.integers(-4, 5, tensor.shape))).astype(element.dtype)
    if element.is_float:
        values = rng.standard_normal(tensor.shape)
        corners = [1.0, 2.0 ** -float_format(element).fraction_bits]
        if bounds[0] < 0:
            corners += [0.0, -0.0, -1.0]
        else:
            values = np.abs(values)
    else:
        low, high = max(bounds[0], -(2 ** (element.bits - 1))), min(bounds[1], 2 ** (element.bits - 1) - 1)
        values = rng.integers(low, high, tensor.shape, endpoint=True)
        zero = tensor.quantization.zero_point if tensor.quantization else 0
        corners = [value for value in (low, high, zero, -1, 0, 1) if low <= value <= high]
    mixed = np.where(rng.random(tensor.shape) < corner_share, rng.choice(corners, tensor.shape), values)
    return mixed.astype(element.dtype).view(tensor.dtype)
