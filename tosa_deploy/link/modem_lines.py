"""Resets a board through DTR or RTS, and leaves those as the board needs them."""

import time
from typing import Literal

import serial

Reset = Literal["none", "dtr", "rts"]

_PULSE_SECONDS = 0.1
_BOOT_PIN_SECONDS = 0.2
_LONGEST_TRY_SECONDS = 1.0


def set_rts(port: serial.Serial, asserted: bool) -> None:
    port.rts = asserted
    port.dtr = port.dtr  # Windows' USB serial driver sends RTS only with a write of DTR


def pulse(port: serial.Serial, signal: Reset) -> None:
    """Ends with RTS released and DTR asserted, without which a TinyUSB device sends nothing.

    An ESP32's board resets when RTS alone is asserted, and starts its loader if DTR is asserted as it wakes.
    """
    set_rts(port, False)
    port.dtr = False
    if signal == "dtr":
        time.sleep(_PULSE_SECONDS)  # a capacitor passes only the edge, and must first discharge
        port.dtr = True
        time.sleep(_PULSE_SECONDS)
        port.dtr = False
    else:
        set_rts(port, True)
        time.sleep(_PULSE_SECONDS)
        set_rts(port, False)
    time.sleep(_BOOT_PIN_SECONDS)
    port.dtr = True


def dtr_while_silent(waited: float, timeout: float) -> bool:
    """After a pulse of DTR. If that is wired straight to the reset pin it must be released, so try both."""
    return not min(_LONGEST_TRY_SECONDS, timeout / 5) <= waited < 0.75 * timeout
