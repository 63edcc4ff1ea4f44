"""Shifts a streaming layer's history within its variable, in place of copying it out and back."""

from collections import defaultdict
from dataclasses import dataclass
from math import prod

from tosa_deploy.compiler.ir import Body, Crop, Generic, Node, Read, Shift, Write
from tosa_deploy.compiler.ir.nodes import accesses
from tosa_deploy.compiler.passes.rewriting import Links, Options, with_replacements
from tosa_deploy.compiler.program import OPERAND_ALIGNMENT, byte_size
from tosa_deploy.graph import Variable


@dataclass(frozen=True)
class _History:
    shift: Shift
    concat: Node
    others: list[Node]


def shift_histories(body: Body, options: Options) -> list[Node]:
    """Only the entry function sees every use of a variable."""
    uses: dict[Variable, list[Read | Write]] = defaultdict(list)
    for node in body.nodes if body.is_entry else ():
        for access in accesses(node):
            uses[access.variable].append(access)
    if not uses:
        return body.nodes
    links = Links(body)
    found = [history for pair in uses.values() if (history := _match(links, pair))]
    replaced: dict[Node, Node | None] = {}
    for history in _affordable(found):
        replaced.update({**dict.fromkeys(history.others), history.concat: history.shift})
    return with_replacements(body, replaced)


def _affordable(histories: list[_History]) -> list[_History]:
    """A shift's spare bytes stay in the arena, so all of them may cost only half of the largest window."""
    chosen: list[_History] = []
    spare = largest = 0
    for history in sorted(histories, key=lambda one: one.shift.spare / byte_size(one.shift.output)):
        window = max(largest, byte_size(history.shift.output))
        if spare + history.shift.spare <= window // 2:
            chosen.append(history)
            spare, largest = spare + history.shift.spare, window
    return chosen


def _match(links: Links, uses: list[Read | Write]) -> _History | None:
    """The window is the variable's tail and then new values. The variable becomes the window's tail."""
    read, write = uses[0], uses[-1]
    if len(uses) != 2 or not (isinstance(read, Read) and isinstance(write, Write)):
        return None
    if read.variable.initial is None or not links.has(read, write):
        return None
    kept, concat = read.output, links.only_reader(read.output)
    crops: list[Crop] = []
    if isinstance(concat, Crop):
        crops.append(concat)
        kept, concat = concat.output, links.only_reader(concat.output)
    if not (isinstance(concat, Generic) and concat.operator.name == "CONCAT"):
        return None
    (past, *parts), (window,) = concat.reads, concat.writes
    if not parts or links.root(past) is not kept or links.is_result(window):
        return None
    if links.root(write.input) is not window:
        tail = links.maker(write.input)
        if not isinstance(tail, Crop) or links.only_reader(tail.output) is not write:
            return None
        if links.root(tail.input) not in (window, links.root(parts[-1])):
            return None
        crops.append(tail)
    lines = prod(window.shape[: concat.operator.attrs["axis"]])
    others: list[Node] = [read, *crops, write]
    shift = Shift(read.variable, parts, window, lines, operators=links.operators([concat, *others]))
    if shift.spare % OPERAND_ALIGNMENT or (shift.spare and lines > 1):
        return None
    return _History(shift, concat, others) if all(_is_tail(crop, lines) for crop in crops) else None


def _is_tail(crop: Crop, lines: int) -> bool:
    """Whether it keeps the end of each of that many equal parts of its input."""
    cut = [axis for axis, extent in enumerate(crop.shape) if crop.size[axis] != extent]
    return all(
        prod(crop.shape[:axis]) == lines and crop.start[axis] + crop.size[axis] == crop.shape[axis]
        for axis in cut
    )
