"""Evaluates the level rules of an operator's entry."""

import re
from functools import cache

from tosa_deploy.checker.ledger import Ledger
from tosa_deploy.graph import DYNAMIC
from tosa_deploy.graph.site import Site
from tosa_deploy.spec.elements import Element


def check_level_rules(ledger: Ledger, site: Site) -> None:
    for limit, term in site.spec.level_rules:
        if term.startswith("#"):
            ledger.measure(limit, _length(site, term[1:]), f"the length of {term[1:]}")
        elif (value := _evaluate(site, term)) is not None:
            ledger.measure(limit, value, _label(term))


@cache
def _parts(term: str) -> list[str]:
    return re.split(r"([*/])", term)


@cache
def _label(term: str) -> str:
    return (
        f"the largest value of {term}" if term.isidentifier() and term.islower() else " ".join(_parts(term))
    )


def _length(site: Site, name: str) -> int:
    tensors = (site.inputs | site.outputs)[name]
    listed = any(
        operand.variadic and operand.name == name for operand in site.spec.inputs + site.spec.outputs
    )
    if listed:
        return len(tensors)
    return tensors[0].size if tensors[0].element is Element.SHAPE else 0


def _evaluate(site: Site, term: str) -> int | None:
    """None where the value is known only at run time, or is too malformed to have one."""
    first, *rest = _parts(term)
    left = _atom(site, first)
    if not rest or left is None:
        return left
    right = _atom(site, rest[1])
    if right is None or min(left, right) < 1:
        return None
    return left * right if rest[0] == "*" else left // right


def _atom(site: Site, text: str) -> int | None:
    if text.isupper():
        extent = site.dims.get(text, DYNAMIC)
        return None if extent == DYNAMIC else extent
    name, _, index = text.rstrip("]").partition("[")
    values = site.ints(name) or ()
    return max(values[int(index) : int(index) + 1] if index else values, default=None)
