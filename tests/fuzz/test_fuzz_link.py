"""The frame decoder and the commands under libFuzzer. TOSA_DEPLOY_FUZZ_SECONDS=600 makes it a long run."""

import os
import re
import struct
import subprocess
from pathlib import Path

from tests.support.boards import FIXTURES
from tests.support.shared import ROOT
from tests.support.tools import needs_programs
from tosa_deploy.formats.detect import read_model
from tosa_deploy.formats.flatbuffer import tosa_bytes
from tosa_deploy.link.framing import encode_frame

RAW, BODY, REQUEST, LOAD_HELD = range(4)
FIRMWARE = ROOT / "firmware_stubs"
EXAMPLE = ROOT / "examples/backend"


def records(kind, *contents):
    return b"".join(struct.pack("<BH", kind, len(content)) + content for content in contents)


def seeds():
    page = (ROOT / "docs/protocol.md").read_text()
    bodies = [bytes.fromhex(text) for text in re.findall(r"^> (.*)$", page, re.MULTILINE)]
    requests = records(REQUEST, *(body[:1] + body[7:] for body in bodies))
    hello = records(REQUEST, b"\1\1")
    flash = records(
        REQUEST, bytes.fromhex("05 00010000"), bytes.fromhex("04 06 00000000 00000000 0100000000000000")
    )
    tosa = records(LOAD_HELD, b"\1" + tosa_bytes(read_model(EXAMPLE / "model.mlir")))
    run = records(
        REQUEST,
        bytes.fromhex("07 01000000 00000000 03000000"),
        bytes.fromhex("03 03" + "00" * 8 + "10000000"),
    )
    return [
        records(RAW, *map(encode_frame, bodies)),
        records(BODY, *bodies),
        requests + flash,
        hello + tosa + run,
    ]


def build(folder):
    compiler = [
        "clang-19",
        "-std=c99",
        "-g",
        "-O1",
        "-fsanitize=fuzzer,address,undefined",
        "-fno-sanitize-recover=all",
    ]
    compiler += [f"-I{FIRMWARE / 'include'}", f"-I{FIRMWARE / 'link'}"]
    # Both back ends define td_configure, which nothing calls here.
    subprocess.run(
        [*compiler, "-Dtd_configure=unused", "-c", EXAMPLE / "tosa_backend.c"], cwd=folder, check=True
    )
    sources = [path for path in FIRMWARE.glob("link/*.c") if path.name != "td_program_backend.c"]
    sources += [FIXTURES / "counter_backend.c", Path(__file__).with_name("fuzz_link.c"), "tosa_backend.o"]
    subprocess.run([*compiler, *sources, "-o", "fuzzer"], cwd=folder, check=True)
    return folder / "fuzzer"


@needs_programs("clang-19")
def test_no_bytes_on_the_line_break_the_link(tmp_path):
    corpus = tmp_path / "corpus"
    corpus.mkdir()
    for number, seed in enumerate(seeds()):
        for port in (1, 6):
            (corpus / f"seed-{number}-{port}").write_bytes(bytes([port]) + seed)
    seconds = os.environ.get("TOSA_DEPLOY_FUZZ_SECONDS")
    length = [f"-max_total_time={seconds}"] if seconds else ["-runs=20000", "-seed=1"]
    command = [build(tmp_path), *length, "-timeout=60", f"-artifact_prefix={tmp_path}/", corpus]
    result = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
    assert result.returncode == 0, result.stderr[-6000:]
    print(result.stderr[-300:])
    assert int(re.findall(r"cov: (\d+)", result.stderr)[-1]) > 300, "the requests did not reach the commands"
