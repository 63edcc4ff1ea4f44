"""An imported model file in its own runtime, as a device."""

from tosa_deploy.device.source.model import SourceDevice, SourceModel
from tosa_deploy.device.source.process import NoRuntimeError

__all__ = ["NoRuntimeError", "SourceDevice", "SourceModel"]
