"""Readers and writers: MLIR text, the TOSA flatbuffer, TFLite import and tensor files."""
