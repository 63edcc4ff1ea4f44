"""Firmware builds, their cache, and standalone images."""

import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.boards import accumulator, boards, ints, needs_board, table_graph
from tests.support.shared import ROOT
from tests.support.standalone import run_standalone
from tests.support.tools import needs_programs
from tosa_deploy.device.registry import open_device
from tosa_deploy.errors import DeviceError, UsageError
from tosa_deploy.firmware import build
from tosa_deploy.firmware.boards import find_board
from tosa_deploy.firmware.build import BuildOptions, build_firmware
from tosa_deploy.firmware.cache import SourceHashes, cache_folder, produce
from tosa_deploy.firmware.for_models import build_for_models
from tosa_deploy.firmware.toolchain import find_toolchain

HOST = find_board("host")
FIRMWARE = ROOT / "firmware_stubs"


def test_an_altered_copy_is_what_runs_and_only_its_changed_file_is_compiled(tmp_path, monkeypatch):
    build_firmware(HOST)
    root = shutil.copytree(FIRMWARE, tmp_path / "a copy")
    port = root / "ports/host/td_host.c"
    port.write_text(port.read_text().replace('.board = "host"', f'.board = "{tmp_path}"'))
    tasks, run_tool = [], build.run_tool
    monkeypatch.setattr(
        build, "run_tool", lambda command, task: (tasks.append(task), run_tool(command, task))
    )
    for _ in range(2):
        with open_device("host", firmware=BuildOptions(root=root)) as device:
            assert device.description.board == str(tmp_path)
    assert tasks == [f"compile {port} for host", "link the firmware for host"]


def test_a_hash_covers_the_headers_that_a_file_includes_and_no_others(tmp_path):
    files = {"a.c": '#include "b.h"', "b.h": ' # include <c.h>\n#include "b.h"', "c.h": "1", "d.h": "1"}
    hashes = []
    for change in ({}, {"d.h": "2"}, {"c.h": "2"}):
        for name, text in (files | change).items():
            (tmp_path / name).write_text(text)
        hashes.append(SourceHashes([tmp_path]).of(tmp_path / "a.c"))
    assert hashes[0] == hashes[1] != hashes[2]


def test_of_several_processes_only_one_makes_a_file(tmp_path):
    script = (
        "import sys, time; from pathlib import Path; from tosa_deploy.firmware.cache import produce\n"
        "def make(path): print('made'); path.write_text('half'); time.sleep(0.5); path.write_text('whole')\n"
        "print(produce(Path(sys.argv[1]), make).read_text())"
    )
    command = [sys.executable, "-c", script, tmp_path / "product"]
    with ThreadPoolExecutor() as pool:
        outputs = pool.map(lambda _: subprocess.check_output(command, text=True), range(3))
    assert sorted(outputs) == ["made\nwhole\n", "whole\n", "whole\n"]


def test_a_failure_leaves_nothing_in_the_cache(tmp_path):
    def fail(path):
        path.write_text("half")
        raise DeviceError

    with pytest.raises(DeviceError):
        produce(tmp_path / "product", fail)
    assert {path.name for path in tmp_path.iterdir()} <= {"product.lock"}


def test_the_cache_folder_can_be_chosen(tmp_path, monkeypatch):
    monkeypatch.setenv("TOSA_DEPLOY_CACHE", str(tmp_path))
    assert cache_folder() == tmp_path / "firmware"
    (tmp_path / "file").touch()
    monkeypatch.setenv("TOSA_DEPLOY_CACHE", str(tmp_path / "file"))
    with pytest.raises(DeviceError, match="set TOSA_DEPLOY_CACHE to a writable folder"):
        build_firmware(HOST)


def only_on_path(folder, monkeypatch, *programs):
    for program in programs:
        (folder / program).symlink_to(shutil.which(program))
    monkeypatch.setenv("PATH", str(folder))


@pytest.mark.parametrize(
    ("board", "package"),
    [("host", "gcc"), ("qemu:cortex-m4", "gcc-arm-none-eabi"), ("qemu:rv32", "gcc-riscv64-unknown-elf")],
)
def test_a_missing_compiler_gives_the_command_that_installs_it(board, package, tmp_path, monkeypatch):
    only_on_path(tmp_path, monkeypatch)
    with pytest.raises(DeviceError, match=f"apt-get install .*{package}"):
        open_device(board)


@needs_board("qemu:cortex-m4")
def test_a_missing_emulator_gives_the_command_that_installs_it(tmp_path, monkeypatch):
    only_on_path(tmp_path, monkeypatch, "arm-none-eabi-gcc")
    with pytest.raises(DeviceError, match=r"apt-get install qemu-system-arm$"):
        open_device("qemu:cortex-m4")


@needs_programs("arm-none-eabi-gcc", "clang-19")
def test_helium_is_built_with_clang_if_there_is_one(tmp_path, monkeypatch):
    board = find_board("Cortex-M55")
    assert "clang" in find_toolchain(board).compile[0]
    only_on_path(tmp_path, monkeypatch, "arm-none-eabi-gcc")
    assert find_toolchain(board).compile[0].endswith("arm-none-eabi-gcc")


def test_bad_build_options(tmp_path):
    (tmp_path / "broken.c").write_text("int x = y;")
    with pytest.raises(DeviceError, match=r"broken\.c:1:.*error"):
        build_for_models("host", sources=[tmp_path / "broken.c"])
    with pytest.raises(UsageError, match=r"there is no file .*absent\.c"):
        build_for_models("host", sources=[tmp_path / "absent.c"])
    with pytest.raises(UsageError, match="an arena must have"):
        build_for_models("host", arena_bytes=-1)
    with pytest.raises(UsageError, match="choose from: host, qemu:cortex-m4"):
        build_for_models("esp32")


@needs_board("qemu:cortex-m4")
def test_code_bytes_agree_with_binutils_and_shrink_with_the_operators():
    graph = accumulator()
    small = build_for_models("cortex-m4", [graph])
    text, data = subprocess.check_output(["arm-none-eabi-size", small.path], text=True).split()[6:8]
    assert small.code_bytes == int(text) + int(data)
    assert small.code_bytes < build_for_models("cortex-m4").code_bytes / 3
    linked = build_for_models("cortex-m4", [graph], linked=table_graph(100_000)[0])
    assert 0 < linked.code_bytes - small.code_bytes < 2000


@needs_board("qemu:stm32f405")
def test_the_stm32f405_has_its_real_limits():
    with pytest.raises(DeviceError, match="will not fit in region"):
        build_firmware(find_board("stm32f405"), BuildOptions(program=b"\1" * (1 << 20)))
    with open_device("qemu:stm32f405") as device:
        assert 100_000 < device.description.ram_bytes < 128 * 1024
        assert device.load(accumulator()).run({"x": ints(1)})["y"] == 1


@pytest.mark.parametrize("board", boards())
def test_a_standalone_image(board, tmp_path):
    source = tmp_path / "main.c"
    source.write_text(
        '#include "td_board.h"\nstatic volatile uint32_t initialised = 0xC0FFEE, zero;\n'
        'int main(void) { td_board_print("got "); td_board_print_hex(initialised + zero); return -3; }'
    )
    run = run_standalone(board, [source])
    assert (run.status, run.output) == (-3, b"got 00c0ffee")


@pytest.mark.parametrize(
    ("body", "message"),
    [("__builtin_trap();", "hard fault at PC 0x"), ("for (;;) continue;", "not returned after 2 s")],
)
def test_a_standalone_image_that_fails(body, message, tmp_path):
    (tmp_path / "main.c").write_text(f"int main(void) {{ {body} }}")
    with pytest.raises(DeviceError, match=message):
        run_standalone("host", [tmp_path / "main.c"], timeout=2)


@pytest.mark.parametrize("board", boards())
def test_the_link_and_the_ports_compile_without_warnings(board):
    chosen = find_board(board)
    sources = [*FIRMWARE.glob("link/*.c"), *(FIRMWARE / "ports" / name for name in chosen.sources)]
    sources += [
        FIRMWARE / "ports" / name for name in ("common/td_board.c", "common/td_main.c", "template/td_port.c")
    ]
    sources.append(ROOT / "examples/backend/tosa_backend.c")
    includes = [f"-I{FIRMWARE / folder}" for folder in ("include", "ports/common", "ports/cortex_m")]
    subprocess.run(
        [*find_toolchain(chosen).compile, "-Werror", "-fsyntax-only", *includes, *sources], check=True
    )
