"""Seeded random inputs, with the corner values that break kernels."""

import logging
import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from tosa_deploy.comparator.domains import Domain, input_domains
from tosa_deploy.comparator.scatter_indices import make_indices_distinct
from tosa_deploy.comparator.vectors import Values, set_state
from tosa_deploy.device.simulator import SimulatorModel
from tosa_deploy.errors import RunError, UnpredictableError, UsageError
from tosa_deploy.graph import Graph, Tensor
from tosa_deploy.graph.values import slots
from tosa_deploy.sim.custom import can_simulate
from tosa_deploy.sim.numerics import float_format, integer_range
from tosa_deploy.spec.elements import Array, Element

log = logging.getLogger(__name__)

DEFAULT_RANDOM = 4
"""The number of invocations, where the user names none."""
MAX_RANDOM_BYTES = 2**31
_INVOCATION_OVERHEAD = 512
_CORNER_SHARE = 1 / 16
_BEARABLE_SHARE = 0.3
"""The share of an output that may be NaN or infinite. One invocation in four is all corner values."""


@dataclass(frozen=True)
class _Ranges:
    integers: tuple[int, int]
    floats: tuple[float, float] = (-math.inf, math.inf)
    has_corners: bool = True

    def __str__(self) -> str:
        low, high = self.floats
        floats = "" if low == -math.inf else f" and floats from {low:g} to {high:g}"
        floats = " and positive floats" if self.floats == _POSITIVE else floats
        corners = "" if self.has_corners else ", with no corner values"
        return f"integers from {self.integers[0]} to {self.integers[1]}{floats}{corners}"


_POSITIVE = (0.0, math.inf)
# Full-range integers overflow sums, and an operator's domain may lie behind arithmetic, as in LOG(1 - x).
# So narrower ranges are tried in turn.
_INTEGER_RANGES = (
    _Ranges((-(2**63), 2**63 - 1)),
    _Ranges((-(2**15), 2**15 - 1)),
    _Ranges((-128, 127)),
    _Ranges((1, 7), _POSITIVE),
    _Ranges((0, 1), _POSITIVE),
    _Ranges((0, 0), _POSITIVE),
)
_FLOAT_RANGES = tuple(_Ranges((1, 7), floats) for floats in ((0.0625, 0.875), (2, 16), (-4, -0.0625)))
# Corner values make two inputs equal, which a division by their difference cannot bear.
_PLAIN_RANGES = (_Ranges((-(2**15), 2**15 - 1), has_corners=False),)


def random_inputs(graph: Graph, count: int, seed: int = 0, state: Values | None = None) -> list[Values]:
    """`count` consecutive invocations of a runnable graph, which give it a defined, finite result if any do.

    The first is random with corner values sprinkled in; the second is made of corner values alone.
    """
    tensors = slots(graph.inputs)
    size = count * (_INVOCATION_OVERHEAD + sum(tensor.size * tensor.dtype.itemsize for tensor in tensors))
    if size > MAX_RANDOM_BYTES:
        raise UsageError(
            f"{count:,} random invocations take {size:,} bytes; the limit is {MAX_RANDOM_BYTES:,}"
        )
    domains, widest = input_domains(graph), _INTEGER_RANGES[0]

    def draw(ranges: _Ranges) -> list[Values]:
        invocations = _draw_all(tensors, count, seed, ranges, domains)
        make_indices_distinct(graph, invocations, np.random.default_rng(seed))
        return invocations

    if not can_simulate(graph):
        return draw(widest)
    has_floats = any(tensor.element.is_float for tensor in tensors)
    best, chosen, least_share = widest, None, math.inf
    for ranges in (*_INTEGER_RANGES[:-1], *_FLOAT_RANGES * has_floats, *_PLAIN_RANGES, _INTEGER_RANGES[-1]):
        invocations = draw(ranges)
        share = _useless_share(graph, invocations, state or {})
        # A mask of -inf is there whatever the inputs, so a narrower range must gain much.
        if share < least_share / 2:
            best, chosen, least_share = ranges, invocations, share
        if least_share <= _BEARABLE_SHARE:
            break
    if chosen is None:
        log.warning("no random inputs were found that give this model a result; give it inputs of your own")
    elif best is not widest:
        log.info("random inputs are kept to %s: others make the result unpredictable or NaN", best)
    return chosen or draw(widest)


def random_inputs_of_0_1(graph: Graph, count: int, seed: int, state: Values) -> list[Values]:
    """What release 0.1.0 drew, which minded no domains and no NaNs. Goldens were recorded for these."""
    for ranges in _INTEGER_RANGES:
        invocations = _draw_all(slots(graph.inputs), count, seed, ranges, {})
        try:
            _simulate(graph, invocations, state)
        except RunError as error:
            if isinstance(error, UnpredictableError):
                continue
        break
    return invocations


def _simulate(graph: Graph, invocations: list[Values], state: Values) -> list[Values]:
    model = SimulatorModel(graph)
    set_state(model, state)
    return model.run_many(invocations)


def _useless_share(graph: Graph, invocations: list[Values], state: Values) -> float:
    """The largest share of an output that is not finite. Infinite if there is no result at all."""
    try:
        outputs = _simulate(graph, invocations, state)
    except RunError:
        return math.inf
    floats = [tensor.name for tensor in slots(graph.outputs) if tensor.element.is_float]
    shares = [np.mean([np.mean(~np.isfinite(one[name])) for one in outputs]) for name in floats]
    return float(max(shares, default=0))


def _draw_all(
    tensors: list[Tensor], count: int, seed: int, ranges: _Ranges, domains: Mapping[Tensor, Domain]
) -> list[Values]:
    rng = np.random.default_rng(seed)
    return [
        {
            one.name: _draw(rng, one, ranges, domains.get(one, Domain()), 1 if index == 1 else _CORNER_SHARE)
            for one in tensors
        }
        for index in range(count)
    ]


def _draw(
    rng: np.random.Generator, tensor: Tensor, ranges: _Ranges, domain: Domain, corner_share: float
) -> Array:
    element, corner_share = tensor.element, corner_share * ranges.has_corners
    if element is Element.BOOL:
        return np.asarray(rng.random(tensor.shape) < 0.5)
    if element is Element.FP8UE8M0:
        return np.asarray(np.exp2(rng.integers(-4, 5, tensor.shape))).astype(element.dtype)
    if element.is_float:
        values, corners = _floats(rng, tensor, domain & Domain(*ranges.floats))
    else:
        if math.isinf(domain.high):  # A bounded domain, such as an index's, needs no narrowing.
            domain &= Domain(*ranges.integers)
        domain = Domain(*integer_range(element)) & domain
        if 1 < domain.distinct <= domain.high - domain.low + 1 and tensor.size % domain.distinct == 0:
            return _distinct(rng, tensor, domain).astype(element.dtype).view(tensor.dtype)
        values, corners = _integers(rng, tensor, int(domain.low), int(domain.high))
    mixed = np.where(rng.random(tensor.shape) < corner_share, rng.choice(corners, tensor.shape), values)
    typed = mixed.astype(element.dtype)
    if domain.nonzero:
        typed[typed == 0] = 1
    return typed.view(tensor.dtype)


def _floats(rng: np.random.Generator, tensor: Tensor, domain: Domain) -> tuple[Array, list[float]]:
    if math.isfinite(domain.high):
        return rng.uniform(domain.low, domain.high, tensor.shape), [domain.low, domain.high]
    values, corners = (
        rng.standard_normal(tensor.shape),
        [1.0, 2.0 ** -float_format(tensor.element).fraction_bits],
    )
    return (values, [*corners, 0.0, -0.0, -1.0]) if domain.low < 0 else (np.abs(values), corners)


def _integers(rng: np.random.Generator, tensor: Tensor, low: int, high: int) -> tuple[Array, list[float]]:
    zero = tensor.quantization.zero_point if tensor.quantization else 0
    values = rng.integers(low, high, tensor.shape, endpoint=True)
    return values, [value for value in (low, high, zero, -1, 0, 1) if low <= value <= high]


def _distinct(rng: np.random.Generator, tensor: Tensor, domain: Domain) -> Array:
    span = int(domain.high - domain.low) + 1
    runs = [rng.choice(span, domain.distinct, replace=False) for _ in range(tensor.size // domain.distinct)]
    return np.asarray(np.reshape(runs, tensor.shape) + int(domain.low))
