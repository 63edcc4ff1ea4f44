"""check, pack, compare and profile for an Ethos-U."""

import hashlib
import importlib.metadata
import json
import os
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

import tosa_deploy as td
from tests.support.commands import cli
from tests.support.npu import mixed_bits, three_parts, with_a_step_between
from tests.support.packages import convolve, repacked, streaming_model
from tests.support.shared import MODELS, ROOT, needs_shared
from tosa_deploy.device.npu_server import NpuServer
from tosa_deploy.graph.builder import Builder
from tosa_deploy.package import read_package
from tosa_deploy.spec.npus import NPUS
from tosa_deploy.spec.target import load_target

pytestmark = pytest.mark.usefixtures("scratch", "quick_vela")

U55 = "npu:ethos-u55-128"


@pytest.fixture(scope="module")
def device():
    with td.open_device(U55) as opened:
        yield opened


def tampered(content, path, files=None, edit=None):
    """A package that still opens."""

    def change(manifest):
        for name, data in (files or {}).items():
            manifest["files"][name] = {"bytes": len(data), "sha256": hashlib.sha256(data).hexdigest()}
        if edit:
            edit(manifest)

    path.write_bytes(repacked(content, files, change))
    return path


def test_a_package_runs_as_one_program(device, scratch):
    packed = td.pack(three_parts(), "p.tdpkg", "ethos-u55")
    assert packed.manifest["npu"]["ran_on_model"]
    assert td.compare("p.tdpkg", device).proven
    steps = td.profile("p.tdpkg", device).steps
    assert [(one.kernel, one.macs) for one in steps if one.macs] == [
        ("copy+npu part 0", 48),
        ("npu part 2", 128),
    ]
    assert [caveat.code for caveat in td.compare("p.tdpkg", "host").caveats] == ["npu-not-run"]
    with (
        td.open_device("npu:ethos-u55-256") as other,
        pytest.raises(td.CheckError, match="is for ethos-u55-128"),
    ):
        td.compare("p.tdpkg", other)


def test_a_run_that_leaves_the_npu_idle_is_unproven(device):
    td.pack(streaming_model(), "cpu.tdpkg", "cortex-m55")
    assert [caveat.code for caveat in td.compare("cpu.tdpkg", device).caveats] == ["npu-not-run"]
    assert td.compare(streaming_model(), device).proven


@pytest.mark.parametrize("part", [0, 2])
@pytest.mark.parametrize("in_program", [False, True])
def test_a_changed_weight_is_blamed_on_its_part(device, scratch, part, in_program):
    content = td.pack(three_parts(), target="ethos-u55").content
    name, files = f"parts/{part}/weights.bin", read_package(content, "p").files
    # The first record is the first channel's bias.
    changed = {name: bytes([files[name][0], files[name][1] ^ 1]) + files[name][2:]}
    if in_program:
        changed["program.bin"] = files["program.bin"].replace(files[name], changed[name])
    result = td.compare(
        tampered(content, scratch / "bad.tdpkg", changed), device, failures=scratch / "failed"
    )
    assert not result.ok
    assert (result.first_wrong_layer.npu_part, result.to_dict()["first_wrong_layer"]["npu_part"]) == (
        part,
        part,
    )
    assert f"NPU part {part}" in str(result)
    assert "bad.tdpkg --inputs" in result.to_dict()["reproducer"]["command"]


def test_a_program_that_differs_from_the_parts_fails(device, scratch):
    content = td.pack(three_parts(), target="ethos-u55").content
    files = read_package(content, "p").files
    weights = files["parts/0/weights.bin"]
    program = files["program.bin"].replace(weights, bytes([weights[0] ^ 1]) + weights[1:])
    result = td.compare(tampered(content, scratch / "bad.tdpkg", {"program.bin": program}), device)
    assert (result.ok, [caveat.code for caveat in result.caveats]) == (False, ["streams-differ"])


def test_a_changed_address_fails(device, scratch):
    content = td.pack(three_parts(), target="ethos-u55").content

    def move_output(manifest):
        manifest["npu"]["parts"][2]["scratch_bytes"] += 64
        manifest["npu"]["parts"][2]["output_places"][0]["offset"] += 64

    assert (
        td.compare(
            tampered(content, scratch / "a.tdpkg", edit=move_output), device
        ).first_wrong_layer.npu_part
        == 2
    )

    stream = bytearray(read_package(content, "p").files["parts/2/command_stream.bin"])
    at = next(at for at in range(32, len(stream), 4) if stream[at : at + 2] == b"\x00\x40")  # IFM_BASE0
    stream[at + 6] = 1
    far = tampered(content, scratch / "b.tdpkg", {"parts/2/command_stream.bin": bytes(stream)})
    with pytest.raises(td.RunError, match=r"in NPU part 2: NPU_OP_CONV at offset .* region 1"):
        td.compare(far, device)


def test_parts_of_another_graph_are_damage(device, scratch):
    content = td.pack(three_parts(), target="ethos-u55").content
    edits = [
        lambda manifest: manifest["npu"]["parts"][0]["steps"][0].update(first=1),
        lambda manifest: manifest["npu"]["parts"][0]["steps"][0].update(count=1 << 40),
        lambda manifest: manifest["npu"]["parts"].reverse(),
    ]
    for edit in edits:
        with pytest.raises(td.ReadError, match="its parts are not those of its graph"):
            td.compare(tampered(content, scratch / "bad.tdpkg", edit=edit), device)


def odd_resize(builder, x):
    """Vela resizes only by powers of two."""
    return builder.op("RESIZE", x, (3, 1, 3, 1), (0, 0), (0, 0), mode="NEAREST")


def alone(step):
    builder = Builder()
    builder.output(step(builder, builder.input("x", (1, 2, 2, 4), "int8")), "y")
    return builder.build()


@pytest.mark.parametrize("step", [mixed_bits, odd_resize])
@pytest.mark.parametrize(
    ("make", "fallback"), [(alone, True), (with_a_step_between, True), (with_a_step_between, False)]
)
def test_check_gives_the_verdict_of_pack(scratch, step, make, fallback):
    td.save(make(step), "m.tosa")
    (scratch / "t.toml").write_text(f"base = 'ethos-u55'\ncpu_fallback = {json.dumps(fallback)}")
    status = int(make is alone or not fallback)
    checked = cli("check", "m.tosa", "--target", "t.toml", "--format", "json", status=status).json
    packed = cli("pack", "m.tosa", "--target", "t.toml", "-o", "p.tdpkg", status=status)
    (finding,) = checked["findings"] or checked["results"][0]["left_to_cpu"]
    assert finding["code"] == ("dropped-operator" if step is mixed_bits else "npu-operator")
    assert finding["message"] in packed.out + packed.err


def test_check_without_vela_says_what_it_cannot_know(monkeypatch, caplog):
    def version(name):
        raise importlib.metadata.PackageNotFoundError(name)

    monkeypatch.setattr(importlib.metadata, "version", version)
    verdicts = [
        td.check(graph, "ethos-u55").ok for graph in (alone(mixed_bits), with_a_step_between(mixed_bits))
    ]
    assert verdicts == [False, True]
    assert "limits on shapes" in caplog.text


def test_what_vela_gets_wrong_is_left_to_the_cpu(device):
    """TOSA's product wraps, and the NPU's saturates."""

    def wrapping(builder, x):
        wide = builder.op("CAST", builder.op("CONCAT", x, x, axis=3), result="int32")
        product = builder.op("MUL", wide, np.arange(1, 9, dtype=np.int32).reshape(1, 1, 1, 8) * 123456789)
        return builder.op("RESCALE", product, [1 << 30], [54], result="int8")

    (obstacle,) = td.pack(with_a_step_between(wrapping), "p.tdpkg", "ethos-u55").manifest["npu"]["obstacles"]
    assert not td.check(
        with_a_step_between(wrapping), replace(load_target("ethos-u55"), cpu_fallback=False)
    ).ok
    assert "this MUL; the product may wrap around" in obstacle
    assert td.compare("p.tdpkg", device).proven


def test_the_cpu_and_the_npu_each_do_all_they_can_before_handing_over(device):
    builder = Builder()
    for name in "abc":
        builder.output(convolve(builder, mixed_bits(builder, builder.input(name, (1, 2, 2, 4), "int8"))))
    parts = td.pack(builder.build(), "p.tdpkg", "ethos-u55").manifest["npu"]["parts"]
    assert [(one["unit"], len(one["steps"])) for one in parts] == [("cpu", 3), ("npu", 3)]
    assert td.compare("p.tdpkg", device).proven


@pytest.mark.parametrize(
    ("target", "options", "npu", "mode"),
    [
        ("ethos-u55", [], "ethos-u55-128", "Shared_Sram"),
        ("ethos-u55-256:sram-only", [], "ethos-u55-256", "Sram_Only"),
        ("Ethos-U65-512", [], "ethos-u65-512", "Dedicated_Sram_384KB"),
        ("ethos-u65:Shared_Sram", [], "ethos-u65-256", "Shared_Sram"),
        ("ethos-u55", ["--accelerator-config=ethos-u65-512"], "ethos-u65-512", "Dedicated_Sram_384KB"),
        ("ethos-u85-1024", ["--accel", "ethos-u55-32"], "ethos-u55-32", "Shared_Sram"),
    ],
)
def test_the_manifest_names_what_vela_compiled_for(target, options, npu, mode):
    manifest = td.pack(streaming_model(), "p.tdpkg", target, vela_options=options).manifest
    (part,) = manifest["npu"]["parts"]
    assert (manifest["target"]["npu"], manifest["npu"]["accelerator"], part["memory_mode"]) == (
        npu,
        npu,
        mode,
    )
    assert [part[f"{area}_region"] for area in ("weights", "scratch", "scratch_fast")] == [0, 1, 2]
    assert td.compare("p.tdpkg", f"npu:{npu}").proven


@pytest.mark.parametrize(
    ("target", "options", "message"),
    [
        ("ethos-u55:dedicated-sram", [], "no mode dedicated-sram"),
        ("ethos-u65:fast", [], "unknown memory mode 'fast'"),
        ("ethos-u55", ["--accelerator-config=u99"], "unknown NPU 'u99'"),
        ("ethos-u55", ["--cop-format=COP2"], "takes only Vela's format COP1"),
    ],
)
def test_what_no_driver_takes_is_refused(target, options, message):
    with pytest.raises(td.UsageError, match=message):
        td.pack(streaming_model(), target=target, vela_options=options)


@needs_shared
@pytest.mark.parametrize("preset", ["ethos-u65", "ethos-u85"])
def test_a_budget_bounds_the_arena_and_the_fast_memory_each(scratch, preset):
    (scratch / "t.toml").write_text(f"base = '{preset}'\narena_bytes = 90000")
    memory = td.pack(MODELS / "vww_int8/model.tosa", target="t.toml", random=1).manifest["memory"]
    assert (memory["arena_bytes"], memory["fast_bytes"]) == (27648, 74480)


def test_a_budget_leaves_room_for_what_lies_beside_the_workspace():
    builder = Builder()
    x = builder.input("x", (1, 32, 32, 4), "int8")
    builder.output(convolve(builder, convolve(builder, convolve(builder, x, 64), 48)), "y")
    builder.write(
        builder.variable("kept", (20000,), "int8", initial=0), builder.constant(np.ones(20000, np.int8))
    )
    target = load_target("ethos-u55")
    fastest = td.pack(builder.build(), target=target, random=1).manifest["memory"]["arena_bytes"]
    budgeted = replace(target, arena_bytes=fastest - 1000)
    assert td.check(builder.build(), budgeted).ok
    assert td.pack(builder.build(), target=budgeted, random=1).manifest["memory"]["arena_bytes"] < fastest


def test_a_package_that_is_packed_again_keeps_velas_options():
    first = td.pack(streaming_model(), "p.tdpkg", "ethos-u55", vela_options="--memory-mode Sram_Only")
    assert first.manifest["npu"]["parts"][0]["memory_mode"] == "Sram_Only"
    assert td.pack("p.tdpkg").manifest["files"] == first.manifest["files"]
    assert td.pack("p.tdpkg", target="ethos-u55").manifest["npu"]["vela_options"] == []


def test_a_served_npu_is_a_board_like_any_other():
    td.pack(three_parts(), "p.tdpkg", "ethos-u65")
    command = [sys.executable, "-m", "tosa_deploy", "firmware", "serve", "--device", "npu:ethos-u65"]
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment) as server:
        try:
            assert td.compare("p.tdpkg", server.stdout.readline().strip()).proven
        finally:
            server.kill()


APPLICATION = """
#include <stdio.h>
#include "net.h"

bool td_link_keep_alive(void) { return true; }

int main(void)
{
    fprintf(stderr, "%s %s", NET_NPU, td_status_name(net_selftest()));
    return 0;
}
"""


def test_the_exported_c_runs_its_goldens_through_the_adapter(scratch):
    """A stateful model, in the two-file library, which finds the driver's header by itself."""
    td.pack(three_parts(), "p.tdpkg", "ethos-u65")
    cli("pack", "p.tdpkg", "--emit", "c", "-o", "net.c", status=0)
    cli("firmware", "export", ".", "--layout", "single", "--only", "p.tdpkg", status=0)
    (scratch / "main.c").write_text(APPLICATION)
    stand_in = ROOT / "firmware_stubs/ports/npu_model"
    command = ["cc", "-Wall", "-Wextra", "-Werror", "-DTD_WITHOUT_LINK", f"-I{stand_in}"]
    command += [
        f"-I{ROOT}/firmware_stubs/include",
        "main.c",
        "net.c",
        "tosa_deploy.c",
        stand_in / "td_npu_model.c",
    ]
    subprocess.run([*command, "-o", "app"], check=True)

    def said(npu):
        server = NpuServer(NPUS[npu])
        descriptor, setting = server.peripheral.descriptor, server.peripheral.setting
        run = subprocess.run(["env", setting, "./app"], pass_fds=[descriptor], capture_output=True, text=True)
        server.close()
        return run.stderr

    assert said("ethos-u65-256") == "ethos-u65-256 TD_OK"
    assert said("ethos-u65-512") == "ethos-u65-256 TD_WRONG_NPU"
