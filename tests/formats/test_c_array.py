import pytest

import tosa_deploy as td
from tests.support.tflite_cases import CASES
from tosa_deploy.formats.flatbuffer import tosa_bytes

MODEL = next(case for case in CASES if case.operator == "CONV_2D").draw(0).content()


def rows(spell="0x{:02x}".format, model=MODEL):
    return ",\n".join(", ".join(map(spell, model[at : at + 12])) for at in range(0, len(model), 12))


XXD = f"unsigned char m[] = {{\n{rows()}\n}};\nunsigned int m_len = {len(MODEL)};\n"
FILES = {
    "xxd": XXD.encode(),
    "xxd from a pipe": rows().encode(),
    "braces alone": f"{{\n{rows()}\n}}".encode(),
    "an attribute first": f"[[gnu::aligned(16)]] {XXD}".encode(),
    "Windows": XXD.replace("\n", "\r\n").encode("utf-8-sig"),
    "UTF-16": XXD.encode("utf-16"),
    "a comment in a code page": f"// © Müller\n{XXD}".encode("cp1252"),
    "decimal": f"const int8_t m[] = {{{rows(lambda byte: str(byte - 256 * (byte > 127)))},}};".encode(),
    "C++": f"""/* Licence {{ 1, 2 }} */
#include "m.h"
const int sizes[] = {{1, 2}};
alignas(16) const unsigned char m[] __attribute__((section(".a"))) = {{ // the model
{rows("0X{:X}U".format)}}};""".encode(),
}


@pytest.mark.parametrize("form", FILES)
def test_an_array_is_the_model_that_it_holds(form, tmp_path):
    (tmp_path / "m.cc").write_bytes(FILES[form])
    (tmp_path / "m.tflite").write_bytes(MODEL)
    assert tosa_bytes(td.load(tmp_path / "m.cc")) == tosa_bytes(td.load(tmp_path / "m.tflite"))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (XXD[:900], r"m\.cc:1: the array has no closing brace"),
        (XXD + XXD, "it holds 2 models"),
        (XXD.replace("\n};", ",\n0x100};"), rf"m\.cc:{XXD.count(chr(10)) - 1}: '0x100' is not a byte"),
        (f"char m[] = {{{rows(model=MODEL[:200])}}};", "truncated"),
        (f"char m[] = {{{rows('(char){}'.format)}}};", r"m\.cc: no \.tflite model starts .* `xxd -i`"),
        ("extern const unsigned char m[];", r"m\.cc: no \.tflite model starts"),
    ],
    ids=["cut", "two", "wide", "short", "casts", "header"],
)
def test_a_faulty_array_is_refused(text, cause, tmp_path):
    (tmp_path / "m.cc").write_text(text)
    with pytest.raises(td.ReadError, match=cause):
        td.load(tmp_path / "m.cc")
