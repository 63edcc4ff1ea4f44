"""Sums of products that stay int32, on a Network's or the weaver's tensor of rank 3."""

import numpy as np

from tests.support.layers import Network


def dense_sums(network):
    op, x = network.builder.op, network.tensor
    channels, depth = network.between(1, 11), x.shape[-1]
    weights, weight_zp = network.weights((channels, depth), network.pick("usual", "usual", "full", None))
    if network.pick(True, False):
        return op("MATMUL", x, weights.T.reshape(1, depth, channels), network.zero_point, weight_zp)
    bias = network.chance.integers(-9999, 9999, network.pick(1, channels)).tolist()
    image = op("RESHAPE", x, [1, *x.shape])
    return op("CONV2D", image, weights.reshape(channels, 1, 1, depth), bias, network.zero_point, weight_zp)


def filter_sums(network):
    """As an SVDF is imported, or nearly: with weights that broadcast otherwise, or are too large."""
    op, x = network.builder.op, network.tensor
    (rows, filters, taps), rank, wraps = x.shape, network.pick(1, 2), network.pick(True, False)
    most = np.iinfo(x.dtype).max if wraps else 127
    shape = network.pick(*[(1, filters, taps)] * 5, x.shape, (1, filters, 1), (1, 1, taps))
    weights = network.chance.integers(-most, most + network.pick(1, 1, 1, 1, 99), shape).astype(np.int32)

    def constant(value, rank):
        return np.full((1,) * rank, value, np.int32)

    def row_sums(terms):
        return op("RESHAPE", op("REDUCE_SUM", terms, axis=2), [rows, filters // rank])

    def high(words):
        return op("ARITHMETIC_RIGHT_SHIFT", words, constant(16, len(words.shape)), round=False)

    def low(words):
        return op("BITWISE_AND", words, constant(0xFFFF, len(words.shape)))

    def biased(sums, least):
        bias = network.chance.integers(least, least + 0xFFFF, (1, filters // rank)).astype(np.int32)
        return network.pick(lambda: op("ADD", sums, bias), lambda: sums)()

    wide = op("CAST", x, result="int32")
    wide = op("SUB", wide, constant(network.zero_point, 3)) if network.zero_point else wide
    terms = op("MUL", wide, weights, 0)
    terms = op("RESHAPE", terms, [rows, filters // rank, rank * taps]) if rank > 1 else terms
    if not wraps:
        return row_sums(terms)
    lows, highs = biased(row_sums(low(terms)), 0), biased(row_sums(high(terms)), -0x8000)
    return op(
        "BITWISE_OR", op("LOGICAL_LEFT_SHIFT", op("ADD", highs, high(lows)), constant(16, 2)), low(lows)
    )


def products_graph(add_sums, seed):
    if add_sums is dense_sums:
        network = Network(seed, (1, 1 + seed % 3, 3 + 5 * seed))
    else:
        network = Network(seed, (1 + seed % 2, 6, 1 + 3 * seed % 20), ("int16", "int8")[seed % 3 == 0])
    network.tensor = add_sums(network)
    return network.graph()
