"""Raw tensor data, and other files under its suffixes."""

import gzip
import io
import wave

import numpy as np
import pytest

from tosa_deploy.errors import ReadError
from tosa_deploy.formats.tensors import read_tensors
from tosa_deploy.graph import Tensor
from tosa_deploy.spec.elements import Element


def read(path, content):
    path.write_bytes(content)
    [values] = read_tensors([path], [Tensor("x", (len(content),), Element.INT8)], "input").values
    return values["x"].tobytes()


def sound():
    file = io.BytesIO()
    with wave.open(file, "wb") as writer:
        writer.setparams((1, 2, 16000, 0, "NONE", ""))
        writer.writeframes(bytes(range(200)))
    return file.getvalue()


def saved_text(**options):
    file = io.BytesIO()
    np.savetxt(file, np.random.default_rng(0).normal(size=(2, 1000)), **options)
    return file.getvalue()


@pytest.mark.parametrize("name", ["x.dat", "x.RAW", "x.bin", "x"])
@pytest.mark.parametrize(
    ("content", "kind"),
    [
        (sound(), "a WAV file"),
        (gzip.compress(b"1", mtime=0), "compressed"),
        (b'{"x":[1,2,3,45]}', "JSON"),
        (b".snd\0\0\0\x18", "AU"),
    ],
)
def test_a_file_with_a_header_is_refused(tmp_path, name, content, kind):
    with pytest.raises(ReadError, match=f"{name}: this is .*{kind}"):
        read(tmp_path / name, content)


TEXTS = {
    "short": b"1 2\n",
    "no line end": b"12,-3,44",
    "list": b"[[1, 2], [3, 4]]",
    "hexadecimal": b"{0x12, 0xff}",
    "title row": "x;y;°C\r\n1,5;2,5;3\r\n4;5;6\r\n".encode("cp1252"),
    "utf-16": "1\t2\r\n".encode("utf-16"),
    "utf-8-sig": "1,2\n".encode("utf-8-sig"),
    "long lines": saved_text(),
    "comment": saved_text(header="made by a logger", delimiter=","),
}


@pytest.mark.parametrize("content", TEXTS.values(), ids=TEXTS)
def test_text_is_refused_unless_it_is_called_bin(tmp_path, content, caplog):
    with pytest.raises(ReadError, match=r"x\.dat: this looks like text"):
        read(tmp_path / "x.dat", content)
    assert read(tmp_path / "x.bin", content) == content
    assert "x.bin looks like text" in caplog.text


@pytest.mark.parametrize(
    ("low", "high"), [(0, 256), (0, 32), (32, 127), (48, 58), (50, 51), (10, 11), (32, 33), (128, 256)]
)
def test_raw_data_is_read_even_if_it_is_printable(tmp_path, low, high):
    for size in (1, 4, 64, 5000):
        for seed in range(20):
            content = np.random.default_rng(seed).integers(low, high, size, np.uint8).tobytes()
            assert read(tmp_path / "x.raw", content) == content
