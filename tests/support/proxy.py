"""A serial cable with faults: a pty at one end, and a machine's socket at the other."""

import os
import random
import select
import socket
import threading
import time
import tty
from collections import deque
from contextlib import suppress
from urllib.parse import urlsplit

_PACED_BYTES = 32


def damage(rate, seed):
    """A filter that loses, flips, repeats or adds a byte at that share of the positions."""
    generator = random.Random(seed)
    gap = int(generator.expovariate(rate))

    def apply(data):
        nonlocal gap
        result = b""
        while gap < len(data):
            byte = data[gap : gap + 1]
            flipped = bytes([byte[0] ^ 1 << generator.randrange(8)])
            result += data[:gap] + generator.choice([b"", flipped, byte * 2, byte + generator.randbytes(1)])
            data, gap = data[gap + 1 :], int(generator.expovariate(rate))
            apply.faults += 1
        gap -= len(data)
        return result + data

    apply.faults = 0
    return apply


class Wire:
    """One direction. `filter` may be replaced at any time; `carried` counts the bytes that went in."""

    def __init__(self, baud, latency):
        self.filter = bytes
        self.carried = 0
        self.queue = deque()
        self._byte_seconds = 10 / baud if baud else 0
        self._latency = latency
        self._free_at = 0

    def put(self, data):
        self.carried += len(data)
        data = self.filter(data)
        step = _PACED_BYTES if self._byte_seconds else len(data) or 1
        for start in range(0, len(data), step):
            piece = data[start : start + step]
            self._free_at = max(self._free_at, time.monotonic()) + len(piece) * self._byte_seconds
            self.queue.append((self._free_at + self._latency, piece))

    def deliver(self, descriptor):
        with suppress(BlockingIOError):
            while self.queue and self.queue[0][0] <= time.monotonic():
                due, piece = self.queue[0]
                written = os.write(descriptor, piece)
                self.queue.popleft()
                if written < len(piece):
                    self.queue.appendleft((due, piece[written:]))


class Proxy:
    """Open `path` as a serial port. With no `url`, nothing is at the other end. `latency` is each way."""

    def __init__(self, url=None, baud=None, latency=0):
        self.to_device, self.to_host = Wire(baud, latency), Wire(baud, latency)
        self._master, self._slave = os.openpty()
        tty.setraw(self._slave)
        os.set_blocking(self._master, False)
        self.path = os.ttyname(self._slave)
        self._sockets = []
        self._plugged = True
        self.connect(url)
        self._thread = threading.Thread(target=self._carry, daemon=True)
        self._thread.start()

    def connect(self, url):
        """Another machine in place of the first looks like a power cycle."""
        if url:
            device = socket.create_connection((urlsplit(url).hostname, urlsplit(url).port))
            device.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        else:
            device, far_end = socket.socketpair()
            self._sockets.append(far_end)
        device.setblocking(False)
        self._sockets.append(device)

    def unplug(self):
        self._plugged = False

    def _carry(self):
        with suppress(ConnectionError):
            while self._plugged:
                self._carry_once(self._sockets[-1].fileno())
        os.close(self._master)

    def _carry_once(self, device):
        due = [wire.queue[0][0] - time.monotonic() for wire in (self.to_device, self.to_host) if wire.queue]
        for source in select.select([self._master, device], [], [], max(min([*due, 0.02]), 0))[0]:
            if not (data := os.read(source, 65536)):
                raise ConnectionResetError
            (self.to_host if source == device else self.to_device).put(data)
        self.to_device.deliver(device)
        self.to_host.deliver(self._master)

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.unplug()
        self._thread.join()
        os.close(self._slave)
        for each in self._sockets:
            each.close()
