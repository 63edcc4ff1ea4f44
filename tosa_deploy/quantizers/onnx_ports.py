"""Moves a QDQ model's first quantization and last dequantization out of it, so that it takes integers."""

from collections import Counter
from collections.abc import Sequence

import onnx


def use_integer_ports(graph: onnx.GraphProto, state_pairs: Sequence[tuple[int, int]]) -> None:
    """The ports keep their names. One that something uses in float stays float, as does its partner."""
    types = {one.name: one.data_type for one in graph.initializer}
    uses = Counter(name for node in graph.node for name in node.input)
    uses.update(name for node in graph.node for name in inner_inputs(node))
    producers = {name: node for node in graph.node for name in node.output}
    outputs, firsts, lasts = {port.name for port in graph.output}, {}, {}
    for index, port in enumerate(graph.input):
        node = next((node for node in graph.node if port.name in node.input), None)
        if node and node.op_type == "QuantizeLinear" and uses[port.name] == 1 and port.name not in outputs:
            firsts[index] = node
    inner = producers.keys() - {node.output[0] for node in firsts.values()}
    for index, port in enumerate(graph.output):
        node = producers.get(port.name)
        if node and node.op_type == "DequantizeLinear" and node.input[0] in inner:
            inner.remove(node.input[0])
            lasts[index] = node
    for taken, given in state_pairs:
        if taken not in firsts or given not in lasts:
            firsts.pop(taken, None)
            lasts.pop(given, None)
    names, gone = {}, list(firsts.values())
    for index, node in firsts.items():
        names[node.output[0]] = graph.input[index].name
        graph.input[index].type.tensor_type.elem_type = types[node.input[2]]
    for index, node in lasts.items():
        port = graph.output[index]
        # Later layers may still use the real values.
        names |= {node.input[0]: port.name, port.name: f"{port.name}_real"}
        port.type.tensor_type.elem_type = types[node.input[2]]
        if not uses[port.name]:
            gone.append(node)
    for node in gone:
        graph.node.remove(node)
    _rename(graph, names)
    graph.ClearField("value_info")


def inner_inputs(node: onnx.NodeProto) -> list[str]:
    """Those of the nodes in its subgraphs."""
    inner = [one for attribute in node.attribute for one in attribute.g.node]
    return [name for one in inner for name in (*one.input, *inner_inputs(one))]


def _rename(graph: onnx.GraphProto, names: dict[str, str]) -> None:
    for node in graph.node:
        for side in (node.input, node.output):
            side[:] = [names.get(name, name) for name in side]
        for attribute in node.attribute:
            if attribute.HasField("g"):
                _rename(attribute.g, names)
