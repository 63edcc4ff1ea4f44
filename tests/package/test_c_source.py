"""The emitted C, built with the runtime into an image that has no link and no host."""

import subprocess

import pytest

import tosa_deploy as td
from tests.support.packages import repacked, streaming_model
from tests.support.shared import MODELS, needs_shared
from tests.support.standalone import run_standalone
from tests.support.tools import needs_programs
from tosa_deploy.errors import ReadError, UsageError
from tosa_deploy.formats.tensors import read_tensors
from tosa_deploy.package import pack, read_package, write_c
from tosa_deploy.spec.target import Target

needs_qemu = needs_programs("qemu-system-arm", "arm-none-eabi-gcc")

MAIN = """
#include "td_board.h"
#include "td_runtime.h"
#include "net.h"

int main(void)
{
    td_runtime model;
    if (td_load(&model, net_program, NET_PROGRAM_BYTES, net_arena, NET_ARENA_BYTES, NULL) != TD_OK) return -1;
    int wrong = 0;
    for (uint32_t step = 0; step < NET_GOLDEN_COUNT; step++) {
        uint8_t *input = td_input(&model, 0).data;
        for (uint32_t i = 0; i < NET_INPUT_0_BYTES; i++)
            input[i] = net_golden_input_0[step * NET_INPUT_0_BYTES + i];
        if (td_invoke(&model) != TD_OK) return -2;
        const uint8_t *output = td_output(&model, 0).data;
        for (uint32_t i = 0; i < NET_OUTPUT_0_BYTES; i++)
            wrong += output[i] != net_golden_output_0[step * NET_OUTPUT_0_BYTES + i];
        td_board.write(output, NET_OUTPUT_0_BYTES);
    }
    return wrong;
}
"""


def run_from_flash(content, core, folder):
    package = read_package(content, "p")
    source, _ = write_c(package, folder / "net.c")
    (folder / "main.c").write_text(MAIN)
    run = run_standalone(core, [folder / "main.c", source])
    assert run.status == 0
    assert run.output == b"".join(
        one.tobytes() for values in package.golden.outputs for one in values.values()
    )


@needs_qemu
@pytest.mark.parametrize("core", ["cortex-m4", "cortex-m55"])
def test_a_stateful_model_runs_alone(core, tmp_path):
    run_from_flash(pack(streaming_model(), Target(core=core)), core, tmp_path)


@needs_qemu
@needs_shared
def test_kws_gives_the_reference_models_outputs_alone(tmp_path):
    folder = MODELS / "kws_int8"
    graph = td.load(folder / "model.tflite")
    inputs = read_tensors([folder / "inputs.npz"], graph.inputs, "input").values
    expected = read_tensors([folder / "expected.npz"], graph.outputs, "output").values
    run_from_flash(
        td.pack(graph, target="cortex-m4", inputs=inputs, expected=expected).content, "cortex-m4", tmp_path
    )


def printed(folder, header, source, statements):
    (folder / "main.c").write_text(
        f'#include <stdio.h>\n#include "{header.name}"\nint main(void) {{ {statements} }}\n'
    )
    flags = ["-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror"]
    subprocess.run(["cc", *flags, folder / "main.c", source, "-o", folder / "main"], check=True)
    return subprocess.run([folder / "main"], capture_output=True, check=True).stdout.decode()


@needs_programs("cc")
def test_hostile_names_stay_text(tmp_path):
    names = ['"); system("x"); /*', "*/ ??/\n#error é%s\\", "//\\\r1"]
    source, header = write_c(read_package(pack(streaming_model(*names), Target()), "p"), tmp_path / "1 net-a")
    macros = ", ".join(f"MODEL_1_NET_A_{name}_0_NAME" for name in ("INPUT", "OUTPUT", "VARIABLE"))
    assert printed(tmp_path, header, source, f'printf("%s|%s|%s", {macros});') == "|".join(names)


@needs_programs("cc")
def test_the_header_describes_the_model(tmp_path):
    source, header = write_c(read_package(pack(streaming_model(), Target()), "p"), tmp_path / "net.h")
    statements = """
        const int shape[NET_OUTPUT_0_RANK] = NET_OUTPUT_0_SHAPE;
        printf("%s %d %g %d %u", NET_OUTPUT_0_TYPE, shape[3], NET_INPUT_0_SCALE, NET_INPUT_0_ZERO_POINT,
               NET_VARIABLE_0_UID);
        return ((uintptr_t)net_program | (uintptr_t)net_arena) % 16;"""
    assert printed(tmp_path, header, source, statements) == "uint8 4 0.0625 -3 7"


@needs_programs("cc")
def test_the_parts_for_an_npu(tmp_path):
    package = read_package(pack(streaming_model(), Target(npu="ethos-u55-128")), "p")
    source, header = write_c(package, tmp_path / "net")
    statements = """printf("%.4s %s %d", (const char *)net_part_0_command_stream, NET_STATE_0_BEFORE,
                           net_state_0_initial[5]);"""
    assert printed(tmp_path, header, source, statements) == "COP1 history 1"


def test_nothing_else_gets_into_the_source(tmp_path):
    content = pack(streaming_model(), Target())
    with pytest.raises(UsageError, match="a C file's name"):
        write_c(read_package(content, "p"), tmp_path / 'a"b.c')
    edited = repacked(content, edit=lambda manifest: manifest["program"].update(arena_bytes="1]; evil["))
    with pytest.raises(ReadError, match="damaged"):
        write_c(read_package(edited, "p"), tmp_path / "net")
    assert not list(tmp_path.iterdir())
