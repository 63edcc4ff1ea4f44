"""Learns how fast and how clean a line is: how much to send at once, and how long to wait."""

from tosa_deploy.device.protocol import Command, Request

_SMALLEST_CHUNK = 16
_FIRST_CHUNK = 2048
_MOST_FRAMES = 8
_FRAME_SECONDS = 0.2
_SMALL_REQUEST_BYTES = 96
_SLACK_SECONDS = 0.002
_SMOOTHING = 0.25
_WORK = (Command.ERASE, Command.LOAD, Command.INVOKE)


class Pacing:
    """Frames halve with each loss and grow by an eighth with each success, which settles near the best size."""

    def __init__(self, baud: int) -> None:
        self.largest_chunk = _SMALLEST_CHUNK
        self.round_trip = 0.005
        self._chunk = _FIRST_CHUNK
        # A ratio of two averages, since a USB adapter hands over several replies at once.
        self._bytes = float(_FIRST_CHUNK)
        self._seconds = _FIRST_CHUNK * 10 / baud

    @property
    def chunk(self) -> int:
        """Data bytes in the next frame."""
        timely = max(int(_FRAME_SECONDS / self.line_seconds(1)), 4 * _SMALLEST_CHUNK)
        return min(self._chunk, self.largest_chunk, timely)

    def line_seconds(self, size: int) -> float:
        return size * max(self._seconds / self._bytes, 1e-9)

    def has_room(self, frames: int, line_bytes: int) -> bool:
        """Whether another frame may follow those that are still unanswered."""
        if frames >= min(self._chunk // _SMALLEST_CHUNK, _MOST_FRAMES):
            return False
        return frames < 2 or self.line_seconds(line_bytes) < _FRAME_SECONDS + self.round_trip

    def patience(self, request: Request) -> float:
        """Seconds after which a reply is overdue."""
        return _SLACK_SECONDS + 2 * self.round_trip + 1.5 * self.line_seconds(request.line_bytes)

    def answered(self, request: Request, seconds: float, overlapped: bool) -> None:
        """`seconds` count from the previous reply if the request overlapped it, and else from sending."""
        if request.span and request.data_bytes + request.span.unit > self._chunk:
            self._chunk += self._chunk // 8
        if request.line_bytes > _SMALL_REQUEST_BYTES:
            seconds = seconds if overlapped else max(seconds - self.round_trip, seconds / 8)
            self._bytes += _SMOOTHING * (request.line_bytes - self._bytes)
            self._seconds += _SMOOTHING * (seconds - self._seconds)
        elif not overlapped and request.command not in _WORK:
            self.round_trip += _SMOOTHING * (seconds - self.round_trip)

    def lost(self, request: Request) -> None:
        if request.span and (request.was_lost or request.data_bytes > self.chunk // 2):
            self._chunk = max(min(self._chunk, request.data_bytes // 2), _SMALLEST_CHUNK)
