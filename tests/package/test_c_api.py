"""A packed model's own functions, run on this machine."""

import re
import subprocess

import numpy as np
import pytest

import tosa_deploy as td
from tests.support.applications import STRICT, build_for_board
from tests.support.commands import EXAMPLE, cli
from tests.support.packages import streaming_model
from tests.support.shared import MODELS, ROOT, needs_shared
from tests.support.tools import needs_programs
from tests.support.user_builds import GCC, run
from tosa_deploy.comparator.bounds import output_bounds
from tosa_deploy.comparator.tolerance import Tolerance
from tosa_deploy.comparator.vectors import Vectors
from tosa_deploy.errors import UsageError
from tosa_deploy.firmware.elf import Elf
from tosa_deploy.firmware.export import export_firmware
from tosa_deploy.formats.quantization import quantize
from tosa_deploy.graph import Quantization
from tosa_deploy.package import pack, read_package, write_c
from tosa_deploy.spec.target import Target

pytestmark = needs_programs("cc")
SANITIZED = ["-std=c99", "-pedantic", *STRICT, "-fsanitize=address,undefined", "-fno-sanitize-recover=all"]


@pytest.fixture(scope="module")
def runtime(tmp_path_factory):
    folder = tmp_path_factory.mktemp("runtime")
    export_firmware(folder, layout="single")
    run(folder, "cc", *SANITIZED, "-c", "tosa_deploy.c")
    return folder


def printed(folder, runtime, statements, before=""):
    """Runs the statements with every model in the folder. SHOW prints a status."""
    includes = "".join(f'#include "{path.name}"\n' for path in sorted(folder.glob("*.h")))
    (folder / "main.c").write_text(
        f"#include <stdio.h>\n#include <string.h>\n{includes}{before}\n"
        '#define SHOW(status) printf("%s ", td_status_name(status))\n'
        f"int main(void) {{ {statements} }}\n"
    )
    sources = [*folder.glob("*.c"), runtime / "tosa_deploy.o"]
    run(folder, "cc", *SANITIZED, f"-I{runtime}", *sources, "-o", "main")
    return run(folder, folder / "main").split()


def test_the_life_of_a_model(runtime, tmp_path):
    td.pack(streaming_model(), tmp_path / "net.c", emit="c")
    statements = """
        float zeros[NET_INPUT_0_ELEMENTS] = {0};
        SHOW(net_run()); SHOW(net_reset()); SHOW(net_set_input_0(zeros));
        printf("%d ", net_input_x() == NULL);
        SHOW(net_selftest());
        printf("%d ", net_variable_history()[0]);
        SHOW(net_set_input_0(zeros)); SHOW(net_run());
        printf("%d ", net_variable_0()[0]);
        SHOW(net_reset());
        const uint8_t *scores = net_output_y();
        printf("%d %d", net_variable_0()[0], scores == net_output_0());"""
    expected = "TD_NOT_LOADED TD_NOT_LOADED TD_NOT_LOADED 1 TD_OK 1 TD_OK TD_OK -3 TD_OK 1 1"
    assert printed(tmp_path, runtime, statements) == expected.split()


def test_models_take_turns_in_one_arena(runtime, tmp_path):
    for name in "ab":
        td.pack(streaming_model(), tmp_path / f"{name}.c", emit="c", shared_arena=True)
    statements = """
        SHOW(a_selftest()); SHOW(b_selftest());
        a_input_0()[0] = 5; SHOW(a_run());
        memset(td_shared_arena.data, 9, td_shared_arena.size); SHOW(b_run());
        printf("%d %d ", a_variable_0()[0], b_variable_0()[0]);
        TD_ALIGNED static uint8_t scratch[A_SCRATCH_BYTES], state[A_STATE_BYTES];
        td_memory memory = {scratch, sizeof scratch, NULL, 0};
        SHOW(a_init_with(&memory, NULL));
        memory.state = state; memory.state_bytes = sizeof state;
        SHOW(a_init_with(&memory, NULL)); SHOW(a_selftest());
        printf("%d", a_variable_0() == (int8_t *)state);"""
    output = printed(
        tmp_path, runtime, statements, "TD_SHARED_ARENA(TD_MAX(A_SCRATCH_BYTES, B_SCRATCH_BYTES));"
    )
    assert output == ["TD_OK"] * 4 + ["5", "9", "TD_ARENA_TOO_SMALL", "TD_OK", "TD_OK", "1"]
    with pytest.raises(UsageError, match="add --emit c"):
        td.pack(streaming_model(), shared_arena=True)


def float_model(element):
    builder = td.Builder()
    x = builder.input("x", (8,), element)
    builder.output(builder.op("LOG", builder.op("EXP", builder.op("LOG", x))), "y")
    return builder.build()


FLOAT_INPUTS = [0.3, 1.5, 0.0, -2.0, np.inf, 1e-3, 70.0, 1.0]


def pack_floats(element, path):
    graph = float_model(element)
    td.pack(graph, path, emit="c", inputs={"x": np.array(FLOAT_INPUTS).astype(graph.inputs[0].dtype)})


def change_byte(path, array, index, bit):
    head, name, tail = path.read_text().partition(f"uint8_t {array}[")
    size, brace, tail = tail.partition("{")
    values = tail.split(",")
    values[index] = str(int(values[index]) ^ bit)
    path.write_text(head + name + size + brace + ",".join(values))


def test_the_self_test_can_fail(runtime, tmp_path):
    for name in ("ints", "wrong_ints"):
        td.pack(streaming_model(), tmp_path / f"{name}.c", emit="c")
    change_byte(tmp_path / "wrong_ints.c", "wrong_ints_golden_output_0", 60, 1)  # in the last invocation
    for name in ("fp32", "fp16", "bf16"):
        pack_floats(name, tmp_path / f"{name}.c")
    # A bit of 0.3's fraction, and the sign of -2.
    for name, index, bit in (("drifted", 2, 0x01), ("not_nan", 15, 0x80)):
        pack_floats("fp32", tmp_path / f"{name}.c")
        change_byte(tmp_path / f"{name}.c", f"{name}_golden_input_0", index, bit)
    write_c(
        read_package(pack(streaming_model(), Target(), vectors=Vectors([])), "p"),
        tmp_path / "bare.c",
    )
    names = ["ints", "fp32", "fp16", "bf16", "wrong_ints", "drifted", "not_nan", "bare"]
    output = printed(tmp_path, runtime, "".join(f"SHOW({name}_selftest());" for name in names))
    assert output == ["TD_OK"] * 4 + ["TD_SELFTEST_FAILED"] * 3 + ["TD_NO_GOLDENS"]


@pytest.mark.parametrize("element", ["fp32", "fp16", "bf16", "fp8e4m3", "fp8e5m2"])
def test_the_bounds_are_the_last_values_that_compare_accepts(element):
    builder = td.Builder()
    builder.output(builder.op("IDENTITY", builder.input("x", (200,), element)), "y")
    graph = builder.build()
    tensor = graph.outputs[0]
    values = np.random.default_rng(0).normal(0, 20, 200).astype(tensor.dtype)
    ((least, most),) = output_bounds(graph, [{"x": values}], [{"y": values}], [{}])["y"]
    for bound, sign in ((least, -1), (most, 1)):
        assert Tolerance().judge(tensor.element, values, bound).passed
        beyond = np.nextafter(bound, np.array(sign * 440).astype(tensor.dtype))
        assert not Tolerance().judge(tensor.element, values, beyond).passed


@needs_shared
def test_real_float_models_pass_their_self_tests(runtime, tmp_path):
    names = ["lstm_stateful_fp32", "transformer_block_fp32", "hello_world_fp32"]
    for name in names:
        td.pack(MODELS / name / "model.tosa", tmp_path / f"{name}.c", emit="c")
    assert printed(tmp_path, runtime, "".join(f"SHOW({name}_selftest());" for name in names)) == ["TD_OK"] * 3


@pytest.mark.parametrize(("element", "unsigned"), [("int8", False), ("int8", True), ("int32", False)])
def test_the_helpers_round_as_the_command_line_does(element, unsigned, runtime, tmp_path):
    builder, scale = td.Builder(), float(np.float32(0.3))
    x = builder.input("x", (64,), element)
    y = builder.output(builder.op("IDENTITY", x), "y")
    for tensor in (x, y):
        tensor.quantization, tensor.unsigned = Quantization(scale, 5), unsigned
    graph = builder.build()
    edges = [0.49999997 * scale, 0.5 * scale, -0.5 * scale, 2.5 * scale, 1e30, -1e30, 7e8, -7e8, 6e8, 0]
    real = np.array([*edges, *np.random.default_rng(0).normal(0, 30, 54)], np.float32)
    td.pack(graph, tmp_path / "net.c", emit="c")
    statements = f"""
        float real[] = {{{", ".join(f"{float(value).hex()}f" for value in real)}}};
        net_init(); net_set_input_0(real); net_run(); net_get_output_0(real);
        for (int i = 0; i < 64; i++) printf("%ld %a ", (long)net_output_0()[i], real[i]);"""
    output = printed(tmp_path, runtime, statements)
    stored = quantize(x, real)
    assert list(map(int, output[::2])) == stored.tolist()
    assert list(map(float.fromhex, output[1::2])) == pytest.approx(
        (stored.astype(float) - 5) * scale, rel=2e-7
    )


def test_any_names_give_distinct_identifiers(runtime, tmp_path):
    names = ["a.b", "a/b", "a_b_1", "a b", "0", "*/ é", "唤醒", "x" * 300, "x" * 301, "__cplusplus"]
    builder = td.Builder()
    for index, name in enumerate(names):
        builder.output(builder.op("ABS", builder.input(name, (1,), "int32")), f"out {index}")
    package = read_package(pack(builder.build(), Target()), "p")
    for name in ("net", "唤醒", "关键", "td", "9"):
        write_c(package, tmp_path / name)
    named = re.findall(r"\*(net_input_[A-Za-z]\w*)\(void", (tmp_path / "net.h").read_text())
    assert named[:4] == ["net_input_a_b", "net_input_a_b_1", "net_input_a_b_1_2", "net_input_a_b_3"]
    statements = "SHOW(net_selftest()); SHOW(model_td_selftest()); SHOW(model_9_selftest());"
    statements += "".join(f'printf("%p ", (void *){name}());' for name in named)
    output = printed(tmp_path, runtime, statements)
    assert output[:3] == ["TD_OK"] * 3
    assert len(set(output[3:])) == 7


def test_a_model_may_have_the_runtime_s_name_but_not_its_place(runtime, tmp_path):
    package = read_package(pack(td.load(EXAMPLE), Target()), "p")
    with pytest.raises(UsageError, match="the runtime's files"):
        write_c(package, runtime / "tosa_deploy.c")
    for _ in range(2):
        source, _ = write_c(package, tmp_path / "tosa_deploy.c")
    run(tmp_path, "cc", *STRICT, f"-I{ROOT}/firmware_stubs/include", "-c", source)


def test_every_status_has_its_name(runtime, tmp_path):
    header = (ROOT / "firmware_stubs/include/td_runtime.h").read_text()
    names = re.findall(r"(TD_\w+) = ", header[header.index("TD_OK =") : header.index("} td_status")])
    names += re.findall(r"#define (TD_\w+) \(\(td_status\)", header)
    statements = "".join(f"SHOW({name});" for name in names)
    assert printed(tmp_path, runtime, statements, '#include "tosa_deploy.h"') == names


@needs_programs(GCC)
@pytest.mark.parametrize(
    ("target", "flags", "message"),
    [
        ("cortex-m4", "-mcpu=cortex-m0plus", "which this build cannot run"),
        ("cortex-m55", "-mcpu=cortex-m4", "which this build cannot run"),
        ("cortex-m4", "-mcpu=cortex-m55 -mfloat-abi=hard", "the runtime has others"),
        ("cortex-m4", "-mcpu=cortex-m4 -DTD_BUILD_CORE=0", "the runtime has others"),
        ("cortex-m4", "-mcpu=cortex-m33", ""),
        (None, "-mcpu=cortex-m55 -mfloat-abi=hard", ""),
    ],
)
def test_a_program_for_another_core_does_not_compile(target, flags, message, runtime, tmp_path):
    td.pack(streaming_model(), tmp_path / "net.c", target, emit="c")
    command = [GCC, *flags.split(), "-ffreestanding", f"-I{runtime}", "-fsyntax-only", tmp_path / "net.c"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert bool(result.returncode) == bool(message)
    assert message in result.stderr


@needs_programs(GCC)
def test_pack_prints_what_an_application_grows_by(tmp_path, monkeypatch):
    result = td.pack(streaming_model(), tmp_path / "net.c", "cortex-m4", emit="c")
    export_firmware(tmp_path, [streaming_model()], layout="single")
    sizes = []
    for value in ("0", "net_init() + net_run() + net_reset() + *net_input_0() + *net_output_0()"):
        (tmp_path / "main.c").write_text(f'#include "net.h"\nint main(void) {{ return {value}; }}\n')
        flags = ["-O2", "-fbuiltin", "-ffunction-sections", "-fdata-sections", "-Wl,--gc-sections"]
        firmware = build_for_board(tmp_path, "cortex-m4", ["main.c", "net.c", "tosa_deploy.c"], flags)
        sizes.append(np.array([firmware.code_bytes, Elf(firmware.path.read_bytes()).ram_bytes]))
    footprint = result.footprint
    assert sizes[1] - sizes[0] == pytest.approx([footprint.flash_bytes, footprint.ram_bytes], abs=100)
    assert f"{footprint.flash_bytes:,} bytes, with the kernels" in result.render()

    (tmp_path / "net.tdpkg").write_bytes(result.content)
    monkeypatch.setenv("PATH", "")
    assert "total" not in cli("pack", tmp_path / "net.tdpkg", "-o", tmp_path / "again.tdpkg", status=0).out


def test_a_switch_over_the_first_releases_statuses_is_whole(runtime, tmp_path):
    cases = "".join(f"case {value}:" for value in range(17))
    (tmp_path / "old.c").write_text(
        f'#include "tosa_deploy.h"\nint f(td_status s) {{ switch (s) {{ {cases} return 1; }} return 0; }}\n'
    )
    run(tmp_path, "cc", "-Wall", "-Werror", f"-I{runtime}", "-fsyntax-only", "old.c")


def test_the_self_test_finds_a_changed_weight_that_no_output_shows(runtime, tmp_path):
    builder = td.Builder()
    weights = np.int32([0x1122_3344] * 2)
    builder.output(builder.op("MAXIMUM", builder.input("x", (2,), "int32"), weights), "y")
    td.pack(builder.build(), tmp_path / "net.c", emit="c", inputs=[{"x": np.int32([2**31 - 1, 2**31 - 2])}])
    assert printed(tmp_path, runtime, "SHOW(net_selftest());") == ["TD_OK"]
    changed, count = re.subn(r"68,(\s*51,\s*34,\s*17)", r"69,\1", (tmp_path / "net.c").read_text(), count=1)
    assert count
    (tmp_path / "net.c").write_text(changed)
    assert printed(tmp_path, runtime, "SHOW(net_selftest());") == ["TD_SELFTEST_FAILED"]
