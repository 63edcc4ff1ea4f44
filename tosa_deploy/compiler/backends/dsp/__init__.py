"""Lays layers out for kernels/dsp/, whose files say what each layout is for.

Each kernel that can run a layer makes an offer, with the cycles that it would take on a Cortex-M4.
"""

from collections.abc import Iterator
from functools import partial

from tosa_deploy.compiler.backends import portable
from tosa_deploy.compiler.backends.dsp import convolution, depthwise, gathered, planar, winograd
from tosa_deploy.compiler.backends.dsp.common import LANES, Offer, rounded_up
from tosa_deploy.compiler.calls import Call, Lowerings
from tosa_deploy.compiler.ir import Convolution, Depthwise, Matmul, Pool, Weighted
from tosa_deploy.compiler.ir.geometry import as_dense, lengthen_runs

_MOST_OFFERS = 4


def offers(layer: Weighted, spare_bytes: int) -> Iterator[Offer]:
    if isinstance(layer, Depthwise) and layer.window.channels < LANES:
        dense = lengthen_runs(as_dense(layer))
        assert isinstance(dense, Convolution)
        layer = dense
    if isinstance(layer, Depthwise):
        yield from depthwise.offers(layer)
        yield from planar.offers(layer, spare_bytes)
    elif isinstance(layer, Convolution):
        for family in (convolution, gathered, winograd):
            yield from family.offers(layer, spare_bytes)


def _ranked(rank: int, layer: Weighted, spare_bytes: int) -> list[Call] | None:
    ranking = sorted(offers(layer, spare_bytes), key=lambda offer: offer.cycles)
    return [ranking[rank].call()] if rank < len(ranking) else None


def _table(rank: int) -> Lowerings:
    return {Convolution: partial(_ranked, rank), Depthwise: partial(_ranked, rank)}


def _matmul(layer: Matmul, spare_bytes: int) -> list[Call] | None:
    scratch = rounded_up(layer.depth, LANES) * (3 * LANES + rounded_up(layer.columns, 2))
    return (
        [portable.matmul(layer, "dsp_matmul", scratch)] if layer.rows > 1 and scratch <= spare_bytes else None
    )


TABLES: tuple[Lowerings, ...] = (
    {Pool: lambda layer, _: [portable.pool(layer, "dsp_pool")], Matmul: _matmul},
    *map(_table, range(_MOST_OFFERS)),
)
"""The quickest offer first, then the others, for boards that lack its kernel."""
