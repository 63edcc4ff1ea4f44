"""Layers of the shapes that the DSP back end has special kernels for. Each takes a Network, or the weaver."""


def small_depthwise(network):
    """At most 3 x 3, or a line of up to 9 taps."""
    line = network.between(2, 9)
    kernel = network.pick(*[(3, 3)] * 4, (2, 3), (3, 2), (1, line), (line, 1))
    return _layer(network, "DEPTHWISE_CONV2D", (*kernel, network.tensor.shape[3], 1), network.pick(1, 1, 2))


def three_wide(network):
    shape = (network.pick(4, 6, 8, 16), network.pick(3, 3, 2, 1), 3, network.tensor.shape[3])
    return _layer(network, "CONV2D", shape, 1)


def first_layer(network):
    kernel = network.pick((3, 3), (3, 3), (5, 5), (network.between(1, 6), network.between(1, 6)))
    shape = (network.pick(1, 3, 4, 8, 10), *kernel, network.tensor.shape[3])
    return _layer(network, "CONV2D", shape, network.pick(1, 2))


def deep_window(network):
    shape = (network.pick(3, 8, 12), network.pick(4, 5, 6), network.between(3, 5), network.tensor.shape[3])
    return _layer(network, "CONV2D", shape, network.pick(1, 2))


def _layer(network, name, shape, stride):
    """Unlike a plain layer, it has any padding, rounding and clamp."""
    kernel = shape[:2] if name == "DEPTHWISE_CONV2D" else shape[1:3]
    strides = (stride, stride)
    _, attrs = network.window(kernel, strides)
    if stride == 1:
        for axis, extent in enumerate(kernel):
            total = network.pick(extent - 1, extent - 1, network.between(0, extent - 1))
            if network.tensor.shape[1 + axis] + total >= extent:
                before = network.pick(total // 2, network.between(0, total))
                attrs["pad"][2 * axis : 2 * axis + 2] = before, total - before
    weights = network.weights(shape, network.pick("usual", "usual", "usual", "extreme", None))
    return network.weighted(name, *weights, attrs, plain=network.pick(True, False, False))


# Each with a function that draws the shape of its input.
TUNED = {
    small_depthwise: lambda n: (1, n.between(3, 16), n.between(5, 16), n.pick(4, 4, 8, 6, 11)),
    three_wide: lambda n: (n.pick(1, 1, 1, 2), n.between(13, 15), n.between(13, 16), 8),
    first_layer: lambda n: (1, n.between(4, 22), n.between(3, 22), n.pick(1, 1, 2, 3, 3, 5)),
    deep_window: lambda n: (1, n.between(3, 8), n.between(3, 7), n.pick(28, 32, 30)),
}
