"""Checks what every pass must leave true of a body."""

from collections import defaultdict
from collections.abc import Container, Iterator, Sequence

from tosa_deploy.compiler.ir.nodes import Body, Group, Node, Part, Read, Shift, View, Write, accesses, whole
from tosa_deploy.compiler.program import byte_size
from tosa_deploy.graph import Operator, Tensor, Variable


def find_faults(body: Body, sound: Container[Node] = ()) -> Iterator[str]:
    """`sound` has the nodes whose own fields were checked before."""
    defined = set(body.inputs)
    covered: set[Operator] = set()
    yield from _node_faults(body.nodes, defined, sound)
    for tensor in body.outputs:
        if tensor not in defined and tensor.data is None:
            yield f"nothing writes the output '{tensor.name}'"
    for node in body.nodes:
        if not covered.isdisjoint(node.operators):
            yield f"{_name(node)}: another node stands for one of its operators"
        covered.update(node.operators)
    if shifted := [node.variable for node in body.nodes if isinstance(node, Shift)]:
        others = [access.variable for node in body.nodes for access in accesses(node)]
        if not body.is_entry or len({*shifted} - {*others}) < len(shifted):
            yield "a variable that is shifted may have another use"
    if any(isinstance(node, Read | Write) and node.in_place for node in body.nodes):
        yield from _variable_faults(body)


def _name(node: Node) -> str:
    return type(node).__name__ + "".join(f" '{tensor.name}'" for tensor in node.writes[:1])


def _node_faults(nodes: Sequence[Node], defined: set[Tensor], sound: Container[Node]) -> Iterator[str]:
    for node in nodes:
        for tensor in node.reads:
            if tensor not in defined and whole(tensor).data is None and whole(tensor) not in defined:
                yield f"{_name(node)} reads '{tensor.name}', which nothing before it writes"
        if node not in sound:
            yield from (f"{_name(node)}: {fault}" for fault in _own_faults(node))
        for tensor in node.writes:
            if tensor in defined:
                yield f"{_name(node)} writes '{tensor.name}' a second time"
            defined.add(whole(tensor))


def _own_faults(node: Node) -> Iterator[str]:
    yield from node.faults()
    for part in (*node.reads, *node.writes):
        if isinstance(part, Part) and not 0 <= part.offset <= byte_size(part.whole) - byte_size(part):
            yield f"a part reaches outside '{part.whole.name}'"
    if isinstance(node, Group):
        inside = set(node.reads)
        yield from _node_faults(node.nodes, inside, ())
        if node.output not in inside:
            yield "nothing in it writes its output"


def _variable_faults(body: Body) -> Iterator[str]:
    """What a variable holds is lost once anything else is stored there."""
    roots = body.roots()
    homes = {node.input: node for node in body.nodes if isinstance(node, Write) and node.in_place}
    residents: dict[Variable, list[Tensor]] = defaultdict(list)
    early: dict[Variable, Write] = {}
    lost: set[Tensor] = set()
    for node in body.nodes:
        if isinstance(node, View):
            continue
        if isinstance(node, Write) and node.in_place and node.variable not in early:
            yield f"no kernel makes '{node.input.name}' in the variable '{node.variable.name}'"
        if isinstance(node, Read) and node.in_place and node.variable.initial is None:
            yield f"{_name(node)} does not test whether '{node.variable.name}' has a value"
        for access in accesses(node):
            if early.pop(access.variable, access) is not access:
                yield f"{_name(node)} uses the variable '{access.variable.name}' after its storage was taken"
            if isinstance(access, Write) and not (access is node and access.in_place):
                lost.update(residents.pop(access.variable, ()))
        made = () if node.bodies or isinstance(node, Read | Shift) else node.writes
        for write in filter(None, map(homes.get, made)):
            lost.update(residents[write.variable])
            if early.setdefault(write.variable, write) is not write:
                yield f"{_name(node)} takes the storage of '{write.variable.name}' from another tensor"
            residents[write.variable] = [write.input]
        if isinstance(node, Read) and node.in_place:
            residents[node.variable].append(node.output)
        for tensor in lost.intersection(roots.get(tensor, tensor) for tensor in node.reads):
            yield f"{_name(node)} reads '{tensor.name}' from a variable that has changed"
    lost.update(*residents.values())
    for tensor in lost.intersection(roots.get(tensor, tensor) for tensor in body.outputs):
        yield f"the output '{tensor.name}' lives in a variable"
