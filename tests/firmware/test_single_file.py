"""The library as two files, and as a tree of which an IDE compiles everything."""

import os
import re
import shutil
import subprocess

import pytest

import tosa_deploy as td
from tests.support.applications import PORTS, STRICT, build_for_board
from tests.support.boards import accumulator, needs_board
from tests.support.commands import cli
from tests.support.shared import MODELS, ROOT, needs_shared
from tests.support.standalone import run_image
from tests.support.stored_programs import CUSTOM_KERNEL, programs_for, wrong_programs
from tests.support.tools import needs_programs
from tests.support.user_builds import COMPILERS, GCC, run
from tosa_deploy.compiler.abi import KERNELS
from tosa_deploy.compiler.emit.kernel_table import kernels_for
from tosa_deploy.firmware import c_text
from tosa_deploy.firmware.export import export_firmware
from tosa_deploy.firmware.library import Library
from tosa_deploy.firmware.single_file import single_files
from tosa_deploy.spec.cores import BACKENDS, CORES

ALL_FLAGS = bool(os.environ.get("TOSA_DEPLOY_ALL_FLAGS"))
# The last finds a static object that two files define, which C would silently take as one.
CLASHES = ["-std=c99", "-pedantic", *STRICT, "-Wundef", "-Wshadow", "-Wredundant-decls"]
needs_compilers = needs_programs("cc", GCC, "riscv64-unknown-elf-gcc", "clang-19", "ld.lld-19")


def write(folder, files):
    for name, text in files.items():
        (folder / name).write_text(text)


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    folder = tmp_path_factory.mktemp("single")
    assert [path.name for path in export_firmware(folder, layout="single")] == [
        "tosa_deploy.c",
        "tosa_deploy.h",
    ]
    return folder


@pytest.fixture(scope="module")
def nearly_whole(tmp_path_factory):
    """Leaving a kernel out makes the rest private."""
    folder = tmp_path_factory.mktemp("private")
    write(
        folder, single_files(Library(), {one: set(kernels_for(one)) - {KERNELS["dft"]} for one in BACKENDS})
    )
    return folder


@needs_compilers
@pytest.mark.parametrize("core", ["cortex-m0plus", "cortex-m4", "cortex-m55", "rv32", "host"])
def test_no_two_files_clash(core, whole, nearly_whole):
    """If this fails, give the name in the message a prefix of its own."""
    command = [CORES[core].architecture.gcc, *CORES[core].flags.split(), "-ffreestanding", *CLASHES]
    command.append(f"-I{PORTS}/npu_model")  # a driver's header brings in the Ethos-U adapter
    for folder in (whole, nearly_whole):
        run(folder, *command, "-fsyntax-only", "tosa_deploy.c")
    if core.startswith("cortex"):
        run(nearly_whole, *COMPILERS["clang"], *command[1:], "-fsyntax-only", "tosa_deploy.c")


@needs_programs("cc")
def test_files_may_share_private_names(tmp_path):
    shutil.copytree(ROOT / "firmware_stubs", tmp_path / "tree")
    for number in (1, 2):
        (tmp_path / f"tree/kernels/fused/td_twin{number}.c").write_text(
            '#include "td_kernel.h"\n'
            f"#define STEP {number}\n"
            "enum { FIRST = STEP, SECOND };\n"
            "typedef struct {\n    int total, run[SECOND];\n    int (*size)(void);\n} tally;\n"
            "static int total;\n"
            "static int size(void)\n{\n    td_tensor one = {.size = FIRST};\n    return (int)one.size;\n}\n"
            f"int twin{number}(void)\n{{\n    tally t = {{.size = size}};\n"
            "    return t.total + (total += t.size());\n}\n"
        )
    library = Library(tmp_path / "tree")
    library.sources = lambda _, every=library.sources: [
        *every([]),
        *(f"kernels/fused/td_twin{n}.c" for n in (1, 2)),
    ]
    write(tmp_path, single_files(library, dict.fromkeys(BACKENDS, ())))
    (tmp_path / "main.c").write_text(
        "int twin1(void), twin2(void);\n"
        "int main(void) { return twin1() != 1 || twin2() != 2 || twin1() != 2; }"
    )
    run(tmp_path, "cc", *CLASHES, "main.c", "tosa_deploy.c", "-o", "main")
    run(tmp_path, tmp_path / "main")


@needs_programs("cc")
def test_a_header_may_declare_several_kernels_on_one_line(tmp_path):
    library = Library()
    library.files["runtime/td_kernel.h"] += (
        "#ifndef PAIR\n#define PAIR\nextern const td_kernel td_kernel_add_int, td_kernel_sub_int;\n#endif\n"
    )
    write(tmp_path, single_files(library, dict.fromkeys(BACKENDS, (KERNELS["add_int"],))))
    run(tmp_path, "cc", *CLASHES, "-fsyntax-only", "tosa_deploy.c")


def test_renaming_leaves_strings_and_comments():
    text = 'static int run(void); /* run */ char *s = "run"; int x = run() + p->run;'
    assert c_text.renamed(text, {"run": "go"}) == text.replace("run(", "go(")


EVERY_KERNEL = [("cortex-m4", "gcc", "-Ofast")]
if ALL_FLAGS:
    EVERY_KERNEL = [
        (core, compiler, level)
        for core in ("cortex-m0plus", "cortex-m4", "cortex-m55")
        for compiler in COMPILERS
        for level in ("-O0", "-Og", "-O1", "-Os", "-O2", "-O3")
    ]


@needs_compilers
@needs_board("qemu:cortex-m4")
@pytest.mark.parametrize(("core", "compiler", "level"), EVERY_KERNEL)
def test_every_released_kernel_gives_its_bytes_with_no_flags(core, compiler, level, nearly_whole, tmp_path):
    (tmp_path / "options.c").write_text(
        '#include "td_board.h"\nvoid td_apply_build_options(td_port *port) { (void)port; }\n'
    )
    sources = [nearly_whole / "tosa_deploy.c", PORTS / "common/td_main.c", CUSTOM_KERNEL, "options.c"]
    flags = [level, f"-I{PORTS}/common", f"-I{PORTS}/../include"]
    firmware = build_for_board(tmp_path, core, sources, flags, compiler)
    assert wrong_programs(firmware, programs_for(CORES[core].backend)) == []


@needs_programs(GCC, "arm-none-eabi-nm")
@pytest.mark.parametrize("core", ["cortex-m0plus", "cortex-m4", "cortex-m55"])
def test_the_whole_tree_links_and_the_files_that_a_kernel_needs_are_found(core, tmp_path):
    export_firmware(tmp_path)
    sources = [path for path in tmp_path.rglob("*.c") if path.parent.name != "port"]
    run(tmp_path, GCC, *CORES[core].flags.split(), "-ffreestanding", *STRICT, "-c", *sources)
    objects = [f"{path.stem}.o" for path in sources]
    run(tmp_path, GCC, "-nostdlib", "-r", *objects, "-o", "all.elf")
    assert " U td_" not in run(tmp_path, "arm-none-eabi-nm", "all.elf")

    listing = [line.split()[:3] for line in run(tmp_path, "arm-none-eabi-nm", "-gAP", *objects).splitlines()]
    symbols = [(file.removesuffix(".o:"), name, kind) for file, name, kind in listing]
    owners = {name: file for file, name, kind in symbols if kind != "U"}
    tables = {file: kind for file, name, kind in symbols if name == "td_build_kernels" and kind != "U"}
    assert tables[f"td_kernel_table_{CORES[core].backend}"] != "V"
    library = Library()
    for kernel in kernels_for(CORES[core].backend):
        kept = {path.rpartition("/")[2].removesuffix(".c") for path in library.sources([kernel])}
        wanted = {name for file, name, kind in symbols if file in kept and kind == "U" and name in owners}
        assert {owners[name] for name in {f"td_kernel_{kernel.name}", *wanted} - {"td_build_kernels"}} <= kept


def test_a_kernel_brings_few_files_with_it():
    """If this fails, spell out a name that a macro pastes: its stem is taken to need every such name."""
    library = Library()
    base = library.sources([])
    assert not [path for path in base if path.startswith("kernels/")]
    assert [name for name, one in KERNELS.items() if len(library.sources([one])) > len(base) + 15] == []


@needs_programs(GCC, "arm-none-eabi-nm")
def test_only_the_named_models_kernels_cost_flash_even_if_the_linker_drops_nothing(tmp_path):
    export_firmware(tmp_path, [accumulator()], layout="single")
    run(tmp_path, GCC, "-mcpu=cortex-m4", "-ffreestanding", "-Os", "-c", "tosa_deploy.c")
    symbols = run(tmp_path, "arm-none-eabi-nm", "tosa_deploy.o")
    assert "td_kernel_add_int" in symbols
    assert not re.search("sub_int|convol|td_narrow_float", symbols)


@needs_compilers
def test_cpp_can_include_the_header_but_not_compile_the_source(whole):
    command = ["clang-19", "-xc++", "-std=c++11", "-pedantic", *STRICT, "-fsyntax-only"]
    run(whole, *command, "tosa_deploy.h")
    refusal = subprocess.run([*command, "tosa_deploy.c"], cwd=whole, capture_output=True, text=True)
    assert "tosa_deploy.c is C" in refusal.stderr


TWO_MODELS = """
#include "kws.h"
#include "wake.h"

TD_SHARED_ARENA(TD_MAX(KWS_SCRATCH_BYTES, WAKE_SCRATCH_BYTES));

/* The wake word's goldens, with the other model run between each two. */
static bool takes_turns()
{
    for (uint32_t turn = 0; turn < WAKE_GOLDEN_COUNT; turn++) {
        for (uint32_t i = 0; i < WAKE_INPUT_0_BYTES; i++)
            wake_input_0()[i] = wake_golden_input_0[turn * WAKE_INPUT_0_BYTES + i];
        if (wake_run() != TD_OK || wake_output_0()[0] != wake_golden_output_0[turn]) return false;
        if (kws_run() != TD_OK) return false;
    }
    return true;
}

extern "C" int main()
{
    if (td_status status = kws_selftest()) return 100 + status;
    if (td_status status = wake_selftest()) return 200 + status;
    return takes_turns() ? 0 : 1;
}
"""
CORTEX_M = ["cortex-m0plus", "cortex-m4", "cortex-m7", "cortex-m33", "cortex-m55"]
APPLICATIONS = [
    (core, level)
    for index, core in enumerate(CORTEX_M)
    for level in ("-Os", "-O2")
    if ALL_FLAGS or (level == "-Os") == (index % 2 == 0)
]


@pytest.fixture(scope="module")
def two_models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("two")
    models = {"kws": MODELS / "kws_int8/model.tosa", "wake": MODELS / "wakeword_okay_nabu_int8/model.tosa"}
    cli("firmware", "export", folder, "--layout", "single", "--only", *models.values(), status=0)
    return folder, models


@needs_shared
@needs_board("qemu:cortex-m4")
@pytest.mark.parametrize(("core", "level"), APPLICATIONS)
def test_two_models_in_one_arena_pass_their_self_tests(core, level, two_models, tmp_path):
    shutil.copytree(two_models[0], tmp_path, dirs_exist_ok=True)
    for name, model in two_models[1].items():
        # On one core a portable program stands beside one for the core.
        target = None if (core, name) == ("cortex-m7", "wake") else core
        td.pack(model, tmp_path / f"{name}.c", target, emit="c", shared_arena=True)
    (tmp_path / "main.cpp").write_text(TWO_MODELS)
    sources = ["main.cpp", "kws.c", "wake.c", "tosa_deploy.c"]
    # The second flag is for want of a C++ library.
    assert run_image(build_for_board(tmp_path, core, sources, [level, "-fno-exceptions"])).status == 0
