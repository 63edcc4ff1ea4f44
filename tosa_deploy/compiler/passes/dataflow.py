"""What a pass may ask of a body: who makes a tensor, who reads it, and what is constant."""

from collections import defaultdict
from collections.abc import Collection, Iterable

from tosa_deploy.compiler.ir import Body, Constant, Generic, Node
from tosa_deploy.graph import Operator, Tensor
from tosa_deploy.spec.elements import Array

VIEWS = ("RESHAPE", "IDENTITY")


class Dataflow:
    """An operator is free while a Generic node stands for it. Only free ones are offered to patterns.

    Readers are nodes, so a fused node counts as a reader of just what it reads, whichever operators it
    stands for or reads past.
    """

    def __init__(self, body: Body) -> None:
        self._slots: list[Node | None] = list(body.nodes)
        self._results = set(body.outputs)
        self.refusals: dict[Operator, str] = {}
        """Why a pattern gave up on an operator, for `profile` to say."""
        self._free: dict[Operator, int] = {}
        self._producers: dict[Tensor, Operator] = {}
        self._folded: dict[Tensor, Constant] = {}
        self._readers: dict[Tensor, dict[Node, None]] = defaultdict(dict)
        for position, node in enumerate(body.nodes):
            self._add(position, node)

    def _add(self, position: int, node: Node) -> None:
        self._slots[position] = node
        for tensor in node.reads:
            if tensor.data is None:
                self._readers[tensor][node] = None
        if isinstance(node, Generic):
            self._free[node.operator] = position
            for tensor in node.writes:
                self._producers[tensor] = node.operator
        elif isinstance(node, Constant):
            self._folded[node.output] = node

    def replace(self, node: Node) -> None:
        """Puts a node in the place of its operators. It runs where the last of them stood."""
        for operator in node.operators:
            position = self._free.pop(operator)
            old, self._slots[position] = self._slots[position], None
            assert old is not None
            for tensor in operator.inputs:
                if tensor.data is None:
                    self._readers[tensor].pop(old, None)
            for tensor in operator.outputs:
                del self._producers[tensor]
        self._add(position, node)

    @property
    def nodes(self) -> list[Node]:
        return [node for node in self._slots if node]

    @property
    def free_operators(self) -> list[Operator]:
        return list(self._free)

    def is_free(self, operator: Operator) -> bool:
        return operator in self._free

    def ordered(self, operators: Iterable[Operator]) -> tuple[Operator, ...]:
        """The distinct operators, which must be free, in the order in which they run."""
        return tuple(sorted(set(operators), key=self._free.__getitem__))

    def exclusive(self, operators: Iterable[Operator]) -> tuple[Operator, ...]:
        """The last of the operators, and those that only it needs. A node reads past the rest."""
        *earlier, last = self.ordered(filter(self.is_free, operators))
        kept = [last]
        for operator in reversed(earlier):
            if self.serves_only(operator.outputs[0], kept):
                kept.append(operator)
        return tuple(reversed(kept))

    def constant(self, tensor: Tensor) -> Array | None:
        """The tensor's values, if they are known: it is a constant, or was folded into one."""
        return self._folded[tensor].input.data if tensor in self._folded else tensor.data

    def scalar(self, tensor: Tensor) -> int | None:
        """The value of an integer constant that has one element."""
        values = self.constant(tensor)
        return int(values.item()) if values is not None and values.size == 1 else None

    def uniform(self, tensor: Tensor) -> int | None:
        """The value of an integer constant whose elements are all equal."""
        values = self.constant(tensor)
        if values is None or (values.size != 1 and values.min() != values.max()):
            return None
        return int(values.flat[0])

    def producer(self, tensor: Tensor) -> Operator | None:
        return self._producers.get(tensor)

    def folded_from(self, tensor: Tensor) -> Operator | None:
        """The operator whose result was folded into this constant."""
        return self._folded[tensor].operators[0] if tensor in self._folded else None

    def only_reader(self, tensor: Tensor) -> Node | None:
        """The node that is all that needs the tensor, so that fusing with it can drop the tensor."""
        readers = self._readers.get(tensor, ())
        return next(iter(readers)) if len(readers) == 1 and tensor not in self._results else None

    def is_private(self, tensor: Tensor) -> bool:
        return self.only_reader(tensor) is not None

    def consumer(self, tensor: Tensor) -> Operator | None:
        """The one reader of a private tensor, if that is free."""
        reader = self.only_reader(tensor)
        return reader.operator if isinstance(reader, Generic) else None

    def serves_only(self, tensor: Tensor, operators: Collection[Operator]) -> bool:
        return tensor not in self._results and all(
            isinstance(reader, Generic) and reader.operator in operators
            for reader in self._readers.get(tensor, ())
        )
