"""MLIR text, in the TOSA dialect of any LLVM release since 17."""

from tosa_deploy.formats.mlir.reader import read_mlir
from tosa_deploy.formats.mlir.writer import write_mlir

__all__ = ["read_mlir", "write_mlir"]
