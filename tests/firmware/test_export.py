"""The exported sources build with CMake, and the template port serves a host."""

import json
import os
import subprocess
import tty
from pathlib import Path

import pytest

from tests.support.boards import FIXTURES, accumulator, ints, table_graph
from tests.support.tools import needs_programs
from tests.support.user_builds import recipe
from tosa_deploy.compiler.emit.kernel_table import source_files
from tosa_deploy.device.registry import open_device
from tosa_deploy.errors import CheckError, UsageError
from tosa_deploy.firmware.export import export_firmware
from tosa_deploy.spec.cores import BACKENDS

PROJECT = f"""
cmake_minimum_required(VERSION 3.13)
project(board C)
add_subdirectory(tosa-deploy)
target_compile_options(tosa_deploy PRIVATE -O0 -Wall -Wextra -Werror)
add_executable(board "{FIXTURES / "pty_board.c"}")
target_link_libraries(board PRIVATE tosa_deploy_port)
"""


@needs_programs("cmake", "make")
def test_a_new_board_needs_three_functions(tmp_path):
    export_firmware(tmp_path / "tosa-deploy", [accumulator()])
    (tmp_path / "CMakeLists.txt").write_text(PROJECT)
    subprocess.run(["cmake", "-S", tmp_path, "-B", tmp_path / "build"], check=True)
    subprocess.run(["cmake", "--build", tmp_path / "build"], check=True)

    board_end, host_end = os.openpty()
    tty.setraw(host_end)
    with subprocess.Popen([tmp_path / "build/board"], stdin=board_end) as board:
        try:
            with open_device(os.ttyname(host_end)) as device:
                assert device.description.board == "my-board"
                model = device.load(accumulator())
                assert [model.run({"x": ints(2)})["y"] for _ in range(2)] == [2, 4]
                with pytest.raises(CheckError, match="GATHER"):
                    device.load(table_graph(10)[0])
        finally:
            board.kill()
            os.close(board_end)
            os.close(host_end)


@needs_programs("cmake", "make")
@pytest.mark.parametrize("core", BACKENDS)
def test_cmake_has_the_sources_that_our_own_builds_have(core, tmp_path):
    export_firmware(tmp_path)
    options = [f"-DTD_CORE={core.upper()}", "-DCMAKE_EXPORT_COMPILE_COMMANDS=ON"]
    subprocess.run(["cmake", "-S", tmp_path, "-B", tmp_path / "build", *options], check=True)
    commands = (tmp_path / "build/compile_commands.json").read_text()
    assert all(str(path) in commands for path in source_files(tmp_path, core))
    assert f"td_kernel_table_{core}.c" in commands


def configured_commands(folder, before, *options):
    """The compiler's arguments for each source's name, after the first configure of a user's project."""
    export_firmware(folder / "tosa-deploy")
    (folder / "CMakeLists.txt").write_text(
        f"cmake_minimum_required(VERSION 3.13)\nproject(board C)\n{before}\nadd_subdirectory(tosa-deploy)\n"
    )
    options = ["-DCMAKE_EXPORT_COMPILE_COMMANDS=ON", *options]
    subprocess.run(["cmake", "-S", folder, "-B", folder / "build", *options], check=True)
    entries = json.loads((folder / "build/compile_commands.json").read_text())
    return {Path(entry["file"]).name: entry["command"].split() for entry in entries}


@needs_programs("cmake", "make")
@pytest.mark.parametrize("core", BACKENDS)
def test_the_core_can_be_set_before_the_first_configure(core, tmp_path):
    commands = configured_commands(tmp_path, f"set(TD_CORE {core})")
    assert [name for name in commands if "kernel_table" in name] == [f"td_kernel_table_{core}.c"]


@needs_programs("cmake", "make")
@pytest.mark.parametrize(
    ("before", "option", "kernels", "link"),
    [
        ("", "-DCMAKE_C_FLAGS=-g", ["-O2"], ["-Os"]),
        ("", "-DCMAKE_C_FLAGS=-Og", ["-Og"], ["-Og"]),
        ("add_compile_options(-g -O1)", "-DCMAKE_C_FLAGS=", ["-O1"], ["-O1"]),
        ("", "-DCMAKE_BUILD_TYPE=MinSizeRel", ["-Os"], ["-Os"]),
        ("", "-DCMAKE_BUILD_TYPE=Debug", [], []),
    ],
)
def test_cmake_picks_a_level_only_if_the_project_has_none(before, option, kernels, link, tmp_path):
    commands = configured_commands(tmp_path, before, option)
    for source, level in (("td_convolve.c", kernels), ("td_link.c", link)):
        assert [word for word in commands[source] if word.startswith("-O")][-1:] == level


@pytest.mark.parametrize("core", BACKENDS)
def test_the_recipe_without_cmake_names_every_source_and_no_define(core, tmp_path):
    export_firmware(tmp_path)
    sources, flags = recipe(tmp_path, core)
    table = tmp_path / f"tables/td_kernel_table_{core}.c"
    assert set(sources) == {*source_files(tmp_path, core), *tmp_path.glob("link/*.c"), table}
    assert not [flag for flag in flags if flag.startswith("-D")]


def test_exporting_again_keeps_the_port(tmp_path):
    assert tmp_path / "port/td_port.c" in export_firmware(tmp_path)
    (tmp_path / "port/td_port.c").write_text("mine")
    export_firmware(tmp_path)
    assert (tmp_path / "port/td_port.c").read_text() == "mine"


@pytest.mark.parametrize("layout", ["tree", "esp-idf"])
def test_another_project_is_not_overwritten(layout, tmp_path):
    (tmp_path / "CMakeLists.txt").write_text("project(mine)")
    with pytest.raises(UsageError, match="belongs to another project"):
        export_firmware(tmp_path, layout=layout)
    assert [path.name for path in tmp_path.iterdir()] == ["CMakeLists.txt"]
