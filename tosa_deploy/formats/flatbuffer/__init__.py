"""The .tosa file: a flatbuffer laid out as schema/tosa.fbs says."""

from tosa_deploy.formats.flatbuffer.reader import read_tosa
from tosa_deploy.formats.flatbuffer.writer import tosa_bytes, write_tosa

__all__ = ["read_tosa", "tosa_bytes", "write_tosa"]
