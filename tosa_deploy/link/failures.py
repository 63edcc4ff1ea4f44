"""What ends a session."""

from tosa_deploy.errors import DeviceError

_UNALIGNED = 1 << 24
"""In a Cortex-M's CFSR."""


class SessionLostError(DeviceError):
    """The device no longer knows this session, so its model and state are gone."""


class FaultError(DeviceError):
    def __init__(self, pc: int, cause: int) -> None:
        place = f"at PC {pc:#010x}" if pc else "with PC 0: a null pointer was called, or the stack overflowed"
        text = f"hard fault {place} (cause {cause:#x})"
        if cause & _UNALIGNED:
            text += (
                ", an unaligned access: the MPU must map the arena and the program as normal memory,"
                " and CCR.UNALIGN_TRP must be off"
            )
        super().__init__(text)
        self.pc = pc
