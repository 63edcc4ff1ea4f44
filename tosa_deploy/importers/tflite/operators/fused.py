"""What layers have built in: an activation, and a window with its padding."""

from collections.abc import Sequence

import numpy as np

from tosa_deploy.graph import Quantization
from tosa_deploy.importers.lowerings.arrays.arithmetic import clamp
from tosa_deploy.importers.lowerings.arrays.convolution import Window
from tosa_deploy.importers.lowerings.arrays.dtypes import Unsupported, offset_of
from tosa_deploy.importers.lowerings.arrays.value import Value
from tosa_deploy.importers.lowerings.quantization import round_away
from tosa_deploy.importers.tflite.site import Site

_LARGEST = float(np.finfo(np.float32).max)
_BOUNDS = {"RELU": (0, _LARGEST), "RELU6": (0, 6), "RELU_N1_TO_1": (-1, 1), "RELU_0_TO_1": (0, 1)}

TO_CHANNELS_FIRST, TO_CHANNELS_LAST = (0, 3, 1, 2), (0, 2, 3, 1)
"""The shared lowerings count axes as NCHW does. Nothing is moved for that."""


def activated(site: Site, x: Value, activation: str | None = None) -> Value:
    """The operator's own fused activation, unless another is named."""
    activation = activation or site.options["activation"]
    if activation == "NONE":
        return x
    if activation not in _BOUNDS:
        raise Unsupported(f"the fused activation {activation} cannot be imported")
    if x.is_float or x.dtype.itemsize > 2:
        return clamp(x, *_BOUNDS[activation])
    return clamped(x, activation, site.to)


def require_no_activation(site: Site) -> None:
    if site.options["activation"] != "NONE":
        raise Unsupported(f"the fused activation {site.options['activation']} cannot be imported")


def clamped(x: Value, activation: str, to: Quantization) -> Value:
    steps = round_away(np.array(_BOUNDS[activation], np.float32) / np.float32(to.scale)) + to.zero_point
    least, most = (end + offset_of(x.dtype) for end in x.tensor(x.order).element.limits())
    return clamp(x, *(steps + offset_of(x.dtype)).clip(least, most))


def image(site: Site, index: int = 0) -> Value:
    x = site.input(index)
    if x.rank != 4:
        raise Unsupported(f"'{site.source(index).name}' has rank {x.rank}, not 4")
    return x.transpose(TO_CHANNELS_FIRST)


def window_of(site: Site, extents: Sequence[int], kernel: Sequence[int]) -> Window:
    """With just the padding that the windows reach. At the end it may be negative."""
    options = site.options
    strides = options["stride_h"], options["stride_w"]
    dilations = options.get("dilation_h", 1), options.get("dilation_w", 1)
    if min(*kernel, *strides, *dilations) < 1:
        raise Unsupported(
            f"its window is {list(kernel)}, with strides {list(strides)} and dilations {list(dilations)}"
        )
    bare = Window(kernel, strides, dilations, [(0, 0)] * 2)
    if options["padding"] == "VALID":
        return bare.exact(extents, bare.counts(extents))
    if options["padding"] != "SAME":
        raise Unsupported(f"its padding is {options['padding']}")
    counts = [-(-extent // stride) for extent, stride in zip(extents, strides, strict=True)]
    totals = [total for _, total in bare.exact(extents, counts).pads]
    return Window(kernel, strides, dilations, [(max(n, 0) // 2, n - max(n, 0) // 2) for n in totals])
