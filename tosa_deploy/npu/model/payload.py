"""The payload that Arm's driver takes: a tag, the NPU that it was made for, and a command stream."""

from dataclasses import dataclass

import numpy as np

from tosa_deploy.npu.model.faults import StreamError

_CONFIGURATION, _COMMAND_STREAM, _NOP = 1, 2, 5
_PRODUCTS = {0: "u55", 1: "u65", 2: "u85"}


@dataclass(frozen=True)
class Payload:
    configuration: str
    words: list[int]


def read_payload(data: bytes) -> Payload:
    if data[:4] != b"COP1":
        raise StreamError("the NPU's payload does not start with COP1")
    if len(data) % 4:
        raise StreamError(f"the NPU's payload has {len(data)} bytes, which is not a whole number of words")
    words: list[int] = np.frombuffer(data, "<u4").tolist()
    configuration = stream = None
    at = 1
    while at < len(words):
        action = words[at] & 0xFF
        stream_length = (words[at] >> 8 & 0xFF) << 16 | words[at] >> 16
        length = {_CONFIGURATION: 2, _COMMAND_STREAM: stream_length, _NOP: 0}.get(action)
        where = f"at byte {4 * at} of the NPU's payload"
        if length is None:
            raise StreamError(f"unknown driver action {action} {where}")
        body = words[at + 1 : at + 1 + length]
        if len(body) < length:
            raise StreamError(f"the driver action {where} has {length} words, but only {len(body)} follow")
        if action == _CONFIGURATION:
            product = _PRODUCTS.get(body[0] >> 28, f"product{body[0] >> 28}")
            configuration = f"ethos-{product}-{1 << (body[0] & 15)}"
        elif action == _COMMAND_STREAM:
            if stream is not None:
                raise StreamError(f"there is a second command stream {where}")
            if (at + 1) % 4:
                raise StreamError(f"the command stream {where} is not aligned to 16 bytes")
            stream = body
        at += 1 + length
    if configuration is None or stream is None:
        raise StreamError(
            f"the NPU's payload has no {'command stream' if configuration else 'configuration'}"
        )
    return Payload(configuration, stream)
