"""What a pattern may ask of a block: who makes a tensor, who reads it, and what is constant."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from tosa_deploy.graph import Block, Operator, Tensor
from tosa_deploy.spec.elements import Array


class Dataflow:
    """An operator that a pattern has claimed is no longer offered as a producer or a consumer."""

    def __init__(self, block: Block) -> None:
        self.block = block
        self._positions = {operator: index for index, operator in enumerate(block.operators)}
        self._producers = {tensor: operator for operator in block.operators for tensor in operator.outputs}
        self._results = set(block.outputs)
        self._readers: dict[Tensor, list[Operator]] = defaultdict(list)
        for operator in block.operators:
            for tensor in dict.fromkeys(operator.inputs):
                self._readers[tensor].append(operator)
        self._folded: dict[Tensor, Array] = {}
        self._claimed: set[Operator] = set()

    def constant(self, tensor: Tensor) -> Array | None:
        """The tensor's values, if they are known: it is a constant, or was folded into one."""
        return self._folded.get(tensor) if tensor.data is None else tensor.data

    def scalar(self, tensor: Tensor) -> int | None:
        """The value of an integer constant that has one element."""
        values = self.constant(tensor)
        return int(values.item()) if values is not None and values.size == 1 else None

    def fold(self, tensor: Tensor, values: Array) -> None:
        self._folded[tensor] = values

    def producer(self, tensor: Tensor) -> Operator | None:
        operator = self._producers.get(tensor)
        return None if operator in self._claimed else operator

    def folded_from(self, tensor: Tensor) -> Operator | None:
        """The operator whose result was folded into this constant."""
        return self._producers.get(tensor) if tensor in self._folded else None

    def readers(self, tensor: Tensor) -> list[Operator]:
        """Every operator that reads the tensor, once each, claimed or not."""
        return self._readers.get(tensor, [])

    def is_result(self, tensor: Tensor) -> bool:
        return tensor in self._results

    def is_private(self, tensor: Tensor) -> bool:
        """Whether one operator is all that needs the tensor, so that fusing with it can drop the tensor."""
        return len(self.readers(tensor)) == 1 and not self.is_result(tensor)

    def consumer(self, tensor: Tensor) -> Operator | None:
        """The one reader of a private tensor."""
        if self.is_private(tensor) and self.is_free(self.readers(tensor)[0]):
            return self.readers(tensor)[0]
        return None

    def is_free(self, operator: Operator) -> bool:
        return operator not in self._claimed

    def claim(self, operators: Iterable[Operator]) -> None:
        self._claimed.update(operators)

    def add_reader(self, group: Sequence[Operator], tensors: Iterable[Tensor]) -> None:
        """A group that reads past an operator needs a tensor that none of its own operators names."""
        for tensor in tensors:
            if not any(reader in group for reader in self._readers[tensor]):
                self._readers[tensor].append(group[-1])

    def ordered(self, operators: Iterable[Operator]) -> tuple[Operator, ...]:
        """The distinct operators, in the block's order."""
        return tuple(sorted(set(operators), key=self._positions.__getitem__))
