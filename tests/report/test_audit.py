"""What `check` shows, and what it keeps for --details and JSON."""

import json
from pathlib import Path
from xml.etree import ElementTree

import pytest

import tosa_deploy as td
from tests.support.boards import boards
from tests.support.commands import EXAMPLE, cli
from tests.support.layers import Network
from tests.support.npu import three_parts
from tests.support.pages import read_page, text_of
from tests.support.shared import ROOT

FLOAT, INT8 = ROOT / "examples/digits/cnn.onnx", ROOT / "examples/digits.onnx"

pytestmark = pytest.mark.usefixtures("scratch")


def save_chain(path, shape=(2,), element="int32", length=5):
    builder = td.Builder()
    value = builder.input("x", shape, element)
    for _ in range(length):
        value = builder.op("ABS", value)
    builder.output(value, "y")
    td.save(builder.build(), path, target=td.Target(level="none"))


def test_a_pass_is_a_few_lines_and_the_rest_is_there_on_request():
    short, full = (cli("check", EXAMPLE, *flags, status=0).out for flags in ([], ["--details"]))
    limits = cli("check", EXAMPLE, "--format", "json").json["results"][0]["headroom"]
    assert len(short.splitlines()) == 4
    assert len(limits) > 3
    assert [name for name in limits if name in short or name not in full] == []


@pytest.mark.parametrize(("rank", "is_shown"), [(4, False), (5, True), (6, True)])
def test_headroom_is_shown_for_a_limit_that_is_near(rank, is_shown):
    save_chain("m.tosa", (1,) * rank)
    out = cli("check", "m.tosa", "--level", "8k", status=0).out
    assert ("max_rank" in out, "max_log2_size" in out) == (is_shown, False)


def test_a_float_model_has_one_cause_and_one_fix():
    command = ("check", FLOAT, "--target", "ethos-u55")
    out, count = cli(*command, status=1).out, len(cli(*command, "--format", "json").json["findings"])
    assert f"{count} findings. This model is float" in out
    assert (out.count("fix:"), out.count("needs the profile")) == (1, 3)
    assert f"quantize it: tosa-deploy quantize {FLOAT} " in out
    assert f"and {count - 3} more" in out
    assert cli(*command, "--details", status=1).out.count("needs the profile") == count


def test_a_tosa_file_is_not_sent_to_quantize_which_would_refuse_it():
    cli("convert", FLOAT, "-o", "m.tosa", status=0)
    out = cli("check", "m.tosa", "--target", "pro-int", status=1).out
    assert "quantize the .onnx or .tflite file that it came from" in out


def test_each_cause_is_counted_apart():
    builder = td.Builder()
    for name in ("first", "second", "third"):
        builder.read(builder.variable(name, (2,), "int8", initial=0))
    builder.output(builder.op("ABS", builder.op("ABS", builder.input("x", (2,), "fp32"))), "y")
    td.save(builder.build(), "m.tosa")
    out = cli("check", "m.tosa", "--target", "pro-int", status=1).out
    assert "3 findings. The target lacks the extension variable." in out
    assert "2 findings. The model does some work in floats" in out
    assert "quantize" not in out


def test_the_matrix_leads_and_each_cell_links_to_its_own_model_and_target():
    save_chain("deep.tosa", (1,) * 7)
    save_chain("near.tosa", (1,) * 6)
    save_chain("float.tosa", element="fp32")
    models, targets = (
        ["deep.tosa", "near.tosa", "float.tosa", "absent.tosa"],
        ["cortex-m4", "rv32", "pro-int"],
    )
    flags = [f"--target={target}" for target in targets]
    out = cli("check", *models, *flags, "--report", "a.html", status=2).out
    assert out.split()[:4] == ["model", *targets]
    assert "deep.tosa against cortex-m4, rv32, pro-int\n" in out
    assert "float.tosa against cortex-m4" not in out

    page = read_page("a.html")
    sections = {one.find("div").get("id"): one for one in page.findall("main/details")}
    for model, row in zip(models, page.find("main")[0].findall("table/tbody/tr"), strict=True):
        for target, link in zip(targets, row.iter("a"), strict=True):
            title = sections[link.get("href")[1:]].find("summary").text
            assert title.startswith(model)
            assert target in title or model == "absent.tosa"
    opened = [one.find("summary").text for one in sections.values() if "open" in one.attrib]
    assert [title for title in opened if "float" in title] == ["float.tosa against pro-int"]
    assert "--details" not in text_of(page)


def test_a_cell_has_the_sizes_that_pack_gives_and_a_time():
    command = ("check", INT8, "--target", "cortex-m4", "--target", "cortex-m55", "--clock", "1MHz")
    m4, m55 = (one["demands"] for one in cli(*command, "--format", "json", status=0).json["results"])
    cli("pack", INT8, "--target", "cortex-m4", "-o", "m.tdpkg", status=0)
    memory = cli("inspect", "m.tdpkg", "--format", "json").json["package"]["memory"]
    assert (m4["arena_bytes"], m4["program_bytes"]) == (memory["arena_bytes"], memory["program_bytes"])
    assert (m4["estimated_ms"], m55["estimated_ms"]) == (m4["estimated_cycles"] / 1000, None)
    out = cli(*command).out
    assert f"RAM {memory['arena_bytes'] / 1024:.1f} KiB" in out
    assert f"flash {memory['program_bytes'] / 1024:.1f} KiB" in out
    assert f"about {float(format(m4['estimated_ms'], '.2g')):.0f} ms at 1 MHz" in out
    assert "time not estimated" in out


@pytest.mark.parametrize("board", boards("qemu:cortex-m4", "qemu:cortex-m0plus"))
def test_the_time_is_near_what_profile_traces(board):
    network = Network(0, (1, 8, 8, 8)).convolution(16, (3, 3), (1, 1), "usual")
    td.save(network.depthwise(1, (3, 3), (1, 1), "usual").graph(), "m.tosa")
    with td.open_device(board) as device:
        for model in ("m.tosa", FLOAT):
            result = cli("check", model, "--target", board.removeprefix("qemu:"), "--format", "json").json
            traced = td.profile(model, device).estimated_cycles
            assert result["results"][0]["demands"]["estimated_cycles"] == pytest.approx(traced, rel=0.25)


def test_an_npu_that_leaves_work_to_the_cpu_has_only_a_least_time():
    pytest.importorskip("ethosu.vela")
    td.save(three_parts(), "m.tosa")
    out = cli("check", "m.tosa", "--target", "ethos-u55", status=0).out
    assert "estimated time   over " in out
    assert "On the CPU: 1 operator." in out


@pytest.mark.parametrize(
    ("tensor", "reason"), [(f"tensor<{2**30}xi8>", "too large"), ("tensor<2xi64>", "does not support")]
)
def test_a_model_that_conforms_but_is_not_compiled_still_passes(tensor, reason):
    Path("m.mlir").write_text(f"func.func @main(%x: {tensor}) -> {tensor} {{ return %x : {tensor} }}")
    Path("t.toml").write_text('base = "tosa-1.1"\ncore = "cortex-m4"')
    assert reason in cli("check", "m.mlir", "--target", "t.toml", status=0).out


def test_packages_for_different_targets_do_not_share_a_heading():
    save_chain("m.tosa")
    for target in ("pro-int", "tosa-1.1"):
        cli("pack", "m.tosa", "--target", target, "-o", f"{target}.tdpkg", status=0)
    cli("check", "pro-int.tdpkg", "tosa-1.1.tdpkg", "--report", "a.html", status=0)
    table = read_page("a.html").find("main/div/table")
    assert text_of(table.find("thead")).startswith("model verdict")
    assert [text_of(one).split()[2] for one in table.iter("a")] == ["pro-int", "tosa-1.1"]


def test_an_npu_package_is_audited_with_the_options_that_it_was_packed_with():
    pytest.importorskip("ethosu.vela")
    options = ("--optimize", "memory", "--vela-option=--system-config=Ethos_U55_Deep_Embedded")
    cli("pack", INT8, "--target", "ethos-u55-128", *options, "-o", "m.tdpkg", status=0)
    memory = cli("inspect", "m.tdpkg", "--format", "json").json["package"]["memory"]
    demands = cli("check", "m.tdpkg", "--format", "json").json["results"][0]["demands"]
    assert all(demands[key] == memory[key] for key in ("arena_bytes", "program_bytes"))
    assert demands["clock_hz"] == 200e6


def test_junit_and_sarif_give_a_float_model_the_same_fix():
    cli("check", FLOAT, "--target", "pro-int", "--report", "a.xml", "--report", "a.sarif", status=1)
    failure = ElementTree.parse("a.xml").find(".//failure")
    assert "This model is float" in failure.get("message")
    assert failure.text.count("fix:") == failure.text.count("fix: quantize it") == 1
    results = json.loads(Path("a.sarif").read_text())["runs"][0]["results"]
    assert len(results) == failure.text.count("needs the profile")
    assert all("fix: quantize it" in one["message"]["text"] for one in results)


def test_the_operators_that_a_target_lacks_are_named():
    builder = td.Builder()
    builder.output(builder.op("CLZ", builder.op("ABS", builder.input("x", (2,), "int32"))), "y")
    td.save(builder.build(), "m.tosa")
    Path("t.toml").write_text('dropped_operators = ["ABS", "CLZ"]')
    assert "The target lacks ABS, CLZ." in cli("check", "m.tosa", "--target", "t.toml", status=1).out


@pytest.mark.parametrize("name", ["m.tflite", "m.ONNX", "m.tdpkg"])
def test_a_failed_download_is_not_taken_for_mlir(name):
    Path(name).write_text("404: Not Found\n")
    assert "text that starts with '404: Not Found', not a binary" in cli("check", name, status=2).err
