"""docs/protocol.md is the released protocol. Both sides are held to its literal bytes and numbers."""

import re
import socket
from urllib.parse import urlsplit

import pytest

from tests.support.boards import FIXTURES, serve
from tests.support.shared import ROOT
from tosa_deploy.firmware.build import BuildOptions
from tosa_deploy.link.framing import FrameReader, encode_frame
from tosa_deploy.link.protocol import Command, Region, Status

PAGE = (ROOT / "docs/protocol.md").read_text()


@pytest.fixture
def connection():
    with serve(BuildOptions(sources=[FIXTURES / "counter_backend.c"])) as machine:
        address = urlsplit(machine.url)
        with socket.create_connection((address.hostname, address.port), timeout=30) as connected:
            yield connected


def receive(connection):
    reader = FrameReader(pytest.fail)
    while not (bodies := reader.feed(connection.recv(1) or pytest.fail("the device hung up"))):
        continue
    return bodies[0]


def test_the_frames_on_the_page():
    examples = re.findall(r"^\| `([0-9a-f ]+)` \| `([0-9a-f ]+)` \|$", PAGE, re.MULTILINE)
    assert len(examples) == 2
    for body, wire in examples:
        assert encode_frame(bytes.fromhex(body)).hex(" ") == wire


def test_the_numbers_on_the_page():
    rows = re.findall(r"^\| (\d+) \| ([A-Z_]+) \|", PAGE, re.MULTILINE)
    assert rows == [(str(each.value), each.name) for each in (*Command, *Region, *Status)]


def test_the_conversation_on_the_page(connection):
    lines = re.findall(r"^([<>]) (.*)$", PAGE, re.MULTILINE)
    assert len(lines) == 29
    for direction, text in lines:
        if direction == ">":
            connection.sendall(encode_frame(bytes.fromhex(text)))
        else:
            assert re.fullmatch(text.replace(" ", "").replace("?", "."), receive(connection).hex()), text


def test_requests_that_make_no_sense_get_a_status(connection):
    requests = {
        "01 01": Status.OK,
        "7f": Status.UNKNOWN_COMMAND,
        "03 00": Status.BAD_REQUEST,
        "03 00 00000000 f0ffffff 20000000": Status.BAD_REQUEST,
        "03 00 00000000 00000000 00100000": Status.BAD_REQUEST,
        "03 03 00000000 00000000 04000000": Status.NOT_LOADED,
        "04 05 00000000 ff030000 0102": Status.BAD_REQUEST,
        "06 01 00000000 00000000 01000000": Status.BAD_REQUEST,
        "07 01000000 00000000 01000000": Status.NOT_LOADED,
        "02 ff ff": Status.OK,
    }
    # The sequence number wraps on the way.
    for sequence, (text, status) in enumerate(requests.items(), 0xFFFC):
        request = bytes.fromhex(text)
        header = request[:1] + b"\x01\0\0\0" + (sequence & 0xFFFF).to_bytes(2, "little")
        connection.sendall(encode_frame(bytes(300)) + encode_frame(header + request[1:]))
        assert receive(connection)[7] == status, text
