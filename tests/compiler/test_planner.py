import random
from itertools import combinations, permutations

import pytest

from tosa_deploy.compiler.memory.planner import Request, lower_bound, plan


def may_share(requests, offsets, a, b):
    """The rule, said as plainly as can be."""
    if requests[a].last < requests[b].first or requests[b].last < requests[a].first:
        return True
    return any(
        offsets[low] + requests[low].leads.get(high, requests[low].size) <= offsets[high]
        for low, high in ((a, b), (b, a))
    )


def peak(requests, offsets):
    return max(offset + request.size for request, offset in zip(requests, offsets, strict=True))


def checked_peak(requests):
    offsets = plan(requests)
    assert all(may_share(requests, offsets, *pair) for pair in combinations(range(len(requests)), 2))
    for request, offset in zip(requests, offsets, strict=True):
        assert offset >= 0
        assert offset % request.alignment == 0
    return peak(requests, offsets)


def random_requests(seed, count, unit=4, alignments=(4,)):
    chance = random.Random(seed)
    requests = []
    for time in range(count):
        size, life = unit * chance.randint(1, 100), chance.choice([1, 1, 1, 2, 3, 8])
        requests.append(Request(size, time, time + life, chance.choice(alignments)))
        if time and requests[-2].last == time and chance.random() < 0.6:
            requests[-1].leads[time - 1] = chance.choice([0, unit * chance.randrange(size // unit)])
    return requests


def best_possible(requests):
    """Every block of a tight packing rests on another, so trying every order finds the best."""
    peaks = []
    for order in permutations(range(len(requests))):
        offsets = {}
        for index in order:
            rests = {0, *(offsets[i] + requests[i].leads.get(index, requests[i].size) for i in offsets)}
            offsets[index] = min(
                rest
                for rest in rests
                if all(may_share(requests, {**offsets, index: rest}, i, index) for i in offsets)
            )
        peaks.append(peak(requests, [offsets[index] for index in range(len(requests))]))
    return min(peaks)


def test_small_plans_are_close_to_the_best_possible():
    problems = [random_requests(seed, 6) for seed in range(15)]
    ratios = [checked_peak(requests) / best_possible(requests) for requests in problems]
    assert min(ratios) == 1
    assert sum(ratios) / len(ratios) < 1.005


def test_long_plans_are_close_to_the_lower_bound():
    problems = [random_requests(seed, 80) for seed in range(20)]
    ratios = [checked_peak(requests) / lower_bound(requests) for requests in problems]
    assert min(ratios) == 1
    assert sum(ratios) / len(ratios) < 1.02


@pytest.mark.parametrize("seed", range(10))
def test_odd_sizes_and_mixed_alignments(seed):
    requests = random_requests(seed, 40, unit=1, alignments=(4, 8))
    assert checked_peak(requests) < 1.2 * lower_bound(requests)


def test_a_chain_of_overlaps_costs_one_block_and_its_leads():
    chain = [Request(8000, time, time + 1, leads={time - 1: 300} if time else {}) for time in range(9)]
    assert checked_peak(chain) == 8000 + 8 * 300


def test_an_overlap_is_declined_where_it_would_raise_the_peak():
    # The first layers of a MobileNet. Taking every overlap would need 46,000 bytes.
    sizes, leads = (27648, 18432, 18432, 36864, 9216), (0, 400, 400, 18464, 400)
    chain = [
        Request(size, time, time + 1, leads={time - 1: lead} if time else {})
        for time, (size, lead) in enumerate(zip(sizes, leads, strict=True))
    ]
    assert checked_peak(chain) == 36864 + 32 + 400


def test_thousands_of_blocks_in_use_together():
    chance = random.Random(0)
    requests = [
        Request(8 * chance.randint(1, 50), time, time + chance.choice([1, 2, 900])) for time in range(1800)
    ]
    assert checked_peak(requests) < 1.1 * lower_bound(requests)


def test_the_same_requests_give_the_same_plan():
    assert plan(random_requests(3, 80)) == plan(random_requests(3, 80))
