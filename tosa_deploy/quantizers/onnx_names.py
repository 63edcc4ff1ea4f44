"""Keeps a layer's name on the nodes that are made from it, for reports and for `--keep-float`.

Such a node is named `LAYER;PART`, and reports show what comes before the semicolon.
"""

from collections.abc import Collection, Iterator

import onnx

from tosa_deploy.graph.names import DistinctNames
from tosa_deploy.quantizers.request import Refusal, matches_name

_CONVERSIONS = ("QuantizeLinear", "DequantizeLinear")


class Layers:
    """Those of the float model, and which of them stay in float."""

    def __init__(self, graph: onnx.GraphProto, keep_float: Collection[str]) -> None:
        """A node with no name gets that of its result."""
        nodes, self._distinct = list(_walk(graph)), DistinctNames()
        for node in sorted(nodes, key=lambda node: not node.name):
            node.name = self._distinct.take(node.name or node.output[0])
        self._names = {node.name for node in nodes}
        self._producers = {result: node.name for node in nodes for result in node.output}
        self._types = {name.lower() for name in keep_float} & {node.op_type.lower() for node in nodes}
        self._named: dict[str, set[str]] = {}
        self._kept = {_layer(node.name) for node in nodes if node.op_type.lower() in self._types}
        for given in (name for name in keep_float if name.lower() not in self._types):
            wanted = _layer(given)
            self._named[given] = {
                _layer(node.name)
                for node in nodes
                if any(matches_name(_layer(name), wanted) for name in (node.name, *node.output))
            }
            if not self._named[given]:
                raise Refusal(f"--keep-float: the model has no operator or layer '{given}'")
            self._kept |= self._named[given]

    def is_kept(self, node: onnx.NodeProto) -> bool:
        return node.op_type.lower() in self._types or _layer(node.name) in self._kept

    def name_fused(self, graph: onnx.GraphProto) -> None:
        """ONNX Runtime calls them `LAYER/FUSION`."""
        for node in graph.node:
            layer = node.name = node.name or node.output[0]
            while layer and layer not in self._names:
                layer = layer.rpartition("/")[0]
            if layer and layer != node.name:
                node.name = f"{layer};{node.name[len(layer) + 1 :]}"
            for result in node.output:
                self._producers.setdefault(result, node.name)
        left = {_layer(node.name) for node in _walk(graph)}
        for given, layers in self._named.items():
            if not layers & left:
                raise Refusal(f"--keep-float: '{given}' is folded into the layer before it, so name that one")

    def name_conversions(self, graph: onnx.GraphProto) -> None:
        """The quantizer names them after their tensors."""
        for node in graph.node:
            tensor = node.name.removesuffix(f"_{node.op_type}")
            if node.op_type in _CONVERSIONS and tensor in self._producers:
                node.name = self._distinct.take(f"{self._producers[tensor]};{node.op_type}")


def _layer(name: str) -> str:
    return name.partition(";")[0]


def _walk(graph: onnx.GraphProto) -> Iterator[onnx.NodeProto]:
    for node in graph.node:
        yield node
        yield from (inner for attribute in node.attribute for inner in _walk(attribute.g))
