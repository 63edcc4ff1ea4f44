"""Answers the stand-in for Arm's driver, td_npu_model.c, with the model of the NPU.

Each message is two native words, its kind and a count, and then that many blocks, each a word for its size
and its bytes. A complaint has one block of text. A job has the payload and then each region. The answer is
one byte, 1 for success, and after a job every region but the first, which holds constants.
"""

import logging
import socket
import struct
import threading
from contextlib import suppress
from typing import BinaryIO

import numpy as np

from tosa_deploy.errors import Error
from tosa_deploy.firmware.machine import Peripheral
from tosa_deploy.npu import model
from tosa_deploy.spec.npus import Npu

log = logging.getLogger(__name__)

_COMPLAINT = 1
_FAST_BYTES = 4 << 20
"""More than any memory mode of Vela's asks for."""


class NpuServer:
    def __init__(self, npu: Npu) -> None:
        self.fault: Exception | None = None
        """Why the last job failed."""
        self._npu = npu
        self._ours, self._theirs = socket.socketpair()
        descriptor, fast_bytes = self._theirs.fileno(), 0 if npu.family == "ethos-u55" else _FAST_BYTES
        settings = (descriptor, npu.product, npu.macs.bit_length() - 1, fast_bytes)
        self.peripheral = Peripheral(descriptor, f"TD_NPU_MODEL={' '.join(map(str, settings))}")
        threading.Thread(target=self._serve, daemon=True).start()

    def close(self) -> None:
        """The thread ends once the firmware has gone too."""
        self._theirs.close()

    def _serve(self) -> None:
        with suppress(OSError, struct.error), self._ours, self._ours.makefile("rb") as messages:
            while True:
                kind, count = _word(messages), _word(messages)
                blocks = [messages.read(_word(messages)) for _ in range(count)]
                if kind == _COMPLAINT:
                    self.fault = Error(blocks[0].decode())
                    self._ours.sendall(b"\0")
                else:
                    self._ours.sendall(self._run(*blocks))

    def _run(self, payload: bytes, weights: bytes, *memories: bytes) -> bytes:
        regions = [
            np.frombuffer(weights, np.uint8),
            *(np.frombuffer(one, np.uint8).copy() for one in memories),
        ]
        self.fault = None
        try:
            model.run(payload, regions, self._npu.name)
        except Exception as error:  # the device's own thread reports it
            self.fault = error
            log.debug("the model of the NPU failed: %s", error)
        return bytes([self.fault is None]) + b"".join(region.tobytes() for region in regions[1:])


def _word(messages: BinaryIO) -> int:
    word: int = struct.unpack("=I", messages.read(4))[0]
    return word
