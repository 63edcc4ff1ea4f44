"""td_dsp_depthwise.c, which takes any window."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from tosa_deploy.compiler.abi import KERNELS
from tosa_deploy.compiler.backends import layer_params as params
from tosa_deploy.compiler.backends.dsp import common
from tosa_deploy.compiler.backends.dsp.common import LANES, Offer, Rounding
from tosa_deploy.compiler.calls import Call
from tosa_deploy.compiler.ir import Depthwise
from tosa_deploy.compiler.multiples import round_up
from tosa_deploy.compiler.program import width


def offers(layer: Depthwise) -> Iterator[Offer]:
    rounding = common.rounding_of(layer)
    if width(layer.input) == 2:
        # The general loop serves int16 data only where its sums and shifts are as a short form needs them.
        if rounding is Rounding.GENERAL:
            return
        rounding = Rounding.GENERAL
    yield Offer(_cycles(layer, rounding), partial(_call, layer, rounding))


def _cycles(layer: Depthwise, rounding: Rounding) -> float:
    window, rows, columns = layer.window, layer.window.rows, layer.window.columns
    inside = (rows.unpadded / rows.out) * (columns.unpadded / columns.out)
    runs = window.pixels * (1 - inside) + window.batch * rows.out
    group = 15 * window.taps + 280 if rounding is Rounding.GENERAL else 10.5 * window.taps + 55
    return window.pixels * round_up(layer.out_channels, LANES) // LANES * group + runs * (
        300 + 12 * window.taps
    )


def _call(layer: Depthwise, rounding: Rounding) -> Call:
    window, is_short = layer.window, rounding is not Rounding.GENERAL
    taps = window.taps | 1 if is_short else round_up(window.taps, 2)
    # For each multiplier, groups of four channels. The last group steps back to end with the channels.
    multiplier = layer.weights.shape[3]
    starts = np.minimum(np.arange(0, window.channels, LANES), window.channels - LANES)
    channels = (starts[:, None] + np.arange(LANES)) * multiplier
    groups = (channels + np.arange(multiplier)[:, None, None]).reshape(-1, LANES)

    weights = np.pad(layer.weights.reshape(window.taps, -1), ((0, taps - window.taps), (0, 0))).T[groups]
    weights = (weights * (1 + is_short)).astype("<i2")
    paired = weights[..., taps % 2 :].reshape(len(groups), LANES, taps // 2, 2).transpose(0, 2, 1, 3)
    records = params.channel_records(layer, params.folded_bias(layer) * (1 + is_short), True)[groups]
    parts = [paired, records]
    if is_short:
        parts = [records[..., 0], weights[:, common.WIDENED, 0], paired, records[..., 1:]]
    filters = np.hstack(
        [np.ascontiguousarray(part).view(np.uint8).reshape(len(groups), -1) for part in parts]
    )

    is_one_pass = multiplier == 1 and window.channels % LANES == 0
    overlap = params.overlap(layer, 1 if is_one_pass else window.columns.out)
    scratch = 4 * taps + window.channels * width(layer.input)
    blob = params.layer_params(layer, True, rounding)
    return Call(
        KERNELS["dsp_depthwise"], [layer.input, filters.tobytes()], [layer.output], blob, scratch, [overlap]
    )
