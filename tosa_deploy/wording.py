"""Lists in messages."""

from collections.abc import Iterable


def listed(texts: Iterable[str], most: int | None = None) -> str:
    """`a, b`, or `a, b and 3 more` if there are over `most`, or `none`."""
    every = list(texts)
    shown = every[:most]
    more = f" and {len(every) - len(shown)} more" if len(shown) < len(every) else ""
    return ", ".join(shown) + more or "none"


def quoted(names: Iterable[str], most: int | None = None) -> str:
    """The same, with each name in quotes."""
    return listed((f"'{name}'" for name in names), most)
