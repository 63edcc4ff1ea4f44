"""Matrix products."""

from collections import Counter
from math import prod
from string import ascii_letters

import numpy as np

from tosa_deploy.importers.lowerings.arrays import products
from tosa_deploy.importers.lowerings.arrays.indexing import take
from tosa_deploy.importers.lowerings.arrays.moves import broadcast
from tosa_deploy.importers.lowerings.arrays.reductions import reduce
from tosa_deploy.importers.lowerings.arrays.value import Value
from tosa_deploy.importers.onnx import integer_layers
from tosa_deploy.importers.onnx.node import Node
from tosa_deploy.importers.onnx.operators.arithmetic import add, multiply
from tosa_deploy.importers.onnx.table import MICROSOFT, operator


def _swapped(node: Node, x: Value, is_swapped: bool = True) -> Value:
    return node.scales.moved(lambda x: x.move_axis(-1, -2), x) if is_swapped else x


@operator("MatMul", integer=True)
def matmul(node: Node, a: Value, b: Value) -> Value:
    if b.data is not None and b.rank == 2 and a.is_float and a.size and b.size:
        return integer_layers.layer(node.scales, products.dense, a, _swapped(node, b), None, axis=-1)
    return integer_layers.matmul(node.scales, products.matmul(a, b), a, b)


@operator("Gemm", integer=True)
def gemm(node: Node, a: Value, b: Value, c: Value | None = None) -> Value:
    result = matmul(node, _swapped(node, a, node.get("transA", 0)), _swapped(node, b, node.get("transB", 0)))
    if (alpha := node.get("alpha", 1)) != 1:
        result = multiply(node, result, a.constant(alpha))
    return add(node, result, c * node.get("beta", 1)) if c else result


@operator(MICROSOFT + "FusedMatMul", integer=True)
def fused_matmul(node: Node, a: Value, b: Value) -> Value:
    a, b = (
        one.move_axis(0, -2) if node.get(f"transBatch{name}") else one for name, one in (("A", a), ("B", b))
    )
    return gemm(node, a, b)


@operator("Einsum")
def einsum(node: Node, *operands: Value) -> Value:
    terms, wanted = _labels(node["equation"].replace(" ", ""), operands)
    result, held = _without_repeats(operands[0], terms[0])
    for index in range(1, len(operands)):
        needed = wanted + "".join(terms[index + 1 :])
        result, held = _contract(result, held, *_without_repeats(operands[index], terms[index]), needed)
    result, held = _summed(result, held, wanted)
    return result.transpose([held.index(label) for label in wanted])


def _labels(equation: str, operands: tuple[Value, ...]) -> tuple[list[str], str]:
    """A letter for each axis of each operand, and of the result."""
    left, arrow, right = equation.partition("->")
    spare, terms, longest = [letter for letter in ascii_letters if letter not in equation], [], ""
    for term, operand in zip(left.split(","), operands, strict=True):
        dots = "".join(spare[: operand.rank - len(term) + 3][::-1]) if "..." in term else ""
        terms.append(term.replace("...", dots))
        longest = max(longest, dots, key=len)
        if len(terms[-1]) != operand.rank:
            raise ValueError(f"'{term}' does not fit an operand of rank {operand.rank}")
    once = sorted(label for label, count in Counter(left).items() if count == 1 and label in ascii_letters)
    return terms, right.replace("...", longest) if arrow else longest + "".join(once)


def _without_repeats(x: Value, labels: str) -> tuple[Value, str]:
    """A label that an operand has twice takes a diagonal."""
    while repeated := [label for label in labels if labels.count(label) > 1]:
        first = labels.index(repeated[0])
        pair = [first, labels.index(repeated[0], first + 1)]
        rest, size = [axis for axis in range(x.rank) if axis not in pair], x.shape[first]
        x = x.transpose([*rest, *pair])
        x = take(x.reshape((*x.shape[:-2], -1)), np.arange(size) * (size + 1), -1)
        labels = "".join(labels[axis] for axis in (*rest, first))
    return x, labels


def _summed(x: Value, labels: str, needed: str) -> tuple[Value, str]:
    axes = [axis for axis, label in enumerate(labels) if label not in needed]
    return reduce("SUM", x, axes).squeeze(*axes), "".join(label for label in labels if label in needed)


def _contract(a: Value, left: str, b: Value, right: str, needed: str) -> tuple[Value, str]:
    (a, left), (b, right) = _summed(a, left, needed + right), _summed(b, right, needed + left)
    sizes = dict(zip(left, a.shape, strict=True))
    sizes |= {label: max(size, sizes.get(label, 1)) for label, size in zip(right, b.shape, strict=True)}
    batch, inner = (
        [one for one in left if one in right and (one in needed) == kept] for kept in (True, False)
    )
    rows, columns = [one for one in left if one not in right], [one for one in right if one not in left]

    def as_matrices(x: Value, labels: str, *groups: list[str]) -> Value:
        x = broadcast(x, [sizes[label] for label in labels])
        x = x.transpose([labels.index(label) for group in groups for label in group])
        return x.reshape([prod(sizes[label] for label in group) for group in groups])

    result = products.matmul(
        as_matrices(a, left, batch, rows, inner), as_matrices(b, right, batch, inner, columns)
    )
    labels = "".join([*batch, *rows, *columns])
    return result.reshape([sizes[label] for label in labels]), labels
