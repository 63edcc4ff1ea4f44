"""How one array stands against what it should be."""

from dataclasses import dataclass, field

import numpy as np

from tosa_deploy.spec.elements import Array


@dataclass(frozen=True)
class Difference:
    index: tuple[int, ...]
    expected: float
    actual: float

    def __str__(self) -> str:
        expected, actual = (
            f"{one:.9g}" if isinstance(one, float) else str(one) for one in (self.expected, self.actual)
        )
        return f"{list(self.index)}: expected {expected}, got {actual}"


@dataclass(frozen=True)
class Verdict:
    rule: str
    wrong: int
    total: int
    first: Difference | None
    worst: Difference | None
    """Of the wrong elements."""
    max_error: float
    mean_error: float
    """Absolute, over the elements where both sides are finite."""
    passes_zeros: bool = False
    """Whether a device that gave nothing but zeros would have passed too."""
    wrong_at: Array = field(default_factory=lambda: np.zeros(0, np.intp), compare=False, repr=False)
    """The positions of the wrong elements, in the flattened array."""

    @property
    def passed(self) -> bool:
        return not self.wrong

    @property
    def is_unbounded(self) -> bool:
        """Whether a wrong element is NaN or infinite on either side, which `max_error` leaves out."""
        return self.worst is not None and not np.isfinite(
            float(self.worst.actual) - float(self.worst.expected)
        )


def make_verdict(rule: str, acceptable: Array, expected: Array, actual: Array) -> Verdict:
    """`expected` and `actual` are of NumPy's own types. `acceptable` says which elements meet the rule."""
    acceptable, expected, actual = np.broadcast_arrays(acceptable, expected, actual)
    with np.errstate(all="ignore"):
        errors = np.abs(actual.astype(np.float64) - expected.astype(np.float64))
    finite = errors[np.isfinite(errors)]
    wrong = np.flatnonzero(~acceptable)

    def difference(position: np.intp) -> Difference:
        index = tuple(map(int, np.unravel_index(position, actual.shape)))
        return Difference(index, expected[index].item(), actual[index].item())

    first = difference(wrong[0]) if wrong.size else None
    # argmax takes a NaN as the largest, so a NaN is the worst.
    worst = difference(wrong[np.argmax(np.ravel(errors)[wrong])]) if wrong.size else None
    mean = float(finite.mean()) if finite.size else 0.0
    largest = float(finite.max(initial=0))
    return Verdict(rule, wrong.size, actual.size, first, worst, largest, mean, wrong_at=wrong)
