"""Readers and writers: MLIR text, the TOSA flatbuffer, C arrays and tensor files."""
