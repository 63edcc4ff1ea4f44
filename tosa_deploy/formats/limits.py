"""What every reader refuses to go past. Each limit is far above what real models need."""

MAX_TEXT_BYTES = 1 << 30
"""An MLIR text file. A .tosa file is mapped, and may have any size."""

MAX_ALIAS_EXPANSION = 16
"""How many times its own size the type and attribute aliases of an MLIR file may expand to."""

MAX_PIPED_BYTES = 1 << 28
"""A model or tensor file that comes through a pipe, and so cannot be mapped."""

MAX_WRITTEN_BYTES = 1 << 36
"""The constants of a .tosa file that is written. One line of MLIR can declare a splat of any size."""

MAX_OPERATORS = 1_000_000
"""In one file, nested regions included."""

MAX_TENSORS = 4_000_000
"""In one .tosa file."""

MAX_VALUE_MENTIONS = 8_000_000
"""How often one MLIR file may define or use a `%value`."""

MAX_NESTING = 260
"""Regions within regions. Level 8k allows 6, and level none 256."""

MAX_TFLITE_BYTES = 1 << 29

MAX_CALL_DEPTH = 32
"""Subgraphs of a .tflite file that call one another."""

MAX_ARRAY_TEXT_BYTES = 1 << 27
"""A C file that holds a .tflite model as an array, at about six characters for each byte."""

MAX_DIMENSIONS = 64
"""Of one tensor; NumPy holds no more. Level none allows 32."""

MAX_UNPACKED_BYTES = 1 << 27
MAX_COMPRESSION_RATIO = 20
"""An .npz file or a package may unpack to the larger of that many bytes and that multiple of its size."""

MAX_INVOCATIONS = 1_000_000
"""In one tensor file."""

MAX_ARCHIVE_ENTRIES = 100_000
"""In one .npz file or package."""

MAX_CSV_BYTES = 1 << 26
"""One file of samples or labels as text."""
