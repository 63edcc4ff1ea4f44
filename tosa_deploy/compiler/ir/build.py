"""The IR that a graph starts as: a node for each operator. Constants need none."""

from tosa_deploy.compiler.ir.nodes import Body, Generic, If, Npu, Read, While, Write
from tosa_deploy.graph import Graph
from tosa_deploy.graph.npu_operator import is_npu_operator, stream_inputs, stream_of

_CONTROL = {"COND_IF": If, "WHILE_LOOP": While}


def build_ir(graph: Graph) -> Body:
    variables = {variable.name: variable for variable in graph.variables}
    bodies = [Body(graph.main, [], is_entry=True)]
    for body in bodies:
        for operator in body.block.operators:
            name, inputs, outputs, own = operator.name, operator.inputs, operator.outputs, (operator,)
            if name in _CONTROL:
                first, second = (Body(block, []) for block in operator.blocks)
                bodies += first, second
                body.nodes.append(_CONTROL[name](inputs, outputs, (first, second), operators=own))
            elif name == "VARIABLE_READ":
                body.nodes.append(Read(variables[operator.attrs["name"]], outputs[0], operators=own))
            elif name == "VARIABLE_WRITE":
                body.nodes.append(Write(variables[operator.attrs["name"]], inputs[0], operators=own))
            elif is_npu_operator(operator):
                body.nodes.append(Npu(stream_of(operator), stream_inputs(operator), outputs, operators=own))
            elif not operator.is_constant:
                body.nodes.append(Generic(operators=own))
    return bodies[0]
