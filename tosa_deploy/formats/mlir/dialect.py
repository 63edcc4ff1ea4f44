"""The spellings that the reader and the writer share: our own attributes, and the dialect's oddities."""

TENSOR_NAME = "tosa.tensor_name"
"""On a function's argument or result; on an operator, a name or a list with one for each result."""
QUANTIZATION = "tosa.quantization"
"""In the same places: `[scale, zero point]` or `[[scales], [zero points], axis]`; `[]` for none."""
ARGUMENT_NAMES = "tosa.argument_names"
ARGUMENT_QUANTIZATION = "tosa.argument_quantization"
"""The same two for the arguments of an operator's regions, all in one list."""
REGION_NAMES = "tosa.region_names"
UID = "tosa.uid"
TARGET_ENV = "tosa.target_env"
CHOICES = {"NEAREST": "NEAREST_NEIGHBOR"}
"""The dialect's spelling of an enum value, where it is not the specification's."""
