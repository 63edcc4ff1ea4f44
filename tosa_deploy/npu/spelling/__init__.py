"""Rewrites TOSA into the forms that Vela takes and fuses, with the very same results.

The compiler's patterns say what each group of operators computes, however its converter spelled it. Each
speller here writes one kind of node out again, or gives None to leave its operators as they are.
"""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import replace
from typing import Any

from tosa_deploy.compiler import ir
from tosa_deploy.compiler.ir.build import build_ir
from tosa_deploy.compiler.passes import fold, fuse
from tosa_deploy.compiler.passes.dataflow import Dataflow
from tosa_deploy.compiler.passes.rewriting import Options
from tosa_deploy.graph import Graph, Operator, Tensor
from tosa_deploy.graph.expansion import expand
from tosa_deploy.graph.rewrite import (
    Rewriter,
    constant_operator,
    extract,
    outer_values,
    rewrite,
    without_dead_code,
)
from tosa_deploy.npu.spelling import binary, layers, softmax, unary
from tosa_deploy.npu.spelling.context import PLAIN, Context, Fill, Style, reshaped
from tosa_deploy.npu.spelling.margins import keep_margins_apart
from tosa_deploy.npu.spelling.overflow import Overflows
from tosa_deploy.npu.spelling.patches import Patch
from tosa_deploy.npu.spelling.pitfalls import avoid_pitfalls, product_as_shift, without_remedy
from tosa_deploy.spec.npus import Npu

_SPELLERS: dict[type[ir.Node], Callable[[Any, Context], Fill | None]] = {
    ir.Convolution: layers.weighted,
    ir.Depthwise: layers.weighted,
    ir.Group: layers.transposed,
    ir.Sum: layers.total,
    ir.Binary: binary.binary,
    ir.Softmax: softmax.softmax,
    ir.Table: unary.table,
    ir.View: unary.view,
}


_FEW_ELEMENTS = 512


def _is_quicker_on_cpu(node: ir.Node) -> bool:
    """An exact int16 sigmoid or tanh costs a U55 over 10,000 cycles, however small, to load its tables."""
    return isinstance(node, ir.Sigmoid) and node.output.size < _FEW_ELEMENTS


class Spelling(Rewriter):
    """`graph` is for Vela alone. With `patches` applied to its stream, it computes what `source` does.

    The groups that end at the operators in `unpatched` keep their own spelling.
    """

    def __init__(
        self, source: Graph, npu: Npu, unpatched: Collection[Operator] = (), style: Style = PLAIN
    ) -> None:
        super().__init__()
        body = build_ir(source)
        body.nodes = fold.fold_constants(body, Options("speed"))
        self._context = Context(npu, Dataflow(body), unpatched, style)
        for run in (fuse.fuse_layers, fuse.fuse_elementwise):
            body.nodes = run(body, Options("speed"))
        self.groups = [node.operators for node in body.nodes]
        """The operators that are best kept together, in an order in which they can run."""
        self._nodes = {node.operators[-1]: node for node in body.nodes}
        self._as_written = {one for node in body.nodes if _is_quicker_on_cpu(node) for one in node.operators}
        self._results = set(source.outputs)
        self._made: dict[Operator, list[Operator]] = {}
        main = without_dead_code(self.block(source.main))
        self._live = {tensor for one in main.operators for tensor in one.outputs}
        main = without_dead_code(rewrite(main, self._avoid_pitfalls))
        self.inexact = Overflows(main, npu).reasons | without_remedy(main, self._context.is_u85)
        """Why the NPU could get each of these tensors wrong."""
        main = keep_margins_apart(without_dead_code(rewrite(main, self._wrap_by_shifting)))
        self.graph = replace(source, functions=[main], entry=None)

    @property
    def patches(self) -> list[Patch]:
        return self._context.patches

    @property
    def slices_columns(self) -> bool:
        """Whether `Style.widens_kernels` would change anything."""
        return any(map(layers.unread_columns, self._layers))

    @property
    def transposes_rows(self) -> bool:
        """Whether `Style.joins_rows` would change anything."""
        groups = (node for node in self._nodes.values() if isinstance(node, ir.Group))
        return not self._context.is_u85 and any(map(layers.interleaves_rows, groups))

    @property
    def hides_relus(self) -> bool:
        """Whether `Style.spells_relus` would change anything."""
        return any(map(layers.hides_relu, self._layers))

    @property
    def _layers(self) -> list[ir.Weighted]:
        return [node for node in self._nodes.values() if isinstance(node, ir.Weighted)]

    def of(self, operators: Iterable[Operator]) -> Graph:
        """What stands for some of the source's operators, as a graph of its own."""
        made = (one for operator in operators for one in self._made[operator])
        live = [one for one in made if not one.outputs or not self._live.isdisjoint(one.outputs)]
        constants = [constant_operator(tensor) for tensor in outer_values(live) if tensor.data is not None]
        return extract([*constants, *live], live[-1].outputs if live else [], self.graph.variables)

    def visit(self, original: Operator) -> None:
        node = self._nodes.get(original)
        if isinstance(node, ir.Constant):
            self.replace(node.output, node.input)
            made = [constant_operator(node.input, original.location)]
        elif original.name == "IDENTITY" and self._can_drop(original):
            self.replace(original.outputs[0], self.current(original.inputs[0]))
            made = []
        elif fill := self._spell(original, node):
            shape = original.outputs[0].shape
            made = expand(original, lambda builder: reshaped(builder, fill(builder), shape))
            made = [*self._new_constants(made), *map(self.copy, made)]
        else:
            made = [self.copy(original)]
        self._made[original] = made
        self.emit(*made)

    def _spell(self, operator: Operator, node: ir.Node | None) -> Fill | None:
        """Each operator of a group that has no spelling of its own is taken alone."""
        if operator in self._as_written:
            return None
        speller = _SPELLERS.get(type(node)) if node else None
        return (speller(node, self._context) if speller else None) or unary.alone(operator, self._context)

    def _can_drop(self, identity: Operator) -> bool:
        """Each of the graph's outputs must be a tensor of its own, which an operator computes."""
        source = self.current(identity.inputs[0])
        if identity.outputs[0] not in self._results:
            return True
        if source in self._results or source.data is not None or not self.producer(source):
            return False
        self._results.add(source)
        return True

    def _avoid_pitfalls(self, operator: Operator, rewriter: Rewriter) -> Sequence[Operator] | None:
        is_patched = any(patch.is_for(operator) for patch in self.patches)
        return None if is_patched else avoid_pitfalls(operator, rewriter, self._context.is_u85)

    def _wrap_by_shifting(self, operator: Operator, rewriter: Rewriter) -> Sequence[Operator] | None:
        is_inexact = operator.name == "MUL" and operator.outputs[0] in self.inexact
        shifted = product_as_shift(operator) if is_inexact else None
        if shifted:
            del self.inexact[operator.outputs[0]]
        return shifted

    def _new_constants(self, operators: list[Operator]) -> list[Operator]:
        """Defines the constants that a pattern has made up."""
        outer: list[Tensor] = [self.current(tensor) for tensor in outer_values(operators)]
        return [constant_operator(one) for one in outer if one.data is not None and not self.producer(one)]
