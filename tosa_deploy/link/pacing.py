"""Learns how fast and how clean a line is: how much to send at once, and how long to wait."""

from math import inf, sqrt

from tosa_deploy.link.protocol import Command, Region, Request

_SMALLEST_CHUNK = 16
_MOST_FRAMES = 8
_FRAME_OVERHEAD = 24
_FRAME_SECONDS = 0.4
_QUEUED_SECONDS = 0.1
_SMALL_REQUEST_BYTES = 96
_SLACK_SECONDS = 0.002
_SMOOTHING = 0.25
_FIRST_GUESS_BYTES = 2048
_LONGEST_MEMORY_BYTES = 1 << 20
_MEMORY_KEPT_AT_LOSS = 0.8
_ROOM_FOR_PINGS = 128
_MISSED_BUSY_SECONDS = 0.6
_LONGEST_LATENCY_SECONDS = 0.5
_WORK = (Command.ERASE, Command.LOAD, Command.INVOKE)


class Pacing:
    def __init__(self, baud: int) -> None:
        self.largest_chunk = _SMALLEST_CHUNK
        self.receive_buffer = 0
        self._round_trip = 0.005
        # The speed is a ratio of two averages, since a USB adapter hands over several replies at once.
        self._bytes = float(_FIRST_GUESS_BYTES)
        self._seconds = _FIRST_GUESS_BYTES * 10 / baud
        self._intact_bytes = float(_FIRST_GUESS_BYTES)
        self._losses = 0.0

    @property
    def chunk(self) -> int:
        """Data bytes in the next frame: few enough to arrive intact, and soon."""
        timely = max(_FRAME_SECONDS / self.line_seconds(1), 4 * _SMALLEST_CHUNK)
        return int(min(self._safe_chunk(), timely, self.largest_chunk))

    def _safe_chunk(self) -> float:
        """With one fault in N bytes, frames of sqrt(N * overhead) bytes waste the least."""
        if not self._losses:
            return self.largest_chunk
        overhead: float = _FRAME_OVERHEAD
        if self.receive_buffer < self.largest_chunk:
            overhead += min(self._round_trip / self.line_seconds(1), self.largest_chunk)
        return max(sqrt(overhead * self._intact_bytes / self._losses), _SMALLEST_CHUNK)

    def line_seconds(self, size: int) -> float:
        return size * max(self._seconds / self._bytes, 1e-9)

    def has_room(self, unanswered: list[Request], request: Request) -> bool:
        """Whether `request` may follow the others now."""
        if not unanswered:
            return True
        # While the device serves the oldest request, the others wait in its receive buffer.
        if sum(each.sent_bytes for each in (*unanswered[1:], request)) > self.receive_buffer:
            return False
        if len(unanswered) >= min(self.chunk // _SMALLEST_CHUNK, _MOST_FRAMES):
            return False
        queued = sum(each.line_bytes for each in unanswered[1:])
        return self.line_seconds(queued) < self._round_trip + _QUEUED_SECONDS

    def patience(self, request: Request) -> float:
        """Seconds after which a reply is overdue."""
        return _SLACK_SECONDS + 2 * self._round_trip + 1.5 * self.line_seconds(request.line_bytes)

    @property
    def overruns(self) -> bool:
        """Whether a few PINGs could be more than the device's UART holds. Some then stay deaf."""
        return self.receive_buffer < _ROOM_FOR_PINGS

    def silence_before_ping(self, request: Request) -> float:
        """In seconds.

        On a line that has lost nothing, silence most likely means work, such as erasing a sector.
        """
        if not self.overruns:
            return 0
        if request.command in _WORK:
            return _MISSED_BUSY_SECONDS if self._losses else inf
        if self._losses:
            return 0
        return inf if request.span and request.span.region is Region.FLASH else _LONGEST_LATENCY_SECONDS

    def answered(self, request: Request, seconds: float, overlapped: bool) -> None:
        """`seconds` count from the previous reply if the request overlapped it, and else from sending."""
        self._intact_bytes += request.line_bytes
        if request.line_bytes > _SMALL_REQUEST_BYTES:
            seconds = seconds if overlapped else max(seconds - self._round_trip, seconds / 8)
            self._bytes += _SMOOTHING * (request.line_bytes - self._bytes)
            self._seconds += _SMOOTHING * (seconds - self._seconds)
        elif not overlapped and request.command not in _WORK:
            self._round_trip += _SMOOTHING * (seconds - self._round_trip)

    def lost(self) -> None:
        self._intact_bytes = min(self._intact_bytes, _LONGEST_MEMORY_BYTES) * _MEMORY_KEPT_AT_LOSS
        self._losses = self._losses * _MEMORY_KEPT_AT_LOSS + 1
