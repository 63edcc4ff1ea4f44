"""Which nodes of a graph must run, and in what order."""

from collections import Counter
from collections.abc import Iterable, Sequence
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
    followers: dict[int, list[int]] = {index: [] for index in waits}
    for index, earlier in waits.items():
        for one in earlier:
            followers[one].append(index)
    ready, order = sorted(index for index, earlier in waits.items() if not earlier), []
    while ready:
        order.append(done := heappop(ready))
        for index in followers[done]:
            waits[index].remove(done)
            if not waits[index]:
                heappush(ready, index)
    if stuck := [index for index, earlier in waits.items() if earlier]:
        raise ValueError(f"operator {min(stuck)} ({nodes[min(stuck)].op_type}) depends on a cycle")
    return order, uses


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
