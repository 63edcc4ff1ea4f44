"""Changes MLIR text a token at a time, which gets further into the reader than changing bytes does."""

import re

from tests.fuzz.mlir_target import FOREIGN_SEED, SEEDS
from tosa_deploy.spec.elements import Element
from tosa_deploy.spec.operators import OPERATORS

_TOKEN = re.compile(r'\s+|"[^"\n]*"|\d+|x(?=[\d?a-z!])|[%@#!^]?[A-Za-z_][\w.]*|%\d+|.')
_EXTREMES = ("0", "1", "2", "32", "-1", "255", "2147483648", "9223372036854775807", "9" * 30, "1.0e400", "?")
_GROUPS = (
    _EXTREMES,
    [f"tosa.{name.lower()}" for name in OPERATORS],
    [element.mlir for element in Element] + ["ui8", "ui16", "ui64", "i2", "none"],
)
_VOCABULARY = sorted({token for seed in (*SEEDS, FOREIGN_SEED) for token in _TOKEN.findall(seed)})


def mutate(text, generator):
    tokens = _TOKEN.findall(text) or [""]
    for _ in range(generator.randint(1, 2)):
        at = generator.randrange(len(tokens))
        alike = next((group for group in _GROUPS if tokens[at] in group), None)
        if alike is None and tokens[at].startswith("%"):
            alike = [token for token in tokens if token.startswith("%")]
        other = generator.choice(_VOCABULARY)
        tokens[at] = generator.choice(alike or ("", other, other + tokens[at], generator.choice(_EXTREMES)))
    return "".join(tokens)
