"""The .tosa file: a flatbuffer laid out as schema/tosa.fbs says."""

from tosa_deploy.formats.flatbuffer.reader import read_tosa

__all__ = ["read_tosa"]
