"""Layers and element-wise groups as converters do not write them, but as the specification allows."""

from itertools import count

import numpy as np

from tests.support import scales
from tests.support.elementwise import Group


class Tangle(Group):
    """Its scales follow `style`, and it shares what it has widened, as a graph does after CSE."""

    def __init__(self, seed, shape, element):
        super().__init__(seed, shape, element)
        self.style = "usual"
        self.zero_points = {self.tensor: self.zero_point}
        self.bounds = {}
        """The greatest magnitude of each int32 tensor that can be used again."""
        self.widenings = {}
        self.numbers = count()

    def op(self, name, *operands, **named):
        return self.builder.op(name, *operands, **named)

    def one_in(self, odds):
        return self.between(1, odds) == 1

    def focus(self, tensor, zero_point=None):
        """Goes on from any int8 or int16 tensor."""
        self.tensor, self.element, self.limits = tensor, tensor.dtype.name, np.iinfo(tensor.dtype)
        self.span = 2 * -int(self.limits.min)
        zero_point = self.zero_points.get(tensor, 0) if zero_point is None else zero_point
        self.zero_point, self.mean = zero_point * (self.element == "int8"), 0
        return self

    def values(self, shape, element=None):
        limits = np.iinfo(element or self.element)
        return self.chance.integers(limits.min, limits.max + 1, shape).astype(limits.dtype)

    def new_input(self, shape, element=None):
        return self.builder.input(f"x{next(self.numbers)}", shape, element or self.element)

    def reshaped(self, tensor, rank=None):
        """With the size's prime factors dealt out anew."""
        rank = rank or self.between(1 if tensor.size > 1 else 0, 5)
        shape, rest, factor = [1] * rank, tensor.size, 2
        while rest > 1:
            if rest % factor:
                factor += 1
            else:
                shape[self.between(0, rank - 1)] *= factor
                rest //= factor
        return self.op("RESHAPE", tensor, shape)

    def viewed(self, tensor):
        """Now and then behind a view, which mostly keeps the channels."""
        if not self.one_in(6) or not tensor.shape or tensor.dtype == np.int64:
            return tensor
        channels = tensor.shape[-1]
        return self.pick(
            lambda: self.op("IDENTITY", tensor),
            lambda: self.op("RESHAPE", tensor, [tensor.size // channels, channels]),
            lambda: self.op("RESHAPE", tensor, [1, tensor.size // channels, 1, channels]),
            lambda: self.reshaped(tensor),
        )()

    def clamp(self):
        for _ in range(self.pick(1, 1, 1, 2)):
            self.tensor = self.viewed(self.tensor) if self.one_in(3) else self.tensor
            super().clamp()
        return self

    def weights(self, shape, style=None):
        if style or not self.one_in(6):
            return super().weights(shape, style)
        low, high = self.pick((-7, 7), (-7, 7), (100, 127), (-128, -128), (0, 1))
        return self.chance.integers(low, high + 1, shape).astype(np.int8), 0

    def stored(self, weights, zero_point):
        """Weights may be int4, be left for the compiler to fold, or be unknown until the graph runs."""
        if self.element == "int8" and not zero_point and -7 <= weights.min() <= weights.max() <= 7:
            return self.builder.constant(weights, self.pick("int4", "int8"))
        if self.one_in(10):
            return self.op("TRANSPOSE", weights.transpose(), perms=[3, 2, 1, 0])
        if self.one_in(30):
            return self.builder.read(self.new_variable(weights))
        return weights

    def new_variable(self, initial):
        return self.builder.variable(f"v{next(self.numbers)}", initial.shape, initial.dtype, initial=initial)

    def layer(self, name, constants, attrs, spread, bound, plain):
        weights, bias, weight_zp = constants
        bits, ties = self.multiplier_bits(), {}
        room = (1 << (31 if self.element == "int8" else 47)) - 1 - bound
        if self.style in ("extreme", "mixed"):
            for channel in np.flatnonzero(self.chance.random(len(bias)) < self.pick(0, 0.3, 1)):
                centre, *ties[channel] = scales.far_tie(self.chance, room[channel], bits)
                bias[channel] += centre
        added = bias * (self.element == "int8" and self.one_in(6))
        own = (bias - added)[: 1 if not np.ptp(bias - added) and self.one_in(2) else None]
        operands = (self.tensor, self.stored(weights, weight_zp), own.tolist(), self.zero_point, weight_zp)
        sums = self.op(name, *operands, **attrs)
        if added.any():
            sums = self.add_constant(sums, added)
        return self.requantize(sums, spread, bound, plain, bits, ties)

    def add_constant(self, sums, values):
        constant = self.builder.constant(values.astype(np.int32).reshape(*[1] * (len(sums.shape) - 1), -1))
        return self.op("ADD", *(sums, constant)[:: self.pick(1, -1)])

    def multiplier_bits(self):
        return 15 if self.element == "int16" else scales.multiplier_bits(self.chance, self.style)

    def requantize(self, sums, spread, bound, plain=False, bits=None, ties=None):
        """`ties` has the multiplier and the shift of some channels."""
        bits, channels = bits or self.multiplier_bits(), sums.shape[-1]
        if not plain and not ties:
            if self.element == "int8" and self.one_in(8):
                offsets = self.chance.normal(size=self.pick(1, channels)) * spread.min()
                sums, bound = self.add_constant(sums, offsets), bound + np.abs(offsets).max() + 1
            sums = self.viewed(sums)
        per_channel = bool(sums.shape) and (bool(ties) or not self.one_in(3))
        if not per_channel or sums.shape[-1:] != (channels,):
            length = sums.shape[-1] if per_channel else 1
            spread, bound = np.full(length, spread.max()), np.full(length, bound.max())
        if sums.dtype == np.int32 and not ties:
            self.bounds[sums] = int(bound.max())
        element = self.element if plain or not self.one_in(15) else self.pick("int8", "int16")
        targets = np.iinfo(element).max / 2 / spread * self.chance.uniform(0.5, 1.5, len(spread))
        factors = [
            (ties or {}).get(channel) or scales.fixed_point(self.chance, self.style, *pair, bits)
            for channel, pair in enumerate(zip(targets, bound, strict=True))
        ]
        zero_point = self.pick(0, -128, self.between(-128, 127), self.between(-60, 60)) * (element == "int8")
        result = self.scaled(sums, factors, bits, element, 0, zero_point, per_channel)
        self.focus(result, zero_point).mean = zero_point
        return self.clamp() if not plain or self.one_in(2) else self

    def scaled(self, tensor, factors, bits, result, input_zp, output_zp, per_channel=False, **signs):
        rounding = self.rounding or self.pick("DOUBLE_ROUND", "SINGLE_ROUND")
        multipliers, shifts = map(list, zip(*factors, strict=True))
        return self.op(
            "RESCALE",
            *(tensor, multipliers, shifts, input_zp, output_zp),
            result=result,
            scale32=bits == 31,
            per_channel=per_channel,
            rounding_mode=rounding if bits == 31 else "SINGLE_ROUND",
            **signs,
        )

    def rescale(self, tensor, scale, bound, result="int32", input_zp=0, output_zp=0):
        """Only a narrow result may outgrow `scale`, so that the callers' bounds hold."""
        is_wide = result == "int32"
        style = self.style if not is_wide or self.style in ("coarse", "ties") else "usual"
        bits = scales.multiplier_bits(self.chance, style if "sixteen" in style or self.one_in(3) else "usual")
        factor = scales.fixed_point(self.chance, style, scale, min(bound, 2**31 - 1), bits)
        if is_wide and self.style == "extreme" and self.one_in(5):
            factor = self.pick((0, factor[1]), (factor[0], 62))
        if tensor.dtype == np.int32:
            self.bounds[tensor] = int(bound)
        channels = tensor.shape[-1] if tensor.shape and self.one_in(12) else 0
        factors = [factor] * max(channels, 1)
        if channels and self.one_in(2):
            factors[-1] = (factor[0] // 2, factor[1])
        return self.scaled(tensor, factors, bits, result, input_zp, output_zp, bool(channels))

    def widen(self, tensor, zero_point, left):
        known = self.widenings.setdefault(tensor, {})
        if fitting := [known[each] for each in known if each <= left and not self.one_in(5)]:
            return self.pick(*fitting)[0], self.span << left
        wide, bound = super().widen(tensor, zero_point, left)
        if self.one_in(10):
            wide = self.op("IDENTITY", wide)
        known[left], self.bounds[wide] = (wide, bound), bound
        return wide, bound

    def narrow(self, tensor, usual, bound):
        self.bounds[tensor] = int(bound)
        super().narrow(self.viewed(tensor), usual / 2, bound)
        self.mean = self.zero_point
        return self

    def less_zero_point(self):
        return self.widen(self.tensor, self.zero_point, 0)[0]

    def exponentials(self):
        """Any table is legal, but for a sum that is negative or too large."""
        noise = self.chance.integers(0, self.pick(2, 300, 32768), 513).astype(np.int16)
        return noise if self.one_in(4) else super().exponentials()
