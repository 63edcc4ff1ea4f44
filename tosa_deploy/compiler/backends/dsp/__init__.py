"""Lays layers out for kernels/dsp/, whose files say what each layout is for.

Each kernel that can run a layer makes an offer, with the cycles that it would take on a Cortex-M4.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from tosa_deploy.compiler.backends import portable
from tosa_deploy.compiler.backends.dsp import (
    binary,
    common,
    convolution,
    depthwise,
    gathered,
    planar,
    winograd,
)
from tosa_deploy.compiler.backends.dsp.common import LANES, Offer
from tosa_deploy.compiler.calls import Call, Lowerings
from tosa_deploy.compiler.ir import Binary, Convolution, Depthwise, Matmul, Pool, Products, Weighted
from tosa_deploy.compiler.ir.geometry import as_dense, lengthen_runs
from tosa_deploy.compiler.multiples import pad_axis, round_up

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
    return [replace(offer.call(), cycles=offer.cycles) for offer in ranking[rank : rank + 1]] or None


def _table(rank: int) -> Lowerings:
    return {Convolution: partial(_ranked, rank), Depthwise: partial(_ranked, rank)}


def _matmul(layer: Matmul, spare_bytes: int) -> list[Call] | None:
    scratch = round_up(layer.depth, LANES) * (3 * LANES + round_up(layer.columns, 2))
    return (
        [portable.matmul(layer, "dsp_matmul", scratch)] if layer.rows > 1 and scratch <= spare_bytes else None
    )


def _products(node: Products, spare_bytes: int) -> list[Call] | None:
    channels, depth = node.weights.shape
    if node.own_inputs or depth < LANES:
        return None
    quads = pad_axis(node.weights, 1, LANES).reshape(-1, LANES)
    pairs = common.in_pairs(quads[:, common.WIDENED].reshape(channels, -1))
    is_packed = common.unpacks_at_once(pairs)
    filters = np.hstack(
        [common.pair_words(pairs, is_packed), common.in_pairs(node.folded_bias[:, None])[..., 0]]
    )
    return [portable.products(node, "dsp_products", filters.tobytes(), is_packed)]


TABLES: tuple[Lowerings, ...] = (
    {
        Pool: lambda layer, _: [portable.pool(layer, "dsp_pool")],
        Matmul: _matmul,
        Products: _products,
        Binary: binary.lower,
    },
    *map(_table, range(_MOST_OFFERS)),
)
"""The quickest offer first, then the others, for boards that lack its kernel."""
