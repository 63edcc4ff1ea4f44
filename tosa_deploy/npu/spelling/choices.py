"""SELECT as arithmetic, for the U55 and U65, which have no booleans."""

from tosa_deploy.graph import Operator, Tensor
from tosa_deploy.graph.builder import Builder
from tosa_deploy.importers.lowerings.words import Words
from tosa_deploy.npu.spelling.context import Context, Fill
from tosa_deploy.spec.elements import Element

_LARGEST = (1 << 31) - 1


def select(operator: Operator, context: Context) -> Fill | None:
    """Of int32 values, by comparing a tensor with a constant, so that nothing can overflow."""
    test = context.flow.producer(operator.inputs[0])
    if test is None or test.name not in ("GREATER", "GREATER_EQUAL"):
        return None
    if not test.inputs[0].element is operator.outputs[0].element is Element.INT32:
        return None
    left, right = map(context.flow.uniform, test.inputs)
    # In each case, one side is chosen where x > limit.
    if right is not None:
        x, limit, (above, below) = test.inputs[0], right - (test.name != "GREATER"), operator.inputs[1:]
    elif left is not None:
        x, limit, (below, above) = test.inputs[1], left - (test.name == "GREATER"), operator.inputs[1:]
    else:
        return None
    if not -_LARGEST <= limit < _LARGEST or x.shape != test.outputs[0].shape:
        return None

    def fill(builder: Builder) -> Tensor:
        is_above = Words(x, builder).at_least(limit).at_most(limit + 1) - limit
        return (is_above * Words(above, builder) + (1 - is_above) * Words(below, builder)).tensor

    return fill
