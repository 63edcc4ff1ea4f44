"""Replaces each If whose condition follows from shapes and constants with its branch.

The quantizer does not look into branches, and ONNX Runtime's own folding fails on nested ones.
"""

from collections.abc import Mapping

import onnx
import onnxruntime
from onnx import helper

from tosa_deploy.quantizers.onnx_ports import inner_inputs
from tosa_deploy.spec.elements import Array


def inline_fixed_branches(model: onnx.ModelProto, feed: Mapping[str, Array]) -> None:
    """Changes the model. `feed` is any value of its inputs."""
    graph = model.graph
    while conditions := _fixed_conditions(graph):
        taken, nodes = dict(zip(conditions, _values(model, conditions, feed), strict=True)), []
        for node in graph.node:
            if node.op_type != "If" or node.input[0] not in taken:
                nodes.append(node)
                continue
            branch = helper.get_node_attr_value(
                node, "then_branch" if taken[node.input[0]] else "else_branch"
            )
            graph.initializer.extend(branch.initializer)
            results = zip(branch.output, node.output, strict=True)
            nodes += [
                *branch.node,
                *(helper.make_node("Identity", [one.name], [name]) for one, name in results),
            ]
        graph.ClearField("node")
        graph.node.extend(nodes)


def _fixed_conditions(graph: onnx.GraphProto) -> list[str]:
    varying = {port.name for port in graph.input}
    for node in graph.node:
        if node.op_type not in ("Shape", "Size") and varying.intersection((*node.input, *inner_inputs(node))):
            varying.update(node.output)
    return sorted({node.input[0] for node in graph.node if node.op_type == "If"} - varying)


def _values(model: onnx.ModelProto, names: list[str], feed: Mapping[str, Array]) -> list[Array]:
    probe, options = onnx.ModelProto(), onnxruntime.SessionOptions()
    probe.CopyFrom(model)
    probe.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(probe.SerializeToString(), options, ["CPUExecutionProvider"])
    return list(session.run(names, dict(feed)))
