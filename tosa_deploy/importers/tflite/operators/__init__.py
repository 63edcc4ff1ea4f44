"""One small function for each operator that can be imported."""

from tosa_deploy.importers.tflite.operators import (
    activations,
    arithmetic,
    control,
    conversions,
    indexing,
    layers,
    moves,
    pools,
    recurrent,
    reductions,
    resizing,
)
from tosa_deploy.importers.tflite.operators.table import OPERATORS

__all__ = [
    "OPERATORS",
    "activations",
    "arithmetic",
    "control",
    "conversions",
    "indexing",
    "layers",
    "moves",
    "pools",
    "recurrent",
    "reductions",
    "resizing",
]
