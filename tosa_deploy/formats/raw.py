"""Tells raw tensor data, which has no header, from other files that go by the same suffixes."""

import logging
import re
from mmap import mmap
from pathlib import Path

from tosa_deploy.errors import ReadError
from tosa_deploy.files import text_encoding

log = logging.getLogger(__name__)

RAW_SUFFIXES = (".bin", ".raw", ".dat", "")

_HEAD_BYTES = 4096
# Raw data may start with anything, so only signatures too long to be chance are here.
_SIGNATURES = {
    "a WAV file": rb"(RIFF|RIFX|RF64)....WAVE",
    "an AIFF file": rb"FORM....AIF[FC]",
    "an AU file": rb"\.snd\0\0",
    "a JSON file": rb'(\xef\xbb\xbf)?\s*\{\s*"[ !#-~]+"\s*:',
    "a FLAC file": rb"fLaC[\0\x80]\0\0\x22",
    "an Ogg file": rb"OggS\0\x02",
    "an MP3 file": rb"ID3[\x02-\x04]\0",
    "a PNG image": rb"\x89PNG\r\n",
    "a JPEG image": rb"\xff\xd8\xff[\xe0\xe1]..(JFIF|Exif)",
    "a BMP image": rb"BM....\0{4}..\0\0[\x28\x6c\x7c]\0{3}",
    "a PGM or PPM image": rb"P[56]\s+(#[^\n]*\n)*\d+\s+\d+\s+\d+\s",
    "an HDF5 file": rb"\x89HDF\r\n",
    "a MATLAB file": rb"MATLAB \d",
    "a compressed file": rb"\x1f\x8b\x08[\0\x08]....[\0\x02\x04][\0\x03\x0b\xff]|\xfd7zXZ\0|BZh\d1AY&SY",
    "a model": rb"...\0(TOSA|TFL3)",
}
_NOT_TEXT = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\x7f]")
_NUMBER = r"(?>[-+]?(?:0x[0-9a-f]+|(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?|nan|inf))"
_NUMBERS = re.compile(rf"[\s\[({{]*+(?:{_NUMBER}[\s,;\[\](){{}}]++)++(?:{_NUMBER})?", re.I | re.ASCII)
_SHORTEST_LINES = 16
"""Fewer bytes are often printable by chance."""
_MOST_STRAY_BYTES = 0.05
"""The share of a text that may be in another encoding, such as a degree sign in its title row."""


def require_raw(content: bytes | mmap, path: str) -> None:
    """Refuses a file whose bytes would be run as if they were the tensor's values."""
    head = content[:_HEAD_BYTES]
    for kind, signature in _SIGNATURES.items():
        if re.match(signature, head, re.DOTALL):
            raise ReadError(f"{path}: this is {kind}, not raw tensor data; save its values with numpy.save")
    if not _is_text(head):
        return
    # Some raw data reads as text, so one suffix must be taken at its word.
    if Path(path).suffix.lower() != ".bin":
        raise ReadError(
            f"{path}: this looks like text, not raw tensor data; save its values with numpy.save,"
            " or give it the suffix .bin if it is raw"
        )
    log.warning("%s looks like text, but is read as raw bytes because of its suffix", path)


def _is_text(head: bytes) -> bool:
    """Printable bytes alone prove nothing: a dim image is all printable. Text has lines, or lists numbers."""
    text = head.decode(text_encoding(head), "replace")
    if _NOT_TEXT.search(text) or text.count("\ufffd") > _MOST_STRAY_BYTES * len(text):
        return False
    if len(head) == _HEAD_BYTES:
        text = re.sub(r"[\w.+-]{1,40}\Z", "", text)  # it may end within a number
    has_lines = len(text) >= _SHORTEST_LINES and re.search(r"[!-~][ \t]*[\r\n]", text)
    return bool(has_lines or _NUMBERS.fullmatch(text))
