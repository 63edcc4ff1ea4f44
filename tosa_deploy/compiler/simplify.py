"""Takes work out of a block's schedule: reshapes, unused results, and copies to and from variables."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Mapping, Sequence

from tosa_deploy.compiler.steps import Alias, Item, Schedule, reads_and_writes
from tosa_deploy.graph import Operator, Tensor

_HAS_EFFECTS = ("VARIABLE_WRITE", "CUSTOM", "COND_IF", "WHILE_LOOP")


def simplify(schedule: Schedule, outputs: Sequence[Tensor], variables: Mapping[str, Tensor]) -> Schedule:
    """`variables` holds the storage of those that may be used in place, by name."""
    schedule = _without_unused([_as_alias(item) for item in schedule], outputs)
    return _InPlaceVariables(schedule, outputs, variables).schedule() if variables else schedule


def _as_alias(item: Item) -> Item:
    if isinstance(item, Operator) and item.name in ("RESHAPE", "IDENTITY"):
        return Alias((item,), item.outputs[0], item.inputs[0])
    return item


def _without_unused(schedule: Schedule, outputs: Sequence[Tensor]) -> Schedule:
    needed, kept = set(outputs), []
    for item in reversed(schedule):
        reads, writes = reads_and_writes(item)
        if (isinstance(item, Operator) and item.name in _HAS_EFFECTS) or not needed.isdisjoint(writes):
            needed.update(reads)
            kept.append(item)
    return kept[::-1]


def _any_between(times: Sequence[int], first: int, last: int) -> bool:
    return bisect_left(times, first) < bisect_right(times, last)


class _InPlaceVariables:
    """A tensor can live in a variable's storage for as long as nothing else is stored there.

    Times are positions in the schedule. The block's outputs are last used one past its end.
    """

    def __init__(self, items: Schedule, outputs: Sequence[Tensor], variables: Mapping[str, Tensor]) -> None:
        self.items = items
        self.variables = variables
        self.roots: dict[Tensor, Tensor] = {}
        self.made: dict[Tensor, int] = {}
        self.last_use: dict[Tensor, int] = {}
        self.accesses: dict[str, list[int]] = defaultdict(list)
        self.writes: dict[str, list[int]] = defaultdict(list)
        self.busy_until: dict[str, int] = defaultdict(lambda: -1)
        for time, item in enumerate(items):
            self._note(time, item)
        self.last_use.update({self.roots.get(tensor, tensor): len(items) for tensor in outputs})

    def _note(self, time: int, item: Item) -> None:
        if isinstance(item, Alias):
            self.roots[item.tensor] = self.roots.get(item.source, item.source)
            return
        reads, writes = reads_and_writes(item)
        self.last_use.update({self.roots.get(tensor, tensor): time for tensor in reads})
        if not (isinstance(item, Operator) and (item.blocks or item.name in ("CONST", "VARIABLE_READ"))):
            self.made.update(dict.fromkeys(writes, time))
        if isinstance(item, Operator):
            for operator in (item, *(inner for block in item.blocks for inner in block.walk())):
                if operator.name in ("VARIABLE_READ", "VARIABLE_WRITE"):
                    self.accesses[operator.attrs["name"]].append(time)
                if operator.name == "VARIABLE_WRITE":
                    self.writes[operator.attrs["name"]].append(time)

    def schedule(self) -> Schedule:
        slots: list[list[Item]] = [[item] for item in self.items]
        for time, item in enumerate(self.items):
            if not isinstance(item, Operator) or item.name not in ("VARIABLE_READ", "VARIABLE_WRITE"):
                continue
            name = item.attrs["name"]
            if name not in self.variables:
                continue
            if item.name == "VARIABLE_READ":
                if self._claim(name, item.outputs[0], time):
                    slots[time] = [Alias((item,), item.outputs[0], self.variables[name])]
                continue
            source = self.roots.get(item.inputs[0], item.inputs[0])
            if self._is_free(name, source, time) and self._claim(name, source, time):
                slots[self.made.pop(source)].insert(0, Alias((), source, self.variables[name]))
                slots[time] = []
        return [item for slot in slots for item in slot]

    def _is_free(self, name: str, source: Tensor, time: int) -> bool:
        """Whether nothing needs the variable's old value once `source` is being made."""
        made = self.made.get(source, -1)
        return made > self.busy_until[name] and not _any_between(self.accesses[name], made, time - 1)

    def _claim(self, name: str, tensor: Tensor, time: int) -> bool:
        last = self.last_use[tensor]
        if last == len(self.items) or _any_between(self.writes[name], time + 1, last):
            return False
        self.busy_until[name] = max(self.busy_until[name], last)
        return True
