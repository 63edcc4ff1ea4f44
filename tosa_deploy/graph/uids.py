"""Numbers for the variables that their author left without one."""

from collections.abc import Sequence
from itertools import count


def assign_uids(given: Sequence[int | None]) -> list[int]:
    """Each None becomes the smallest number from 0 up that is still free, in the order of declaration."""
    taken = set(given)
    free = (uid for uid in count() if uid not in taken)
    return [next(free) if uid is None else uid for uid in given]
