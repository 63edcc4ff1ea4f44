"""Makes QEMU's stub talk as other GDB servers do, by what their sources and manuals say."""

import re
import select
import socket
import threading
from contextlib import contextmanager, suppress

_PACKET = re.compile(rb"\x03|\$([^#]*)#..", re.DOTALL)
_NAMES = [*(f"r{index}" for index in range(13)), "sp", "lr", "pc", "xPSR"]


def packet(body, start=b"$"):
    return b"%s%s#%02x" % (start, body, sum(body) % 256)


def with_runs(body):
    """A run of 4 to 6 becomes its character, `*` and a count."""
    return re.sub(rb"([0-9a-f])\1{3,5}", lambda run: run[1] + b"*" + bytes([len(run[0]) + 28]), body)


def memory_map(*entries):
    lines = (
        f'<memory type="{kind}" start="{start:#x}" length="{size:#x}"/>' for kind, start, size in entries
    )
    return f"<?xml version='1.0'?><!-- #$*}} --><memory-map>{''.join(lines)}</memory-map>".encode()


class Dialect:
    """The least that the protocol asks: ?, g, G, m, M and c, in short packets, with no description."""

    features = b""
    packet_bytes = 400
    reset_command = None
    documents = {}  # noqa: RUF012

    def __init__(self):
        self.requests, self.monitored, self.too_long = [], [], []
        self.acknowledges = True

    def answer(self, request, qemu):
        """None if the core now runs."""
        if request.startswith(b"qSupported"):
            return self.features
        if request.startswith(b"qRcmd,"):
            self.monitored.append(bytes.fromhex(request[6:].decode()).decode())
            return self.monitor(self.monitored[-1], qemu)
        if match := re.fullmatch(rb"qXfer:([\w-]+):read:.*:(\w+),(\w+)", request):
            document, start, size = self.documents[match[1]], int(match[2], 16), int(match[3], 16)
            part = re.sub(
                rb"[#$*}]", lambda one: bytes([0x7D, one[0][0] ^ 0x20]), document[start : start + size]
            )
            return (b"m" if start + size < len(document) else b"l") + part
        if request == b"QStartNoAckMode":
            return b"OK"
        # Z stands in for the BKPT instruction, which QEMU does not halt on.
        return qemu(request) if request[:1] in b"?gGmMcZzD" else b""

    def monitor(self, command, qemu):
        if command == self.reset_command:
            qemu(b"qRcmd," + b"system_reset".hex().encode())
        return b"OK" if self.reset_command else b""

    def wire(self, reply):
        return packet(reply)


class Described(Dialect):
    """Numbers xPSR 16, where QEMU has 25, and leaves all but the first number to be counted."""

    features = b"PacketSize=800;qXfer:features:read+;qXfer:memory-map:read+;QStartNoAckMode+"
    packet_bytes = 0x800

    def __init__(self, *entries):
        super().__init__()
        registers = "".join(f'<reg name="{name}" bitsize="32"/>' for name in _NAMES)
        self.documents = {
            b"features": f"<target>{registers}</target>".encode(),
            b"memory-map": memory_map(*entries),
        }

    def answer(self, request, qemu):
        if match := re.fullmatch(rb"([pP])(\w+)(.*)", request):
            number = int(match[2], 16)
            return (
                qemu(b"%s%x%s" % (match[1], 25 if number == 16 else number, match[3]))
                if number <= 16
                else b"E01"
            )
        return super().answer(request, qemu)


class OpenOcd(Described):
    """It sends notifications and console output unasked, and reads zeros where there is no memory."""

    reset_command = "reset halt"

    def __init__(self):
        super().__init__(("flash", 0, 0x80000), ("ram", 0x80000, (1 << 32) - 0x80000))

    def answer(self, request, qemu):
        reply = super().answer(request, qemu)
        return b"00" * int(request.split(b",")[1], 16) if request[:1] == b"m" and reply[:1] == b"E" else reply

    def wire(self, reply):
        is_stop = reply[:1] == b"T"
        return (
            packet(b"O" + b"halted\n".hex().encode()) * is_stop
            + packet(b"oocd_keepalive:00", b"%")
            + packet(reply)
        )


class PyOcd(Described):
    """Its map calls peripherals RAM, and lists RAM at each of its addresses."""

    reset_command = "reset halt"

    def monitor(self, command, qemu):
        super().monitor(command, qemu)
        return b"Resetting target with halt\n".hex().encode()


class Terse(Dialect):
    """Compresses its replies, damages one in seven, and resets on `reset` alone."""

    reset_command = "reset"
    replies = 0

    def wire(self, reply):
        self.replies += 1
        return packet(with_runs(reply)) if self.replies % 7 else b"$" + reply + b"0#00"


def _serve(listener, port, dialect):
    with (
        listener.accept()[0] as client,
        socket.create_connection(("127.0.0.1", port)) as stub,
        suppress(OSError),
    ):
        for each in (client, stub):
            each.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        replies = stub.makefile("rb", buffering=0)

        def next_reply():
            data = b""
            while not (match := _PACKET.search(data)):
                if not (more := replies.read(1 << 16)):
                    raise ConnectionResetError
                data += more
            stub.sendall(b"+")
            return match[1]

        def qemu(request):
            stub.sendall(packet(request))
            if request == b"c":
                replies.read(1)
                return None
            return next_reply()

        next_reply()  # the stop that connecting causes
        qemu(b"qXfer:features:read:target.xml:0,800") if isinstance(dialect, Described) else None
        _relay(client, stub, dialect, qemu, next_reply)


def _relay(client, stub, dialect, qemu, next_reply):
    received, last = b"", b""
    while True:
        if stub in select.select([client, stub], [], [])[0]:
            last = next_reply()
            client.sendall(dialect.wire(last))
            continue
        if not (data := client.recv(1 << 16)):
            return
        received += data
        if received.lstrip(b"+").startswith(b"-"):
            received = received.lstrip(b"+")[1:]
            client.sendall(dialect.wire(last))
        while match := _PACKET.search(received):
            received = received[match.end() :]
            if match[1] is None:
                stub.sendall(b"\x03")
                continue
            dialect.requests.append(match[1])
            dialect.too_long += [match[1]] * (len(match[0]) > dialect.packet_bytes)
            client.sendall(b"+" * dialect.acknowledges)
            if (reply := dialect.answer(match[1], qemu)) is not None:
                last = reply
                client.sendall(dialect.wire(reply))
            dialect.acknowledges &= match[1] != b"QStartNoAckMode"


@contextmanager
def speaking(dialect, served):
    """The URL of a server for one client, in front of QEMU's."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=_serve, args=(listener, served.port, dialect), daemon=True)
        thread.start()
        yield f"gdb://127.0.0.1:{listener.getsockname()[1]}"
        thread.join(10)
