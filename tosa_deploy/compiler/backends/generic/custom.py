"""CUSTOM: td_custom.c."""

from tosa_deploy.compiler import abi
from tosa_deploy.compiler.backends.generic.operands import Lowering
from tosa_deploy.compiler.calls import Call
from tosa_deploy.compiler.limits import UnsupportedError
from tosa_deploy.graph import Operator

_MAX_OPERANDS = 255


def _custom(operator: Operator) -> list[Call]:
    if max(len(operator.inputs), len(operator.outputs)) > _MAX_OPERANDS:
        raise UnsupportedError(f"more than {_MAX_OPERANDS} inputs or outputs")
    tensors, attrs = [*operator.inputs, *operator.outputs], operator.attrs
    types = [word for tensor in tensors for word in (tensor.element.code, len(tensor.shape), *tensor.shape)]
    domain, name = attrs["domain_name"].encode(), attrs["operator_name"].encode()
    attributes = attrs["implementation_attrs"]
    params = abi.CUSTOM.pack(
        type_words=len(types),
        domain_size=len(domain),
        operator_size=len(name),
        attributes_size=len(attributes),
        types=types,
    )
    return [
        Call(abi.KERNELS["custom"], operator.inputs, operator.outputs, params + domain + name + attributes)
    ]


LOWERINGS: dict[str, Lowering] = {"CUSTOM": _custom}
