import random

import pytest

from tosa_deploy.link.framing import DELIMITER, FrameReader, decode_frame, encode_frame, framed_bytes

REPLY = bytes.fromhex("82 44332211 0100 00")


def read(*pieces):
    lines = []
    reader = FrameReader(lines.append)
    bodies = [body for piece in pieces for body in reader.feed(piece)]
    reader.flush()
    return bodies, lines


@pytest.mark.parametrize("alphabet", [[0], [DELIMITER], [DELIMITER, *[7] * 200], range(256)])
def test_any_body_comes_back_at_a_bounded_cost(alphabet):
    generator = random.Random(1)
    for size in [*range(1, 12), *range(245, 260), *range(500, 512), 5000]:
        body = bytes(generator.choices(alphabet, k=size))
        frame = encode_frame(body)
        assert frame.count(DELIMITER) == 2
        assert len(frame) <= framed_bytes(size)
        assert decode_frame(frame[1:-1]) == body


def test_no_single_fault_gives_a_wrong_body_or_spoils_the_next_frame():
    body = REPLY + bytes([1, DELIMITER, 0, 2])
    frame = encode_frame(body)
    for at in range(len(frame)):
        flips = [bytes([frame[at] ^ 1 << bit]) for bit in range(8)]
        for middle in [b"", frame[at : at + 1] * 2, bytes([frame[at], DELIMITER]), *flips]:
            bodies, _ = read(frame[:at] + middle + frame[at + 1 :] + encode_frame(REPLY))
            assert bodies in ([REPLY], [body, REPLY])


def test_text_between_frames_becomes_lines_however_it_is_split():
    stream = b"\x00\xffboot v1.2 ready\r\n" + encode_frame(REPLY) + "21 °".encode() + encode_frame(REPLY)
    stream += b"C\n\x1b[31mred\x1b[0m\nno line feed"
    expected = [REPLY, REPLY], ["boot v1.2 ready", "21 °C", "red", "no line feed"]
    assert read(stream) == expected
    assert read(*(bytes([byte]) for byte in stream)) == expected


def test_noise_and_damaged_replies_are_not_text():
    damaged = encode_frame(REPLY + b"board=host\n" * 20).replace(b"host", b"hose", 1)
    assert read(damaged, random.Random(2).randbytes(300).replace(bytes([DELIMITER]), b"")) == ([], [])


def test_endless_text_is_not_hoarded():
    lines = []
    reader = FrameReader(lines.append)
    for _ in range(40):
        reader.feed(b"x" * 65536)
    assert lines and max(map(len, lines)) <= 4096
