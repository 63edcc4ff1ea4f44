"""The benchmarks' command and verdicts."""

import re
import sys
from contextlib import nullcontext
from importlib import import_module
from types import SimpleNamespace

import pytest

from benchmarks import __main__ as command
from benchmarks import device
from tests.support.boards import needs_board
from tests.support.oversized import LIMITS
from tests.support.shared import needs_shared

FIRST_LIMIT = next(iter(LIMITS.values()))[0]


class InThisProcess(nullcontext):
    """Stands for a pool of new processes, which would not see the smaller sizes."""

    def __init__(self, processes):
        super().__init__(SimpleNamespace(apply=lambda function, arguments: function(*arguments)))


# For each section: its options and settings for a small job, and the start of a row that it must measure.
SMALL_JOBS = {
    "audit": (["hello_world_int8", "hello_world_fp32"], {}, "| cortex-m0plus | 2 | "),
    "cycles": (["tum_catdog"], {"TARGETS": {"ad01_int8": (1, 1)}}, "| tum_catdog | int8 | "),
    "device": (["--board", device.M55], {"model_index": dict}, "| Instructions, Cortex-M55 | "),
    "formats": (["--repeats", "0"], {}, "| tosa-deploy convert | "),
    "limits": ([], {"LIMITS": {"some": [FIRST_LIMIT]}}, f"| {FIRST_LIMIT.subject} | {FIRST_LIMIT.limit} | "),
    "link": (["host", "--bytes", "2000"], {}, "| `host` | 1 in 1,000 | "),
    "npu": (["hello_world_int8"], {}, "| hello_world_int8 | "),
    "scale": ([], {"CHAINS": [100], "LARGEST_MODEL_LAYERS": 1}, "| 100 operators | .mlir | "),
    "simulator": (["--repeats", "1"], {"CHAINS": [100], "MODELS": ["ad01_int8"]}, "| ad01_int8 | "),
}


@needs_shared
@needs_board("qemu:cortex-m55")
@pytest.mark.parametrize("name", command.find_sections())
def test_each_section_measures_a_small_job(name, monkeypatch, capsys):
    """Whether a time is within its budget is not asked, since the machine may be busy."""
    (options, settings, row), section = SMALL_JOBS[name], import_module(f"benchmarks.{name}")
    for setting, value in settings.items():
        monkeypatch.setattr(section, setting, value)
    monkeypatch.setattr("multiprocessing.get_context", lambda method: SimpleNamespace(Pool=InThisProcess))
    monkeypatch.setattr(sys, "argv", [name, *options])
    section.main()
    assert re.search(rf"^{re.escape(row)}\d", capsys.readouterr().out, re.MULTILINE)


def test_a_section_that_fails_does_not_stop_the_next(monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["benchmarks", "DEVICE", "scale"])
    monkeypatch.setattr(device, "main", lambda: sys.exit("no board"))
    monkeypatch.setattr("benchmarks.scale.main", lambda: print("a table"))
    assert command.main() == "failed: device"
    assert capsys.readouterr() == ("\n## device\n\n\n## scale\n\na table\n", "device: no board\n")


def test_an_unknown_section_lists_the_known_ones(monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["benchmarks", "devise"])
    with pytest.raises(SystemExit, match="2"):
        command.main()
    assert "no section 'devise'; choose from audit, cycles, " in capsys.readouterr().err


def test_one_instruction_over_a_target_is_a_miss():
    profile = SimpleNamespace(total=46_000, program_bytes=1)
    assert device.misses_of({("ad01_int8", device.M55): profile}) == []
    profile.total += 1
    assert device.misses_of({("ad01_int8", device.M55): profile}) == ["ad01_int8 on qemu:cortex-m55: total"]
