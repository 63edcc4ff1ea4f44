"""CUSTOM: td_custom.c."""

from tosa_deploy.compiler.kernels import PORTABLE
from tosa_deploy.compiler.lowering.params import Lowering, UnsupportedError, words
from tosa_deploy.compiler.steps import Call
from tosa_deploy.graph import Operator

_MAX_OPERANDS = 255


def _custom(operator: Operator) -> list[Call]:
    if max(len(operator.inputs), len(operator.outputs)) > _MAX_OPERANDS:
        raise UnsupportedError(f"more than {_MAX_OPERANDS} inputs or outputs")
    tensors, attrs = [*operator.inputs, *operator.outputs], operator.attrs
    types = [word for tensor in tensors for word in (tensor.element.code, len(tensor.shape), *tensor.shape)]
    texts = [attrs["domain_name"].encode(), attrs["operator_name"].encode(), attrs["implementation_attrs"]]
    params = words(len(types), *map(len, texts), *types) + b"".join(texts)
    return [Call(PORTABLE["custom"], operator.inputs, operator.outputs, params)]


LOWERINGS: dict[str, Lowering] = {"CUSTOM": _custom}
