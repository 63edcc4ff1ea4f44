"""Gets each request answered over a line that loses, damages and repeats bytes.

A device answers in order, so a reply proves that every earlier unanswered request, or its reply, was lost.
Only those are sent again. When a reply is overdue, a short PING goes out to bring that proof.
A device with no receive buffer is first left in peace for longer, since a PING could overrun its UART.
"""

import logging
import math
import secrets
import struct
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace

from tosa_deploy.errors import DeviceError
from tosa_deploy.link.failures import FaultError, SessionLostError
from tosa_deploy.link.framing import FrameReader, encode_frame
from tosa_deploy.link.pacing import Pacing
from tosa_deploy.link.protocol import (
    PROTOCOL_VERSION,
    REPLY_FLAG,
    REPLY_HEADER,
    WRITE_OVERHEAD,
    Command,
    Reply,
    Request,
    Status,
)
from tosa_deploy.link.transport import Transport

log = logging.getLogger("tosa_deploy.device.session")  # a documented name

_FIRST_HELLO_SECONDS = 0.03
_LONGEST_PROBE_SECONDS = 0.3
_SMALLEST_FRAME = 64
_HEX_BYTES = 64


@dataclass(frozen=True, slots=True)
class _Sent:
    request: Request
    sequence: int
    time: float


@dataclass
class _Heard:
    """What has arrived since the last useful reply, to explain a timeout."""

    size: int = 0
    replies: int = 0
    foreign_replies: int = 0
    echoes: int = 0
    text_size: int = 0
    last_line: str = ""


class Session:
    """Says hello when it is made. After any exception it is of no more use."""

    def __init__(
        self, line: Transport, timeout: float, log: Callable[[str], None], boot_seconds: float = 0
    ) -> None:
        self._timeout = max(timeout, boot_seconds)
        self._line = line
        self._log = log
        self._reader = FrameReader(self._on_text)
        self._pacing = Pacing(line.baud)
        self._id = secrets.randbelow(0xFFFFFFFF) + 1
        self._sequence = 0
        self._replies: deque[Reply] = deque()
        self._heard = _Heard()
        self._last_reply_time = 0.0
        self._last_byte_time = 0.0

        greeting = self._say_hello()
        hello = greeting.payload
        self._timeout = timeout
        if hello[:1] != bytes([PROTOCOL_VERSION]):
            raise DeviceError(
                f"the firmware speaks protocol version {hello[0] if hello else 0}, and this tosa-deploy "
                f"speaks version {PROTOCOL_VERSION}; use firmware and host of the same release"
            )
        frame_bytes, self._pacing.receive_buffer, self.description_bytes = unpack("<III", hello[1:])
        if frame_bytes < _SMALLEST_FRAME:
            raise DeviceError(
                f"the device's frames hold {frame_bytes} bytes, and {_SMALLEST_FRAME} are needed"
            )
        self._pacing.largest_chunk = frame_bytes - WRITE_OVERHEAD
        if self._pacing.overruns:
            self._await_last_hello(greeting.sequence)

    def exchange(self, requests: Iterable[Request]) -> Iterator[tuple[Request, Reply]]:
        """Each request, or each piece of one with a span, and its reply. They may be served in any order."""
        waiting = deque(requests)
        flight: deque[_Sent] = deque()
        progress = time.monotonic()
        while waiting or flight:
            self._send_more(waiting, flight)
            reply, progress = self._await_news(flight[0], progress)
            while flight and flight[0].sequence < reply.sequence:
                self._pacing.lost()
                waiting.appendleft(replace(flight.popleft().request, was_lost=True))
            previous, self._last_reply_time = self._last_reply_time, time.monotonic()
            if flight and flight[0].sequence == reply.sequence:
                sent = flight.popleft()
                seconds = self._last_reply_time - max(previous, sent.time)
                self._pacing.answered(sent.request, seconds, overlapped=sent.time < previous)
                self._heard = _Heard()
                yield sent.request, reply
                progress = time.monotonic()

    def flush_log(self) -> None:
        self._reader.flush()

    def _say_hello(self) -> Reply:
        request = Request(Command.HELLO, bytes([PROTOCOL_VERSION]))
        start = time.monotonic()
        deadline = start + self._timeout
        interval = _FIRST_HELLO_SECONDS + self._pacing.line_seconds(request.line_bytes)
        if self._line.is_lossless:
            interval = math.inf
        while time.monotonic() < deadline:
            self._line.on_silence(time.monotonic() - start)
            self._send(request)
            if reply := self._receive(min(time.monotonic() + interval, deadline)):
                return reply
            interval = min(2 * interval, _LONGEST_PROBE_SECONDS)
        raise self._timed_out(connecting=True)

    def _await_last_hello(self, answered: int) -> None:
        """Without this wait, the next request could arrive while the device is still answering a repeat."""
        deadline = time.monotonic() + _LONGEST_PROBE_SECONDS
        while answered < self._sequence and (reply := self._receive(deadline)):
            answered = reply.sequence

    def _send_more(self, waiting: deque[Request], flight: deque[_Sent]) -> None:
        while waiting:
            request, rest = _cut(waiting[0], self._pacing.chunk)
            if not self._pacing.has_room([sent.request for sent in flight], request):
                return
            waiting.popleft()
            waiting.extendleft(rest)
            started = time.monotonic()
            flight.append(_Sent(request, self._send(request), started))

    def _await_news(self, oldest: _Sent, progress: float) -> tuple[Reply, float]:
        """The next reply that settles `oldest`, and when the device last made progress."""
        allowance = self._timeout + self._pacing.line_seconds(oldest.request.line_bytes)
        probe_time = time.monotonic() + self._pacing.patience(oldest.request)
        interval = self._pacing.patience(Request(Command.PING))
        silence = min(self._pacing.silence_before_ping(oldest.request), self._timeout / 2)
        quiet_until = time.monotonic() + silence
        if self._line.is_lossless:
            probe_time = math.inf
        while True:
            reply = self._receive(min(max(probe_time, quiet_until), progress + allowance))
            now = time.monotonic()
            if reply and reply.sequence == oldest.sequence:
                if reply.status != Status.BUSY:
                    return reply, now
                progress, self._heard = now, _Heard()
            elif reply and reply.sequence > oldest.sequence and now < progress + allowance:
                return reply, progress
            elif now >= progress + allowance and not self._replies:
                raise self._timed_out(connecting=False)
            if silence:  # but a device that prints without end must not put the PING off for ever
                quiet_until = max(
                    quiet_until, min(self._last_byte_time + silence, progress + self._timeout / 2)
                )
            if now >= max(probe_time, quiet_until):
                self._send(Request(Command.PING))
                probe_time = now + max(interval, min(silence, _LONGEST_PROBE_SECONDS))
                interval = max(interval, min(2 * interval, _LONGEST_PROBE_SECONDS))

    def _send(self, request: Request) -> int:
        self._sequence += 1
        frame = encode_frame(request.body(self._id, self._sequence))
        _trace(f"> {request.command.name}", frame)
        self._line.write(frame)
        return self._sequence

    def _receive(self, deadline: float) -> Reply | None:
        """The next reply of this session, or None at the deadline."""
        while not self._replies:
            data = self._line.read(deadline - time.monotonic())
            _trace("<", data)
            self._heard.size += len(data)
            if data:
                self._last_byte_time = time.monotonic()
            for body in self._reader.feed(data):
                self._sort(body)
            if not self._replies and time.monotonic() >= deadline:
                return None
        reply = self._replies.popleft()
        if reply.status == Status.FAULT:
            raise FaultError(*unpack("<QI", reply.payload))
        if reply.status == Status.NO_SESSION:
            raise SessionLostError("the device was reset, or another host has connected to it")
        return reply

    def _sort(self, body: bytes) -> None:
        if not body[0] & REPLY_FLAG or len(body) < REPLY_HEADER.size:
            self._heard.echoes += 1
            return
        _, session, low_bits, status = REPLY_HEADER.unpack_from(body)
        if session != self._id:
            self._heard.foreign_replies += 1
            return
        self._heard.replies += 1
        sequence = self._sequence - ((self._sequence - low_bits) & 0xFFFF)
        self._replies.append(Reply(sequence, status, body[REPLY_HEADER.size :]))

    def _on_text(self, line: str) -> None:
        self._heard.text_size += len(line) + 1
        self._heard.last_line = line
        self._log(line)

    def _timed_out(self, connecting: bool) -> DeviceError:
        self.flush_log()
        cause = _diagnose(self._heard, connecting, self._line.baud)
        return DeviceError(f"timed out after {self._timeout:g} s: {cause}")


def unpack(layout: str, payload: bytes) -> tuple[int, ...]:
    """The fields of a reply. Later versions may add more."""
    if len(payload) < struct.calcsize(layout):
        raise DeviceError(f"the device broke the protocol with a reply of only {len(payload)} bytes")
    return struct.unpack_from(layout, payload)


def _cut(request: Request, chunk: int) -> tuple[Request, list[Request]]:
    """The part that fits in one frame, and what is left."""
    if request.span is None:
        return request, []
    size = max(chunk - chunk % request.span.unit, request.span.unit)
    # A lost piece has fitted a frame before, and trimming it would leave a wasteful scrap.
    if request.data_bytes <= size + (size // 2 if request.was_lost else 0):
        return request, []
    first, rest = request.span.split(size)
    return Request(request.command, span=first), [Request(request.command, span=rest)]


def _diagnose(heard: _Heard, connecting: bool, baud: int) -> str:
    baud_hint = f"the baud rate (now {baud}; set it with --baud)"
    if heard.replies:
        return "the device answers, but the line is too noisy for a request and its reply to get through"
    if heard.foreign_replies:
        return "the device is busy with another host"
    if heard.echoes:
        return "the port only echoes what it is sent; is it a loopback, or a shell?"
    if heard.size > 2 * heard.text_size:
        return f"{heard.size:,} bytes of noise came, and no frame; check {baud_hint}"
    printed = f" (its last text was {heard.last_line[:100]!r})" if heard.last_line else ""
    if not connecting:
        return f"the device stopped answering{printed}; if it is only slow, raise --timeout"
    if printed:
        return f"the device prints text but does not answer{printed}; is the tosa-deploy firmware on it?"
    return f"no answer; check the wiring, that the tosa-deploy firmware is running, and {baud_hint}"


def _trace(label: str, data: bytes) -> None:
    if data and log.isEnabledFor(logging.DEBUG):
        for start in range(0, len(data), _HEX_BYTES):
            row = data[start : start + _HEX_BYTES]
            log.debug("%-10s %s", label[0] if start else label, row.hex(" "))
