"""Finds a value's uses, replaces operators and values, clones blocks, and drops dead code.

Nothing here changes its argument. A result shares with it the tensors that were not replaced.

    def without_identities(operator, rewriter):
        if operator.name != "IDENTITY":
            return None
        rewriter.replace(operator.outputs[0], operator.inputs[0])
        return []

    function = without_dead_code(rewrite(function, without_identities))
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace

from tosa_deploy.findings import Location
from tosa_deploy.graph.model import Block, Graph, Operator, Tensor, Variable, walk
from tosa_deploy.spec.elements import Element

_WITH_EFFECTS = ("VARIABLE_WRITE", "CUSTOM", "ASSERT_EQUAL_SHAPE")

Rule = Callable[[Operator, "Rewriter"], Sequence[Operator] | None]
"""Gives the operators that take an operator's place, or None to keep it.

It gets a copy, which it may change, whose operands and regions have already been rewritten. What it gives
must define the operator's results, unless it has told the rewriter to replace them.
"""


def constant_operator(tensor: Tensor, location: Location | None = None) -> Operator:
    """The operator that defines a tensor with data."""
    name = "CONST_SHAPE" if tensor.element is Element.SHAPE else "CONST"
    return Operator(name, [], [tensor], location=location or tensor.location)


def accessed_variables(operators: Iterable[Operator]) -> set[str]:
    """The names of those that the operators, or their regions, read or write."""
    return {one.attrs["name"] for one in walk(operators) if one.is_variable_access}


def has_effects(operator: Operator) -> bool:
    """Whether it must run even if nothing needs its results."""
    return any(one.name in _WITH_EFFECTS for one in walk([operator]))


def outer_values(operators: Sequence[Operator]) -> list[Tensor]:
    """What the operators, or their regions, use and do not define, in the order of first use."""
    defined: set[Tensor] = set()
    for operator in walk(operators):
        defined.update(operator.outputs, *(block.inputs for block in operator.blocks))
    return list(dict.fromkeys(tensor for tensor in _operands(operators) if tensor not in defined))


class Uses:
    """Where each value of a block, or of a region within it, comes from and goes to."""

    def __init__(self, block: Block) -> None:
        self._producers: dict[Tensor, Operator] = {}
        self._consumers: dict[Tensor, dict[Operator, None]] = defaultdict(dict)
        self._returned = set(block.outputs)
        for operator in block.walk():
            self._producers.update(dict.fromkeys(operator.outputs, operator))
            self._returned.update(*(region.outputs for region in operator.blocks))
            for tensor in operator.inputs:
                self._consumers[tensor][operator] = None

    def producer(self, tensor: Tensor) -> Operator | None:
        return self._producers.get(tensor)

    def consumers(self, tensor: Tensor) -> list[Operator]:
        return list(self._consumers.get(tensor, ()))

    def is_used(self, tensor: Tensor) -> bool:
        return tensor in self._consumers or tensor in self._returned

    def sole_consumer(self, tensor: Tensor) -> Operator | None:
        """None if several operators take the value, or a block returns it."""
        consumers = self.consumers(tensor)
        return consumers[0] if len(consumers) == 1 and tensor not in self._returned else None


class Rewriter:
    """Copies blocks in the order in which they run, with each replaced value's successor in its place.

    A rewrite that a `Rule` cannot express overrides `visit` or `current`.
    """

    def __init__(self, rule: Rule = lambda operator, rewriter: None) -> None:
        self._rule = rule
        self._successors: dict[Tensor, Tensor] = {}
        self._predecessors: dict[Tensor, list[Tensor]] = defaultdict(list)
        self._producers: dict[Tensor, Operator] = {}
        self._emitted: list[Operator] = []

    def replace(self, old: Tensor, new: Tensor) -> None:
        """In all that is copied from now on: where `old` is used, and where it is defined.

        If `old` is itself a successor, `new` also stands for what `old` did.
        """
        earlier = [one for one in self._predecessors.pop(old, ()) if self._successors[one] is old]
        for tensor in (old, *earlier):
            self._successors[tensor] = new
            self._predecessors[new].append(tensor)

    def current(self, tensor: Tensor) -> Tensor:
        return self._successors.get(tensor, tensor)

    def producer(self, tensor: Tensor) -> Operator | None:
        """In the copy so far, so that a rule at the last operator of a pattern can look back."""
        return self._producers.get(tensor)

    def copy(self, operator: Operator) -> Operator:
        """With its current operands and results, and the same regions."""
        inputs, outputs = [*map(self.current, operator.inputs)], [*map(self.current, operator.outputs)]
        return Operator(
            operator.name, inputs, outputs, dict(operator.attrs), [*operator.blocks], operator.location
        )

    def emit(self, *operators: Operator) -> None:
        """Adds them to the block that is being copied."""
        self._emitted += operators
        for operator in operators:
            for tensor in operator.outputs:
                self._producers[tensor] = operator

    def visit(self, original: Operator) -> None:
        """Emits whatever stands for the operator."""
        operator = self.copy(original)
        for index, region in enumerate(original.blocks):
            operator.blocks[index] = self.block(region)
        replacement = self._rule(operator, self)
        self.emit(*([operator] if replacement is None else replacement))

    def block(self, block: Block) -> Block:
        outer, copy = self._emitted, replace(block, inputs=[*map(self.current, block.inputs)], operators=[])
        self._emitted = copy.operators
        for operator in block.operators:
            self.visit(operator)
        copy.outputs = [*map(self.current, block.outputs)]
        self._emitted = outer
        return copy


class Cloner(Rewriter):
    """Gives each value a successor when it first meets it."""

    def __init__(self, successor: Callable[[Tensor], Tensor]) -> None:
        super().__init__()
        self._make_successor = successor

    def current(self, tensor: Tensor) -> Tensor:
        if tensor not in self._successors:
            self.replace(tensor, self._make_successor(tensor))
        return super().current(tensor)


def rewrite(function: Block, rule: Rule) -> Block:
    """Applies the rule once to each operator, in regions too. The function's results keep their names."""
    rewritten = Rewriter(rule).block(function)
    for index, (old, new) in enumerate(zip(function.outputs, rewritten.outputs, strict=True)):
        if new.name != old.name:
            rewritten.outputs[index] = result = replace(old, data=None, scale_data=None)
            rewritten.operators.append(Operator("IDENTITY", [new], [result], location=old.location))
    return rewritten


def clone(block: Block, successor: Callable[[Tensor], Tensor] = replace) -> Block:
    """A block with a `successor` for each value that it defines. It shares those from outside it."""
    cloner = Cloner(successor)
    for tensor in outer_values([Operator("", [], [], blocks=[block])]):
        cloner.replace(tensor, tensor)
    return cloner.block(block)


def live_operators(
    operators: Sequence[Operator], results: Iterable[Tensor], keep: Callable[[Operator], bool] = has_effects
) -> list[Operator]:
    """Those to `keep`, and those that they or the results depend on, in their order."""
    producers: dict[Tensor, list[Operator]] = defaultdict(list)
    for operator in operators:
        for tensor in operator.outputs:
            producers[tensor].append(operator)
    live = set(filter(keep, operators))
    needed = [*results, *_operands(live)]
    while needed:
        for operator in producers.pop(needed.pop(), ()):
            if operator not in live:
                live.add(operator)
                needed += _operands([operator])
    return [operator for operator in operators if operator in live]


def without_dead_code(block: Block, keep: Callable[[Operator], bool] = has_effects) -> Block:
    """With only the live operators, in its regions too."""
    operators = []
    for operator in block.operators:
        regions = [without_dead_code(region, keep) for region in operator.blocks]
        operators.append(replace(operator, blocks=regions) if regions else operator)
    return replace(block, operators=live_operators(operators, block.outputs, keep))


def extract(operators: Sequence[Operator], outputs: Sequence[Tensor], variables: Iterable[Variable]) -> Graph:
    """A graph of these operators alone. It takes their outer values, and has the variables that they use."""
    used = accessed_variables(operators)
    function = Block("main", outer_values(operators), [*operators], [*outputs])
    return Graph([function], [variable for variable in variables if variable.name in used])


def _operands(operators: Iterable[Operator]) -> Iterator[Tensor]:
    for operator in walk(operators):
        yield from operator.inputs
        for region in operator.blocks:
            yield from region.outputs
