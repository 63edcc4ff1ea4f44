"""What a session needs of whatever carries its bytes."""

from abc import ABC, abstractmethod


class Transport(ABC):
    baud: int
    """The first guess at its speed."""
    is_lossless = False
    """If so, nothing is ever sent twice."""

    @abstractmethod
    def read(self, seconds: float) -> bytes:
        """Whatever has arrived, after waiting at most about that long for the first byte."""

    @abstractmethod
    def write(self, data: bytes) -> None: ...

    @abstractmethod
    def close(self) -> None: ...

    def on_silence(self, waited: float) -> None:  # noqa: B027 - only a serial port has anything to try
        """Called now and then while the device has not yet answered, with the seconds so far."""
