"""Packs blocks of memory, each in use for a stretch of time, into the smallest arena that it can find.

Each block takes the lowest offset that the blocks before it leave free. Some order of the blocks gives
the best possible arena, so the planner tries a few good orders and then searches near them.
"""

import heapq
import random
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from tosa_deploy.compiler.multiples import round_up

_WORD = 4
_PAIRS_PER_BLOCK = 24
_PAIRS_ALWAYS_ALLOWED = 200_000
_SEARCH_WORK = 400_000
"""Neighbours looked at, over all the searches of one plan: this bounds their time."""
_PATIENCE_PER_BLOCK = 10


@dataclass(slots=True)
class Request:
    size: int
    first: int
    last: int
    """Included."""
    alignment: int = _WORD
    leads: dict[int, int] = field(default_factory=dict)
    """The requests that this one may overlap, each with how many bytes earlier it must then start."""
    offset: int | None = None
    """Where it must lie. Whoever sets this answers for the overlaps among such blocks."""


_Conflict = tuple[int, int, int]
"""A neighbour, and the open interval around its offset in which a block may not start."""


def plan(requests: Sequence[Request]) -> list[int]:
    """An offset for each request. The same requests always give the same offsets."""
    if not requests:
        return []
    if _count_pairs(requests) > _PAIRS_ALWAYS_ALLOWED + _PAIRS_PER_BLOCK * len(requests):
        return _plan_in_time_order(requests)
    conflicts = _conflicts(requests)
    floor = lower_bound(requests)
    packings: list[_Packing] = []
    for keys in _orders(requests):
        packings.append(_Packing(requests, conflicts, keys, floor))
        if packings[-1].peak == floor:
            return packings[-1].offsets
    for packing in sorted(packings, key=lambda packing: packing.peak):
        packing.improve(_SEARCH_WORK // len(packings))
        if packing.peak == floor:
            break
    return min(packings, key=lambda packing: packing.peak).offsets


def lower_bound(requests: Sequence[Request]) -> int:
    """The most bytes in use at one time, with every overlap taken and each block padded to a word."""
    sizes = [round_up(request.size, _WORD) for request in requests]
    changes = [0] * (max(request.last for request in requests) + 2)
    for request, size in zip(requests, sizes, strict=True):
        own = size
        for other in sorted(request.leads, key=lambda other: -requests[other].last):
            shared = max(min(own, sizes[other], size - round_up(request.leads[other], _WORD)), 0)
            changes[requests[other].last + 1] += shared
            own -= shared
        changes[request.first] += own
        changes[request.last + 1] -= size
    in_use = most = 0
    for change in changes:
        in_use += change
        most = max(most, in_use)
    return most


def _in_time_order(requests: Sequence[Request]) -> list[int]:
    return sorted(range(len(requests)), key=lambda index: requests[index].first)


def _count_pairs(requests: Sequence[Request]) -> int:
    """Of blocks that are in use together, without the quadratic time that listing them may take."""
    lasts = sorted(request.last for request in requests)
    apart = sum(bisect_left(lasts, request.first) for request in requests)
    return len(requests) * (len(requests) - 1) // 2 - apart


def _conflicts(requests: Sequence[Request]) -> list[list[_Conflict]]:
    conflicts: list[list[_Conflict]] = [[] for _ in requests]
    live: list[int] = []
    for index in _in_time_order(requests):
        request = requests[index]
        live = [other for other in live if requests[other].last >= request.first]
        for other in live:
            below = min(request.size, request.leads.get(other, request.size))
            above = min(requests[other].size, requests[other].leads.get(index, requests[other].size))
            conflicts[index].append((other, -below, above))
            conflicts[other].append((index, -above, below))
        live.append(index)
    return conflicts


def _orders(requests: Sequence[Request]) -> Iterator[list[tuple[int, int]]]:
    yield [(-request.size, -request.last) for request in requests]
    # Outputs start below the inputs that they overlap, so chains of them pack best from their end.
    yield [(-request.last, -request.first) for request in requests]
    yield [(request.size * (request.first - request.last - 1), -request.last) for request in requests]


class _Packing:
    def __init__(
        self,
        requests: Sequence[Request],
        conflicts: Sequence[Sequence[_Conflict]],
        keys: Sequence[tuple[int, int]],
        floor: int,
    ) -> None:
        self.requests = requests
        self.conflicts = conflicts
        self.floor = floor
        self.work = 0
        self.fixed = {index for index, request in enumerate(requests) if request.offset is not None}
        order = sorted(range(len(requests)), key=keys.__getitem__)
        self.ranks = [0.0] * len(requests)
        for rank, index in enumerate(order):
            self.ranks[index] = rank
        self.offsets = [request.offset or 0 for request in requests]
        self.excess: dict[int, int] = {}
        """How far each block that ends above the lower bound does so."""
        for index in order:
            self._put(index, self._lowest_offset(index))

    @property
    def peak(self) -> int:
        return self.floor + max(self.excess.values(), default=0)

    def improve(self, work: int) -> None:
        """Moves blocks near the peak to other places in the order, and keeps each move that does no harm."""
        chance = random.Random(0)
        self.work = stalled = 0
        cost = self._cost()
        while self.excess and self.work < work and stalled < _PATIENCE_PER_BLOCK * len(self.requests):
            old_ranks, old_offsets = self._reorder(chance)
            stalled = 0 if (new_cost := self._cost()) < cost else stalled + 1
            if new_cost <= cost:
                cost = new_cost
                continue
            for index, rank in old_ranks.items():
                self.ranks[index] = rank
            for index, offset in old_offsets.items():
                self._put(index, offset)

    def _cost(self) -> tuple[int, int]:
        self.work += len(self.excess) + 1
        return self.peak, sum(self.excess.values())

    def _put(self, index: int, offset: int) -> None:
        self.offsets[index] = offset
        excess = offset + self.requests[index].size - self.floor
        if excess > 0:
            self.excess[index] = excess
        else:
            self.excess.pop(index, None)

    def _lowest_offset(self, index: int) -> int:
        ranks, offsets, rank, conflicts = self.ranks, self.offsets, self.ranks[index], self.conflicts[index]
        self.work += len(conflicts)
        barred, fixed = [], self.fixed
        if index in fixed:
            return offsets[index]
        for other, low, high in conflicts:
            if ranks[other] < rank or (ranks[other] == rank and other < index) or other in fixed:
                barred.append((offsets[other] + low, offsets[other] + high))
        barred.sort()
        offset = 0
        for low, high in barred:
            if offset <= low:
                break
            if offset < high:
                offset = high + -high % self.requests[index].alignment
        return offset

    def _reorder(self, chance: random.Random) -> tuple[dict[int, float], dict[int, int]]:
        """Gives the ranks and the offsets that it replaced."""
        index = max(self.excess, key=lambda index: self.excess[index] * (1 + chance.random()))
        old_ranks: dict[int, float] = {}
        while self.conflicts[index] and (not old_ranks or chance.random() < 0.6):
            while chance.random() < 0.5:
                index = chance.choice(self.conflicts[index])[0]
            old_ranks.setdefault(index, self.ranks[index])
            neighbour = chance.choice(self.conflicts[index])[0]
            self.ranks[index] = self.ranks[neighbour] + chance.uniform(-1, 1)
        return old_ranks, self._settle(old_ranks)

    def _settle(self, moved: dict[int, float]) -> dict[int, int]:
        """Places again, in order, each block that a change may have reached."""
        queued = {*moved, *(other for index in moved for other, _, _ in self.conflicts[index])}
        queue = sorted((self.ranks[index], index) for index in queued)
        old_offsets = {}
        while queue:
            place = heapq.heappop(queue)
            index = place[1]
            offset = self._lowest_offset(index)
            if offset == self.offsets[index]:
                continue
            old_offsets[index] = self.offsets[index]
            self._put(index, offset)
            for other, _, _ in self.conflicts[index]:
                if other not in queued and (self.ranks[other], other) > place:
                    queued.add(other)
                    heapq.heappush(queue, (self.ranks[other], other))
        return old_offsets


def _plan_in_time_order(requests: Sequence[Request]) -> list[int]:
    """Like a heap's allocator, with no overlaps: for graphs that keep thousands of tensors at once."""
    alignment = max(request.alignment for request in requests)
    sizes = [round_up(request.size, alignment) for request in requests]
    offsets = [request.offset or 0 for request in requests]
    reserved = max((one.offset + one.size for one in requests if one.offset is not None), default=0)
    gaps = _Gaps(sum(sizes) + round_up(reserved, alignment))
    if reserved:
        gaps.take(round_up(reserved, alignment))
    live: list[tuple[int, int]] = []
    for index in _in_time_order(requests):
        if requests[index].offset is not None:
            continue
        while live and live[0][0] < requests[index].first:
            ended = heapq.heappop(live)[1]
            gaps.give(offsets[ended], offsets[ended] + sizes[ended])
        offsets[index] = gaps.take(sizes[index])
        heapq.heappush(live, (requests[index].last, index))
    return offsets


class _Gaps:
    """Free memory, from which the smallest gap that fits is taken."""

    def __init__(self, size: int) -> None:
        self.by_size: list[tuple[int, int]] = []
        self.ends: dict[int, int] = {}
        self.starts: dict[int, int] = {}
        self.give(0, size)

    def take(self, size: int) -> int:
        start = self.by_size[bisect_left(self.by_size, (size, 0))][1]
        end = self._remove(start)
        if start + size < end:
            self.give(start + size, end)
        return start

    def give(self, start: int, end: int) -> None:
        if start in self.starts:
            start = self.starts[start]
            self._remove(start)
        if end in self.ends:
            end = self._remove(end)
        self.ends[start], self.starts[end] = end, start
        self.by_size.insert(bisect_left(self.by_size, (end - start, start)), (end - start, start))

    def _remove(self, start: int) -> int:
        end = self.ends.pop(start)
        del self.starts[end], self.by_size[bisect_left(self.by_size, (end - start, start))]
        return end
