"""Importing these modules fills the table."""

from tosa_deploy.importers.onnx.operators import (
    activations,
    arithmetic,
    constants,
    control,
    dynamic,
    indexing,
    layers,
    movement,
    normalizations,
    pools,
    products,
    quantized,
    recurrent,
    reductions,
    resize,
    sequences,
    signals,
)
from tosa_deploy.importers.onnx.table import OPERATORS

__all__ = [
    "OPERATORS",
    "activations",
    "arithmetic",
    "constants",
    "control",
    "dynamic",
    "indexing",
    "layers",
    "movement",
    "normalizations",
    "pools",
    "products",
    "quantized",
    "recurrent",
    "reductions",
    "resize",
    "sequences",
    "signals",
]
