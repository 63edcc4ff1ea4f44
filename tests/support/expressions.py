"""Random integer expressions of one tensor and uniform constants, which a compiler can fold or tabulate."""

import numpy as np

_WORD = 1 << 31


class Expression:
    """Terms are int32 tensors, each with its greatest magnitude, so that no REQUIRE fails."""

    def __init__(self, tangle, term, bound):
        self.tangle, self.op, self.pick = tangle, tangle.op, tangle.pick
        self.terms = [(term, bound)]

    def grow(self, count):
        """Gives a term that depends on all the new ones."""
        rules = [getattr(self, name) for name in dir(self) if name.startswith("rule_")]
        for _ in range(count):
            term, bound = self.pick(*rules)(*self.terms[-1])
            if self.tangle.one_in(2):  # many rules leave few values
                term, bound = self.op("BITWISE_XOR", term, self.pick(*self.terms)[0]), _WORD
            self.terms.append((term, min(bound, _WORD)))
        return self.terms[-1]

    def other(self):
        value = self.pick(0, 1, -1, 3, -_WORD, _WORD - 1, self.tangle.between(-999, 999), self.large())
        shape = [self.pick(1, 1, extent) for extent in self.terms[0][0].shape]
        constant = self.tangle.builder.constant(np.full(shape, value, np.int32))
        return self.pick(self.pick(*self.terms), (constant, abs(value)))

    def large(self):
        return self.tangle.between(-_WORD, _WORD - 1)

    def within(self, term, bound, most):
        shift = max(int(bound).bit_length() - most.bit_length() + 1, 0)
        return self.op("ARITHMETIC_RIGHT_SHIFT", term, shift, round=False) if shift else term

    def rule_sum(self, x, bound):
        operands = [self.within(*term, 1 << 29) for term in ((x, bound), self.other())]
        return self.op(self.pick("ADD", "SUB"), *operands[:: self.pick(1, -1)]), 1 << 30

    def rule_product(self, x, bound):
        y, other = self.other()
        least = max((bound * other).bit_length() - 30, 1)
        shift = self.pick(0, least, least, self.tangle.between(least, 63), 62, 63)
        return self.op("MUL", x, y, shift), (bound * other >> shift) + 1

    def rule_choice(self, x, bound):
        y, other = self.other()
        if self.tangle.one_in(2):
            return self.op(self.pick("MAXIMUM", "MINIMUM"), x, y), max(bound, other)
        test = self.op(self.pick("GREATER", "GREATER_EQUAL", "EQUAL"), x, self.other()[0])
        if self.tangle.one_in(2):
            name = self.pick("LOGICAL_AND", "LOGICAL_OR", "LOGICAL_XOR")
            odd = self.op("CAST", self.op("BITWISE_AND", x, self.pick(1, 256)), result="bool")
            test = self.op(name, self.op("LOGICAL_NOT", test), odd)
        return self.op("SELECT", test, x, y), max(bound, other)

    def rule_bits(self, x, _):
        name = self.pick("BITWISE_AND", "BITWISE_OR", "BITWISE_XOR")
        return self.op(name, self.op("BITWISE_NOT", x), self.other()[0]), _WORD

    def rule_shift(self, x, _):
        """In any width, by a constant or by a term."""
        element = self.pick("int32", "int32", "int16", "int8")
        most = np.iinfo(element).bits - 1
        x, varying = (self.cast(term, element) for term in (x, self.other()[0]))
        amount = self.pick(0, most, self.tangle.between(0, most), self.op("BITWISE_AND", varying, most))
        name = self.pick("LOGICAL_LEFT_SHIFT", "LOGICAL_RIGHT_SHIFT", "ARITHMETIC_RIGHT_SHIFT")
        attrs = {"round": self.pick(True, False)} if name.startswith("ARITHMETIC") else {}
        return self.cast(self.op(name, x, amount, **attrs), "int32"), 1 << most

    def rule_unary(self, x, bound):
        name = self.pick("ABS", "NEGATE", "CLZ")
        return (
            (self.op(name, x), 32)
            if name == "CLZ"
            else (self.op(name, self.within(x, bound, 1 << 30)), bound)
        )

    def rule_quotient(self, x, bound):
        divisor = self.op("BITWISE_OR", self.other()[0], 1)
        return self.op("INTDIV", self.within(x, bound, 1 << 30), divisor), bound

    def rule_table(self, x, _):
        table = self.tangle.values((513,), "int16") // 2
        return self.op("TABLE", self.cast(x, "int16"), table), 1 << 22

    def rule_narrow_product(self, x, _):
        element = self.pick("int8", "int16")
        return self.op("MUL", self.cast(x, element), self.cast(self.other()[0], element)), 1 << 30

    def cast(self, x, element):
        return x if x.dtype.name == element else self.op("CAST", x, result=element)
