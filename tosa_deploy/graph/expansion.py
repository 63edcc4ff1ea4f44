"""Writes an operator's replacement with the builder, which works out its types and constants."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from tosa_deploy.graph.builder import Builder
from tosa_deploy.graph.model import Operator, Tensor
from tosa_deploy.graph.rewrite import clone
from tosa_deploy.graph.site import shapes_differ, type_name


def expand(operator: Operator, fill: Callable[[Builder], Tensor | Sequence[Tensor]]) -> list[Operator]:
    """What a rewriting rule gives for `operator`: the operators that `fill` adds to a builder.

    `fill` may use any value that is defined before `operator`, and returns what stands for its results.
    The new operators have its location, and their values are named after its first result.
    """
    builder = Builder()
    with builder.located(operator.location):
        made = fill(builder)
        own = {tensor for one in builder.build().main.operators for tensor in one.outputs}
        results: dict[Tensor, Tensor] = {}
        for new, old in zip([made] if isinstance(made, Tensor) else made, operator.outputs, strict=True):
            if type_name(new) != type_name(old) or shapes_differ(new.shape, old.shape):
                raise ValueError(
                    f"{operator.name} gives {old.type_text}, but its replacement {new.type_text}"
                )
            # A value can have one definition, and only a constant holds data.
            is_free = new in own and new not in results and new.data is None
            results[new if is_free else builder.op("IDENTITY", new)] = old
    stem = operator.outputs[0].name if operator.outputs else operator.name.lower()

    def successor(tensor: Tensor) -> Tensor:
        return results.get(tensor) or replace(tensor, name=f"{stem}.{tensor.name}")

    return clone(builder.build().main, successor).operators
