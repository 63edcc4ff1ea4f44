"""What passes share."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

from tosa_deploy.compiler.ir import Body, Group, Node, View
from tosa_deploy.graph import Operator, Tensor
from tosa_deploy.spec.cores import Optimize

_Kind = TypeVar("_Kind", bound=Node)


@dataclass(frozen=True)
class Options:
    """What a pass may depend on, beside the IR. The back end is not among them."""

    optimize: Optimize
    is_usable: Callable[[Node], bool] = lambda node: True
    """Whether the device has a kernel for a pattern's node. If not, its operators stay as they are."""
    can_copy: bool = True
    """Firmware that another release built for one model may lack even that kernel."""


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


def with_replacements(body: Body, replaced: Mapping[Node, Node | None]) -> list[Node]:
    """None drops a node. A view of a tensor that nothing makes any more goes with that tensor."""
    nodes = [new for node in body.nodes if (new := replaced.get(node, node))]
    gone = {tensor for node in replaced for tensor in node.writes}
    gone.difference_update(tensor for node in replaced.values() if node for tensor in node.writes)
    roots = body.roots()
    return [node for node in nodes if not (isinstance(node, View) and roots[node.output] in gone)]


class Links:
    """Which node makes each tensor and which read it, seen through views."""

    def __init__(self, body: Body) -> None:
        self._roots = body.roots()
        self._positions = {node: position for position, node in enumerate(body.nodes)}
        self._results = {*map(self.root, body.outputs)}
        self._makers: dict[Tensor, Node] = {}
        self._readers: dict[Tensor, list[Node]] = defaultdict(list)
        for node in body.nodes:
            if not isinstance(node, View):
                self._makers.update(dict.fromkeys(node.writes, node))
                for tensor in node.reads:
                    self._readers[self.root(tensor)].append(node)

    def root(self, tensor: Tensor) -> Tensor:
        return self._roots.get(tensor, tensor)

    def has(self, *nodes: Node) -> bool:
        """Whether they are in the body itself, not in a region of it."""
        return all(node in self._positions for node in nodes)

    def maker(self, tensor: Tensor) -> Node | None:
        return self._makers.get(self.root(tensor))

    def is_result(self, tensor: Tensor) -> bool:
        return self.root(tensor) in self._results

    def only_reader(self, tensor: Tensor) -> Node | None:
        """The node that is all that needs the tensor, and needs it once."""
        readers = self._readers[self.root(tensor)]
        return readers[0] if len(readers) == 1 and not self.is_result(tensor) else None

    def operators(self, nodes: Iterable[Node]) -> tuple[Operator, ...]:
        """Theirs, in the order in which they run."""
        ordered = sorted(nodes, key=self._positions.__getitem__)
        return tuple(operator for node in ordered for operator in node.operators)
