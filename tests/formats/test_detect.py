import gzip
import os
import pickle
import threading

import pytest

from tests.support.tosa_files import run_arm_tool
from tosa_deploy.errors import ReadError
from tosa_deploy.formats.detect import read_model
from tosa_deploy.formats.flatbuffer import tosa_bytes
from tosa_deploy.formats.mlir import read_mlir

TEXT = """func.func @main(%x: tensor<2xi32>) -> tensor<2xi32> {
  %y = tosa.abs %x : (tensor<2xi32>) -> tensor<2xi32>
  return %y : tensor<2xi32>
}
"""


def operators(path):
    return [operator.name for operator in read_model(path).main.operators]


def test_content_counts_and_the_suffix_does_not(tmp_path):
    (tmp_path / "text.tosa").write_text(TEXT)
    (tmp_path / "binary.mlir").write_bytes(tosa_bytes(read_mlir(TEXT)))
    assert operators(tmp_path / "text.tosa") == operators(tmp_path / "binary.mlir") == ["ABS"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    "start", ["", "//  TOSA\n", "//\t\tTOSA\n", "\n// TFL3\n", "// éTOSA\n", "\n" * 2000]
)
def test_text_is_not_mistaken_for_anything_else(tmp_path, encoding, start):
    (tmp_path / "m").write_bytes((start + TEXT).encode(encoding))
    assert operators(tmp_path / "m") == ["ABS"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "an empty file"),
        (b"\xef\xbb\xbf\r\n", "an empty file"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 1\n", "git lfs pull"),
        (b"\x93NUMPY\1\0", "a NumPy array"),
        (b"PK\3\4", "a zip archive"),
        (gzip.compress(TEXT.encode(), mtime=0), "a compressed file"),
        (pickle.dumps({}), "a Python pickle"),
        (b"\x20\0\0\0ET12", "an ExecuTorch program"),
        (b"\x08\x09\x12\x07pytorch", "ONNX"),
        (b"\n<!DOCTYPE html>", "a web page"),
        (b'{\n  "version": {}}', "JSON"),
        (bytes(100), r"not text \(it holds NUL bytes\), a .tosa file"),
    ],
)
def test_what_is_not_a_model_is_named(tmp_path, content, message):
    (tmp_path / "m.tosa").write_bytes(content)
    with pytest.raises(ReadError, match=f"m.tosa: this is .*{message}"):
        read_model(tmp_path / "m.tosa")


def test_mlir_bytecode(tmp_path):
    (tmp_path / "m.mlir").write_text(TEXT)
    run_arm_tool("tosa-opt", tmp_path / "m.mlir", "--emit-bytecode", "-o", tmp_path / "m.mlirbc")
    with pytest.raises(ReadError, match="MLIR bytecode"):
        read_model(tmp_path / "m.mlirbc")


def test_a_directory_and_a_missing_file(tmp_path):
    with pytest.raises(ReadError, match="this is a directory"):
        read_model(tmp_path)
    with pytest.raises(ReadError, match=r"gone\.tosa: No such file"):
        read_model(tmp_path / "gone.tosa")


def test_a_pipe(tmp_path):
    pipe = tmp_path / "pipe"
    os.mkfifo(pipe)
    threading.Thread(target=pipe.write_bytes, args=[tosa_bytes(read_mlir(TEXT))], daemon=True).start()
    assert operators(pipe) == ["ABS"]
