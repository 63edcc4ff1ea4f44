"""Which nodes of a graph must run, and in what order."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from graphlib import CycleError, TopologicalSorter
from heapq import heappop, heappush

import onnx

from tosa_deploy.importers.onnx.model import subgraphs


def needed_nodes(nodes: Sequence[onnx.NodeProto], outputs: Iterable[str]) -> tuple[list[int], Counter[str]]:
    """Their positions, as near to the file's order as can be, and how often each name is used."""
    producers: dict[str, int] = {}
    for index, node in enumerate(nodes):
        for name in filter(None, node.output):
            if producers.setdefault(name, index) != index:
                raise ValueError(f"two operators compute '{name}'")
    uses = Counter(outputs)
    waits: dict[int, set[int]] = {}
    pending = [producers[name] for name in uses if name in producers]
    while pending:
        if (index := pending.pop()) not in waits:
            names = _reads(nodes[index])
            uses.update(names)
            waits[index] = {producers[name] for name in names if name in producers}
            pending += waits[index]
    return _earliest_first(waits, nodes), uses


def _earliest_first(waits: Mapping[int, set[int]], nodes: Sequence[onnx.NodeProto]) -> list[int]:
    sorter = TopologicalSorter(waits)
    try:
        sorter.prepare()
    except CycleError as error:
        first = min(error.args[1])
        raise ValueError(f"operator {first} ({nodes[first].op_type}) depends on a cycle") from None
    ready: list[int] = []
    order: list[int] = []
    while sorter.is_active():
        for index in sorter.get_ready():
            heappush(ready, index)
        order.append(heappop(ready))
        sorter.done(order[-1])
    return order


def _reads(node: onnx.NodeProto) -> list[str]:
    """Its inputs, and the outer names that its subgraphs use."""
    names = list(filter(None, node.input))
    for graph in subgraphs(node):
        own = {one.name for one in graph.input} | {one.name for one in graph.initializer}
        own.update(*(inner.output for inner in graph.node))
        used = [
            *(name for inner in graph.node for name in _reads(inner)),
            *(one.name for one in graph.output),
        ]
        names += [name for name in used if name not in own]
    return names
