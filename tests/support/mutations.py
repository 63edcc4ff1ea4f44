"""Damages a legal graph in one seeded way. The result is usually, but not always, illegal."""

import copy

import numpy as np

from tosa_deploy.spec.elements import Element

_ELEMENTS = [
    Element.BOOL,
    Element.INT8,
    Element.INT16,
    Element.INT32,
    Element.INT48,
    Element.FP16,
    Element.FP32,
]


def _pick(rng, options):
    return options[rng.integers(len(options))]


def _tensor(rng, operator):
    return _pick(rng, [t for t in operator.inputs + operator.outputs if t.element is not Element.SHAPE])


def _retype(tensor, shape, element):
    tensor.shape, tensor.element = tuple(shape), element
    if tensor.data is not None:
        tensor.data = np.resize(tensor.data, tensor.shape).astype(element.dtype)


def _change_extent(rng, operator):
    tensor = _tensor(rng, operator)
    shape = list(tensor.shape) or [1]
    shape[rng.integers(len(shape))] += int(rng.integers(1, 3))
    _retype(tensor, shape, tensor.element)


def _change_rank(rng, operator):
    tensor = _tensor(rng, operator)
    _retype(tensor, _pick(rng, [tensor.shape[1:], (1, *tensor.shape), (1,) * 7]), tensor.element)


def _change_element(rng, operator):
    tensor = _tensor(rng, operator)
    _retype(tensor, tensor.shape, _pick(rng, _ELEMENTS))


def _change_attribute(rng, operator):
    names = [name for name, value in operator.attrs.items() if isinstance(value, int | tuple)]
    if not names:
        return _change_constant(rng, operator)
    name = _pick(rng, names)
    value = operator.attrs[name]
    if isinstance(value, tuple):
        changed = list(value)
        changed[rng.integers(len(value))] = _pick(rng, [-1, 0, 1, 2, 5, 8193])
        operator.attrs[name] = tuple(changed)
    else:
        operator.attrs[name] = not value if isinstance(value, bool) else int(rng.integers(-2, 6))
    return None


def _change_constant(rng, operator):
    constants = [t for t in operator.inputs if t.data is not None and t.data.ndim == 1 and t.size]
    if not constants:
        return _change_extent(rng, operator)
    tensor = _pick(rng, constants)
    tensor.data = tensor.data.copy()
    tensor.data[rng.integers(tensor.size)] = _pick(rng, [-2, 0, 1, 3, 100])
    return None


def _swap_operands(rng, operator):
    first, second = rng.integers(len(operator.inputs), size=2)
    operator.inputs[first], operator.inputs[second] = operator.inputs[second], operator.inputs[first]


_WELL_FORMED = [_change_extent, _change_rank, _change_element, _change_attribute, _change_constant]


def _drop_operand(rng, operator):
    side = _pick(rng, [operator.inputs, operator.outputs, operator.blocks])
    del side[-1:]


def _repeat_operand(rng, operator):
    _pick(rng, [operator.inputs, operator.outputs]).append(_tensor(rng, operator))


def _spoil_attribute(rng, operator):
    for name in list(operator.attrs)[rng.integers(len(operator.attrs) + 1) :][:1]:
        operator.attrs[name] = _pick(rng, [None, (), (1,) * 9, "22", 1 << 70, -(1 << 70), float("nan"), b""])


def _spoil_type(rng, operator):
    tensor = _pick(rng, operator.inputs + operator.outputs)
    extent = _pick(rng, [-1, 0, -7, 1 << 40])
    field, value = _pick(
        rng,
        [
            ("shape", (extent, *tensor.shape[1:])),
            ("shape", ()),
            ("element", _pick(rng, list(Element))),
            ("ranked", False),
            ("unsigned", True),
            ("data", None),
        ],
    )
    setattr(tensor, field, value)


_MALFORMED = [_swap_operands, _drop_operand, _repeat_operand, _spoil_attribute, _spoil_type, _spoil_type]


def mutated(graph, seed, malformed=False):
    """A damaged copy. Unless `malformed`, it can still be written as MLIR."""
    rng, graph = np.random.default_rng(seed), copy.deepcopy(graph)
    operators = [op for op in graph.main.walk() if any(t.element is not Element.SHAPE for t in op.inputs)]
    if operators:
        _pick(rng, _MALFORMED if malformed else _WELL_FORMED)(rng, _pick(rng, operators))
    return graph
