"""Float normalizations."""

from collections.abc import Sequence

from tosa_deploy.importers.lowerings.arrays.reductions import mean
from tosa_deploy.importers.lowerings.arrays.value import Value


def inverse_rms(x: Value, axes: Sequence[int], epsilon: float) -> Value:
    return (mean(x * x, axes) + epsilon).apply("RSQRT")


def standardize(x: Value, axes: Sequence[int], epsilon: float) -> tuple[Value, Value, Value]:
    """The result, the mean, and the inverse of the standard deviation."""
    centre = mean(x, axes)
    deviations = x - centre
    factor = inverse_rms(deviations, axes, epsilon)
    return deviations * factor, centre, factor


def per_channel(values: Value, rank: int) -> Value:
    """A vector, shaped to broadcast along axis 1."""
    return values.reshape((-1, *[1] * (rank - 2)))
