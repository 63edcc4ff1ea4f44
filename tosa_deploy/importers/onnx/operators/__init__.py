"""Importing these modules fills the table."""

from tosa_deploy.importers.onnx.operators import (  # noqa: F401
    activations,
    arithmetic,
    classical,
    constants,
    control,
    dynamic,
    fused,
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
    sampling,
    sequences,
    signals,
)
from tosa_deploy.importers.onnx.table import OPERATORS

__all__ = ["OPERATORS"]
