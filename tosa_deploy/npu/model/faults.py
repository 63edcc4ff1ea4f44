"""What the model raises."""

from tosa_deploy.errors import DeviceError


class StreamError(DeviceError):
    """The model cannot run a payload. The message names the command, its offset and the cause."""


class Fault(Exception):
    """A cause, raised where the command is not known. The machine turns it into a `StreamError`."""
