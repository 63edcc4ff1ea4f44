"""Settles the shapes of a model's inputs, from what it declares and what the user gives."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx

from tosa_deploy.errors import UsageError
from tosa_deploy.importers.onnx.walker import Walker
from tosa_deploy.wording import quoted

Dimensions = list[int | str]
"""A number, or a name. One that has neither is ''."""


def input_shapes(
    walker: Walker,
    ports: Mapping[str, onnx.ValueInfoProto],
    given: Mapping[str, Sequence[int]],
    fixed: Mapping[str, Any],
) -> dict[str, list[int]]:
    declared = {name: _dimensions(port) for name, port in ports.items() if port.type.HasField("tensor_type")}
    names = {one: None for shape in declared.values() for one in shape or () if one and isinstance(one, str)}
    sizes: dict[str, int] = {}
    shapes: dict[str, list[int]] = {}
    for key, extents in given.items():
        shape = _as_shape(key, extents)
        if key in declared:
            if not _fits(declared[key], shape):
                raise UsageError(
                    f"input '{key}' is {_text(declared[key])}, so it cannot have the shape {shape}"
                )
            shapes[key] = shape
            pairs = zip(declared[key] or (), shape, strict=False)
            sizes = {one: extent for one, extent in pairs if one and isinstance(one, str)} | sizes
        elif key in names and len(shape) == 1:
            sizes[key] = shape[0]
        elif key in names:
            raise UsageError(f"'{key}' is one dimension, so it takes one number, as in --shape {key}=1")
        else:
            others = f", and its named dimensions are: {quoted(names)}" if names else ""
            raise UsageError(
                f"a shape is given for '{key}', but the model's inputs are: {quoted(ports)}{others}"
            )
    for name, value in fixed.items():
        if name in declared and name not in shapes and _fits(declared[name], np.shape(value)):
            shapes[name] = list(np.shape(value))
    open_shapes = {name: shape for name, shape in declared.items() if name not in shapes}
    return shapes | _with_batch_of_one(walker, open_shapes, sizes)


def _with_batch_of_one(
    walker: Walker, declared: Mapping[str, Dimensions | None], sizes: Mapping[str, int]
) -> dict[str, list[int]]:
    batches = {shape[0] for shape in declared.values() if shape} - {""}
    shapes, lacking = {}, []
    for name, dimensions in declared.items():
        known = [sizes.get(one, one) if isinstance(one, str) else one for one in dimensions or ()]
        shapes[name] = [1 if isinstance(one, str) else one for one in known]
        text = "x".join(map(str, shapes[name]))
        if dimensions is None or any(isinstance(one, str) and one not in batches for one in known[1:]):
            lacking.append(
                f"input '{name}' is {_text(dimensions)}: give its shape, as in --shape {name}={text or '1x8'}"
            )
        elif known != shapes[name]:
            walker.note(f"input '{name}' has a dynamic batch, now set to 1: {text}; --shape sets another")
    if lacking:
        raise UsageError(f"{walker.source}: {'; '.join(lacking)}")
    return shapes


def _dimensions(port: onnx.ValueInfoProto) -> Dimensions | None:
    declared = port.type.tensor_type
    if not declared.HasField("shape"):
        return None
    return [
        one.dim_value if one.HasField("dim_value") and one.dim_value >= 0 else str(one.dim_param).strip("?")
        for one in declared.shape.dim
    ]


def _as_shape(name: str, extents: Any) -> list[int]:
    shape = np.atleast_1d(np.asarray(extents, object)).tolist()
    if not all(isinstance(one, int | np.integer) and one > 0 for one in shape):
        raise UsageError(f"the shape for '{name}' must be a list of positive numbers, not {extents!r}")
    return [int(one) for one in shape]


def _fits(declared: Dimensions | None, shape: Sequence[int]) -> bool:
    if declared is None:
        return True
    pairs = zip(declared, shape, strict=False)
    return len(declared) == len(shape) and all(isinstance(one, str) or one == extent for one, extent in pairs)


def _text(dimensions: Dimensions | None) -> str:
    return (
        "of unknown rank" if dimensions is None else f"[{', '.join(str(one) or '?' for one in dimensions)}]"
    )
