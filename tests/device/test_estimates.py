"""Estimated cycles: the timing rules, the tracer, and the options and budgets that use them."""

import json
import subprocess
import sys

import pytest

import tosa_deploy as td
from tests.support.boards import FIXTURES, accumulator, boards, ints, mishap_graph, needs_board
from tests.support.shared import MODELS, ROOT, needs_shared
from tosa_deploy.device.estimates import Conditions
from tosa_deploy.device.registry import open_device
from tosa_deploy.errors import DeviceError, ReadError, UsageError
from tosa_deploy.firmware.build import BuildOptions
from tosa_deploy.firmware.cycles import tracer
from tosa_deploy.firmware.cycles.timings import TIMINGS

M4, M0PLUS = "qemu:cortex-m4", "qemu:cortex-m0plus"
FILTER = ROOT / "examples/streaming_filter.mlir"
pytestmark = needs_board(M4)

# Code, its cycles by the core's manual, and what a jump from its end adds.
M4_RULES = [
    ("adds r0, r1; smlad r0, r1, r2, r0; umull r0, r1, r2, r3; sxtb16 r0, r1; b .", 5, 1),
    ("ldr r0, [r1]; ldrb r2, [r1, r3]; ldrsh.w r4, [r1], #2; bx lr", 5, 2),
    ("ldr r0, [r1]; ldr r2, [r0]; bl .", 5, 1),
    ("ldr r0, [r1]; str r0, [r2, r3]; str r0, [r2, r3]; str r0, [r2, #4]; cbz r0, 1f; nop; 1:", 8, None),
    ("ldrd r0, r1, [r2]; strd r0, r1, [r2], #8; ldm r2, {r3-r8}; pop {r4, pc}", 16, 2),
    ("add r8, r1; ldr r0, [r8]; cmp.w r8, #1; ldr r0, [r8]; ldr pc, [sp], #4", 9, 3),
    ("cmp r0, r1; it lt; movlt r0, r1; cmp.w r8, #300; it lt; movlt r0, r1; tbb [pc, r2]", 8, 3),
    ("sdiv r0, r1, r2; mls r0, r1, r2, r3; bne.w .", 9, 1),
    ("vldr s0, [r0]; vldr s1, [r0]; vfma.f32 s2, s0, s1; vadd.f32 s3, s4, s2; vstr s3, [r1]", 11, None),
    ("vldm r0!, {s0-s5}; vpush {d8}; vldr d1, [r0]; vmov r0, r1, d0; vmov s0, r0", 16, None),
    ("vdiv.f32 s0, s1, s2; vsqrt.f32 s3, s4; vcvt.s32.f32 s5, s5; vmov r0, s5; vneg.f32 s0, s1", 32, None),
]
M0PLUS_RULES = [
    ("ldr r0, [r1]; ldrb r2, [r1, r3]; str r0, [r2]; muls r0, r1; bne .", 8, 1),
    ("push {r4, r5, lr}; ldm r0!, {r1, r2}; bl .", 9, 1),
    ("pop {r4, r5, pc}", 4, 1),
]


@pytest.mark.parametrize(("core", "rules"), [("cortex-m4", M4_RULES), ("cortex-m0plus", M0PLUS_RULES)])
def test_instructions_cost_what_the_manual_says(core, rules, tmp_path):
    for code, cycles, jump_out in rules:
        assembler = ["arm-none-eabi-as", f"-mcpu={core}", "-mthumb", "-mfpu=fpv4-sp-d16", "-o", "code.o"]
        subprocess.run(assembler, input=f".syntax unified; {code}\n", text=True, cwd=tmp_path, check=True)
        subprocess.run(["arm-none-eabi-objcopy", "-Obinary", "code.o"], cwd=tmp_path, check=True)
        timing = TIMINGS[core].block(0, (tmp_path / "code.o").read_bytes())
        assert timing.cycles == cycles, code
        assert jump_out in (None, timing.jump_out), code


@pytest.mark.parametrize("board", boards(M4, M0PLUS, "qemu:stm32f405"))
def test_the_tracer_sees_the_instructions_that_the_board_counts_and_changes_no_state(board):
    with td.open_device(board) as device:
        model, inputs = device.load(accumulator(2000)), {"x": ints(*range(2000))}
        first, second = model.profile(inputs), model.profile(inputs)
        assert model.state["total"][7] == 14
    assert first.trace == second.trace
    for step, traced in zip(first.steps, first.trace.steps, strict=True):
        assert abs(traced.instructions - step.count) <= 30
        assert step.count < step.estimated_cycles < 3 * step.count
    assert first.estimated_cycles == sum(step.estimated_cycles for step in first.steps)


def test_an_instruction_that_crosses_a_page_is_counted_once():
    with open_device(M4, firmware=BuildOptions(sources=[FIXTURES / "crossing.c"])) as device:
        profile = device.load(mishap_graph("crossing")).profile({"m": ints(0)})
    assert abs(profile.trace.steps[0].instructions - profile.steps[0].count) <= 30


@needs_shared
def test_the_estimates_agree_with_an_independent_estimator():
    model, command = MODELS / "ad01_int8/model.tosa", [sys.executable, MODELS.parent / "tools/m4_cycles.py"]
    command += [model, "--tosa-deploy", f"{sys.prefix}/bin/tosa-deploy"]
    judged = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    with td.open_device(M4) as device:
        plain, from_flash = (td.profile(model, device, flash_wait_states=waits) for waits in (None, 5))
    assert plain.estimated_cycles == pytest.approx(judged["cycles"], rel=0.05)
    assert from_flash.estimated_cycles == pytest.approx(judged["cycles_flash"], rel=0.05)


def test_a_clock_gives_milliseconds_and_the_report_says_that_they_are_estimates():
    result = td.profile(FILTER, M4, clock="80MHz", flash_wait_states=4)
    data = result.to_dict()
    assert (
        data["estimated_ms"] == result.estimated_ms == pytest.approx(result.estimated_cycles / 80e3, abs=1e-6)
    )
    assert (data["clock_hz"], data["flash_wait_states"], data["cycles"]) == (80e6, 4, None)
    assert sum(step["estimated_cycles"] for step in data["operators"]) == data["estimated_cycles"]
    assert "not measured" in str(result) and data["calibration"] in str(result)
    assert td.profile(FILTER, M4).estimated_cycles < result.estimated_cycles


@pytest.mark.parametrize("clock", ["80MHz", " 80 mhz", "80M", "0.08GHz", "80000kHz", "80e6", 80_000_000, 8e7])
def test_a_clock_may_be_written_in_many_ways(clock):
    assert Conditions.of(clock).clock_hz == 80e6


@pytest.mark.parametrize("clock", ["80", 80, "fast", "-80MHz", "80,5MHz", "", "1e99", True, float("nan")])
def test_a_doubtful_clock_is_refused(clock):
    with pytest.raises(UsageError, match="such as 80MHz"):
        Conditions.of(clock)


@pytest.mark.parametrize("option", [{"clock": "80MHz"}, {"flash_wait_states": 0}])
def test_a_device_with_no_estimates_refuses_their_options(option):
    with pytest.raises(UsageError, match="cycles are estimated on qemu:cortex-m4"):
        td.profile(FILTER, "host", **option)


def test_a_qemu_with_no_plugins_still_counts_instructions(monkeypatch, caplog):
    monkeypatch.setattr(tracer, "_load", lambda qemu, library: "-plugin: invalid option")
    monkeypatch.setattr(tracer, "_plugin_for", tracer._plugin_for.__wrapped__)
    result = td.profile(FILTER, M4)
    assert result.instructions and result.estimated_cycles is None
    assert "cycles were not estimated" in caplog.text and "invalid option" in caplog.text
    with pytest.raises(DeviceError):
        tracer._plugin_for("qemu-system-arm")


def suite(folder, top, model):
    path = folder / "suite.toml"
    path.write_text(
        f'devices = ["{M4}"]\n{top}\n[[model]]\npath = "{FILTER.as_posix()}"\nrandom = 1\n{model}\n'
    )
    return path


def test_a_suite_budgets_the_estimates(tmp_path):
    profile = td.profile(FILTER, M4, clock="1MHz", flash_wait_states=5)
    cycles, ms = profile.estimated_cycles, profile.estimated_ms
    top, saved = 'clock = "1MHz"\nflash_wait_states = 1', tmp_path / "costs.json"
    budget = "flash_wait_states = 5\nbudget = {{ estimated_cycles = {}, estimated_ms = {} }}".format
    assert td.run_suite(suite(tmp_path, top, budget(cycles, ms)), save_baseline=saved)
    costs = json.loads(saved.read_text())["costs"]["streaming_filter"][M4]
    assert costs["estimated_cycles"] == cycles and "estimated_ms" not in costs
    failed = td.run_suite(suite(tmp_path, top, budget(cycles - 1, ms - 0.001)))
    assert (
        not failed
        and f"estimated_cycles is {cycles:,}, over" in str(failed)
        and "estimated_ms is" in str(failed)
    )


@pytest.mark.parametrize(
    ("top", "model", "cause"),
    [
        ("", "budget = { estimated_ms = 2.5 }", "needs a `clock`"),
        ("clock = 80", "", "such as 80MHz"),
        ("", "flash_wait_states = -1", "from 0 to 31"),
    ],
)
def test_a_suite_with_bad_conditions_is_refused(tmp_path, top, model, cause):
    with pytest.raises(ReadError, match=cause):
        td.run_suite(suite(tmp_path, top, model))
