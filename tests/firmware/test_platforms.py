"""The platforms' agents serve a host, on stand-ins for each platform's API."""

import json
import os
import re
import subprocess
import tty
from pathlib import Path

import pytest

from tests.support.applications import STRICT
from tests.support.boards import accumulator, ints, look_up, table_graph
from tests.support.commands import cli
from tests.support.tools import needs_programs
from tests.support.user_builds import run
from tosa_deploy import __version__
from tosa_deploy.cli import build_parser
from tosa_deploy.device.registry import open_device
from tosa_deploy.errors import UsageError
from tosa_deploy.firmware.export import LAYOUTS, export_firmware

STAND_INS = Path(__file__).parent / "platforms"
TABLE_GRAPH, TABLE = table_graph(3000)
AGENTS = {"arduino": "examples/Agent/Agent.ino", "zephyr": "agent/src/main.c", "esp-idf": "agent/main/main.c"}


def serve(program):
    board_end, host_end = os.openpty()
    tty.setraw(host_end)
    with subprocess.Popen([program], stdin=board_end) as board:
        try:
            with open_device(os.ttyname(host_end)) as device:
                model = device.load(accumulator())
                assert [model.run({"x": ints(2)})["y"] for _ in range(2)] == [2, 4]
                assert look_up(device.load(TABLE_GRAPH), 2999) == TABLE[2999]
                return device.description.board
        finally:
            board.kill()
            os.close(board_end)
            os.close(host_end)


@needs_programs("clang-19")
@pytest.mark.parametrize(
    ("layout", "flag"),
    [
        ("arduino", "-xc++"),
        ("zephyr", "-xc"),
        ("esp-idf", "-DCONFIG_ESP_CONSOLE_UART"),
        ("esp-idf", "-DCONFIG_ESP_CONSOLE_USB_SERIAL_JTAG"),
    ],
)
def test_an_agent_serves_models(layout, flag, tmp_path):
    export_firmware(tmp_path, [accumulator(), TABLE_GRAPH], layout=layout)
    for name in re.findall(r'#include "((?!tosa_deploy).*)"', (tmp_path / AGENTS[layout]).read_text()):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text('#include "esp_idf.h"\n')
    command = [
        "clang-19",
        *STRICT,
        "-I.",
        "-Isrc",
        f"-I{STAND_INS}",
        "src/tosa_deploy.c",
        flag,
        AGENTS[layout],
    ]
    run(tmp_path, *command, "-fno-exceptions", "-o", "board")
    assert serve(tmp_path / "board") == layout


CONTEXT = """
#include "line.h"
#include "tosa_deploy.h"

typedef struct { const char *name; int wait; } handle;
static size_t get(void *uart, uint8_t *data, size_t size)
{
    return line_read(data, size, ((handle *)uart)->wait);
}
static void put(void *uart, const uint8_t *data, size_t size)
{
    if (uart == td_link_context()) line_write(data, size);
}
static uint32_t plain_ticks(void) { return line_microseconds(); }

/* As the first release's code may have them. */
static bool custom(const td_call *call) { return td_custom_context(call); }
const td_custom_kernel kernel = {"domain", "name", custom};
const td_options options = {NULL, NULL, 0, &kernel, 1};
const td_flash flash = {NULL, 0, 0, NULL, NULL};
const td_backend backend = {"name", "tosa", NULL, NULL, NULL, NULL, NULL, NULL};

int main(void)
{
    static uint8_t ram[65536];
    handle uart = {"with-context", 1};
    td_port port = {.ticks = plain_ticks, .ticks_per_second = 1000000, .ram = ram, .ram_bytes = sizeof ram};
    port.board = uart.name;
    if (td_link_init_with(&port, &(td_callbacks){.context = &uart, .read = get, .write = put}))
        for (;;) td_link_poll();
}
"""


@needs_programs("cc")
def test_callbacks_get_their_context_and_positional_initialisers_stay_whole(tmp_path):
    export_firmware(tmp_path, [accumulator(), TABLE_GRAPH], layout="single")
    (tmp_path / "main.c").write_text(CONTEXT)
    run(tmp_path, "cc", *STRICT, f"-I{STAND_INS}", "main.c", "tosa_deploy.c", "-o", "board")
    assert serve(tmp_path / "board") == "with-context"


def test_exporting_again_keeps_the_agent_and_refuses_another_layout(tmp_path):
    cli("firmware", "export", tmp_path, "--layout", "ESP-IDF", status=0)
    assert f'version: "{__version__}"' in (tmp_path / "idf_component.yml").read_text()
    for name in (AGENTS["esp-idf"], "src/tosa_deploy.h"):
        (tmp_path / name).write_text("mine")
    export_firmware(tmp_path, layout="esp-idf")
    assert (tmp_path / AGENTS["esp-idf"]).read_text() == "mine"
    assert (tmp_path / "src/tosa_deploy.h").read_text() != "mine"
    with pytest.raises(UsageError, match="holds the layout 'esp-idf': give --layout esp-idf"):
        export_firmware(tmp_path)


@pytest.mark.parametrize("first", LAYOUTS)
def test_no_layout_is_written_over_another(first, tmp_path):
    written = export_firmware(tmp_path, layout=first)
    for second in set(LAYOUTS) - {first}:
        with pytest.raises(UsageError, match=f"holds the layout '{first}'"):
            export_firmware(tmp_path, layout=second)
    assert sorted(path for path in tmp_path.rglob("*") if path.is_file()) == written


def test_the_arduino_manifests_agree(tmp_path):
    export_firmware(tmp_path, layout="arduino")
    properties = dict(
        line.split("=", 1) for line in (tmp_path / "library.properties").read_text().splitlines()
    )
    platformio = json.loads((tmp_path / "library.json").read_text())
    assert (properties["name"], properties["version"]) == (platformio["name"], __version__)
    assert platformio["version"] == __version__
    assert all(
        (tmp_path / "src" / name).is_file() for name in (properties["includes"], *platformio["headers"])
    )


def test_the_command_line_offers_every_layout():
    for layout in LAYOUTS:
        assert build_parser().parse_args(["firmware", "export", "x", "--layout", layout]).layout == layout
