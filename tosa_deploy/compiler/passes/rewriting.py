"""What passes share."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

from tosa_deploy.compiler.ir import Group, Node
from tosa_deploy.spec.cores import Optimize

_Kind = TypeVar("_Kind", bound=Node)


@dataclass(frozen=True)
class Options:
    """What a pass may depend on, beside the IR. The back end is not among them."""

    optimize: Optimize


def rewrite_each(nodes: Sequence[Node], kind: type[_Kind], rewrite: Callable[[_Kind], Node]) -> list[Node]:
    """The nodes, with each of one kind rewritten, those in groups included."""
    rewritten: list[Node] = []
    for node in nodes:
        if isinstance(node, kind):
            node = rewrite(node)
        elif isinstance(node, Group) and (inner := rewrite_each(node.nodes, kind, rewrite)) != node.nodes:
            node = replace(node, nodes=inner)
        rewritten.append(node)
    return rewritten
