"""Describes a graph as plain values, so that two graphs can be compared with `==`."""

import numpy as np


def _bits(array):
    return None if array is None else (array.dtype, array.shape, np.ascontiguousarray(array).tobytes())


def describe(graph, names=True):
    """Without `names`, only inputs, outputs and variables keep theirs, as through another tool."""
    numbers = {}

    def tensor(value):
        if value in numbers:
            return numbers[value]
        numbers[value] = len(numbers)
        label = (value.name, value.quantization) if names else None
        return label, value.type_text, _bits(value.data), _bits(value.scale_data)

    def block(body):
        inputs = [tensor(value) for value in body.inputs]
        operators = [
            (
                operator.name,
                [tensor(value) for value in operator.inputs],
                # repr tells -0.0 from 0.0, and equates NaNs.
                repr(sorted(operator.attrs.items())),
                [(inner.name if names else None, block(inner)) for inner in operator.blocks],
                [tensor(value) for value in operator.outputs],
                operator.location.origin if names else None,
            )
            for operator in body.operators
        ]
        return inputs, operators, [tensor(value) for value in body.outputs]

    functions = [
        (function.name, [value.name for value in function.inputs + function.outputs], block(function))
        for function in graph.functions
    ]
    variables = [(one.name, one.uid, one.shape, one.element, _bits(one.initial)) for one in graph.variables]
    return functions, variables
