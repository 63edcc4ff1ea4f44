"""The benchmarks' command and verdicts. The measuring itself is too slow for a test."""

import sys
from importlib import import_module
from types import SimpleNamespace

import pytest

from benchmarks import __main__ as command
from benchmarks import device
from tests.support.shared import needs_shared


@pytest.mark.parametrize("name", command.find_sections())
def test_each_section_can_be_run(name):
    assert callable(import_module(f"benchmarks.{name}").main)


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
    assert "no section 'devise'; choose from device, " in capsys.readouterr().err


@needs_shared
def test_one_instruction_over_a_target_is_a_miss(capsys):
    profiles = {
        core: {
            name: SimpleNamespace(total=60_000, arena_bytes=1_500, program_bytes=1)
            for name in device.BASELINES
        }
        for core in device.BOARDS
    }
    misses = []
    device.print_comparison(profiles, misses)
    assert not misses
    profiles["M55"]["ad01_int8"].total += 1
    device.print_comparison(profiles, misses)
    assert misses == ["ad01_int8: instructions, Cortex-M55"]
    assert "| **60,001** |" in capsys.readouterr().out
