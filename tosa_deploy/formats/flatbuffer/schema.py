"""The slots of schema/tosa.fbs's tables. Attribute tables follow the operator table in `spec`."""

from enum import IntEnum, IntFlag

IDENTIFIER = b"TOSA"
DATA_ALIGNMENT = 8
NEWEST_VERSION = (1, 1)

TosaGraph = IntEnum("TosaGraph", "version regions software_version compatibility", start=0)
Version = IntEnum("Version", "major minor patch draft", start=0)
SoftwareVersion = IntEnum("SoftwareVersion", "major minor micro modifier", start=0)
SerializationCompatibility = IntEnum("SerializationCompatibility", "min_reader_version features", start=0)
TosaRegion = IntEnum("TosaRegion", "name blocks", start=0)
TosaBasicBlock = IntEnum("TosaBasicBlock", "name operators tensors inputs outputs shapes", start=0)
TosaOperator = IntEnum("TosaOperator", "op attribute_type attribute inputs outputs location", start=0)
OpLocation = IntEnum("OpLocation", "text", start=0)
TosaShape = IntEnum("TosaShape", "name rank data", start=0)
TosaTensor = IntEnum(
    "TosaTensor",
    "name shape type data variable is_unranked variable_name offset size"
    " scale_type scale_data block_shape scale_offset scale_size",
    start=0,
)


class Feature(IntFlag):
    """The bits of `SerializationCompatibility.features`: what a reader must know not to misread a file."""

    MXFP = 1 << 1
    CAST_INPUT_UNSIGNED = 1 << 2
