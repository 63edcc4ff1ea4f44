"""Options that several commands share."""

import argparse
import json
import math
import re
from argparse import ArgumentParser, ArgumentTypeError
from contextlib import suppress
from typing import Any

from tosa_deploy.report_formats import REPORT_SUFFIXES

MODEL_HELP = "MLIR text, a .tosa, .tflite or .onnx file, or a package"


def add_path(parser: "ArgumentParser | argparse._ActionsContainer", *names: str, **settings: Any) -> None:
    """An argument that the shell completes as a file name."""
    action = parser.add_argument(*names, **{"metavar": "FILE", **settings})
    vars(action)["complete"] = {"bash": "_shtab_compgen_files", "zsh": "_files"}


def whole_number(text: str) -> int:
    if not re.fullmatch(r"\d[\d_,]{0,24}", text.strip(), re.ASCII):
        raise ArgumentTypeError(f"'{text}' is not a whole number")
    return int(re.sub("[_,]", "", text))


def positive_number(text: str) -> int:
    if (number := whole_number(text)) < 1:
        raise ArgumentTypeError("it must be 1 or more")
    return number


def _tolerance(text: str) -> float:
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    if not 0 <= value < math.inf:
        raise ArgumentTypeError(f"'{text}' is not a number of 0 or more")
    return value


def _named_shape(text: str) -> tuple[str, tuple[int, ...]]:
    match = re.fullmatch(r"(.+)=\[?(\d{1,18}(?:[x,] ?\d{1,18})*)\]?", text, re.IGNORECASE | re.ASCII)
    if not match:
        raise ArgumentTypeError(f"'{text}' is not of the form NAME=4x49x10x1")
    return match[1], tuple(map(int, re.findall(r"\d+", match[2])))


def named_text(text: str) -> tuple[str, str]:
    name, _, value = text.partition("=")
    if not (name and value):
        raise ArgumentTypeError(f"'{text}' must have a name, then =, then what goes with it")
    return name, value


def _named_value(text: str) -> tuple[str, object]:
    """What is not numbers is a file's name."""
    name, value = named_text(text)
    for reading in (int, float, json.loads, lambda numbers: json.loads(f"[{numbers}]")):
        with suppress(ValueError, RecursionError):
            return name, reading(value.lower())
    return name, value


class ByName(argparse.Action):
    """Gathers NAME=... arguments in a dict. The last for a name holds."""

    def __call__(
        self, parser: ArgumentParser, namespace: argparse.Namespace, pair: Any, _: Any = None
    ) -> None:
        setattr(namespace, self.dest, {**(getattr(namespace, self.dest) or {}), pair[0]: pair[1]})


def add_model(parser: ArgumentParser, many: bool = False) -> None:
    """Each option's `dest` is a key of `ModelOptions`."""
    add_path(parser, "model", metavar="MODEL", nargs="+" if many else None, help=MODEL_HELP)
    parser.add_argument(
        "--entry", metavar="FUNCTION", help="the function to use (default: main, or the only one)"
    )
    parser.add_argument(
        "--shape",
        dest="shapes",
        type=_named_shape,
        action=ByName,
        metavar="NAME=DxD",
        help="the shape of a dynamic input (default: a batch of 1)",
    )
    parser.add_argument(
        "--fix",
        type=_named_value,
        action=ByName,
        metavar="NAME=VALUE",
        help="make an input a constant: a number, a list such as 1,2,3, or an .npy file; may be repeated",
    )
    parser.add_argument(
        "--state-pair",
        dest="state_pairs",
        type=named_text,
        action=ByName,
        metavar="IN=OUT",
        help="make a variable of an input and the output that gives its next value; may be repeated",
    )
    parser.add_argument(
        "--scale",
        dest="scales",
        type=_named_value,
        action=ByName,
        metavar="NAME=SCALE[,ZERO]",
        help="the scale and zero point of an integer input or output that has none; may be repeated",
    )
    parser.add_argument(
        "--rename",
        type=named_text,
        action=ByName,
        metavar="OLD=NEW",
        help="another name for an input, an output or a variable; may be repeated",
    )
    parser.add_argument(
        "--approximate",
        type=lambda text: text.split(","),
        action="extend",
        metavar="KIND,...",
        help="import a .tflite file with cheaper, inexact forms: quantize, activations, rounding or all",
    )


def add_target(parser: ArgumentParser, many: bool = False) -> None:
    group = parser.add_argument_group(
        "target",
        "Flags override --target, which overrides the module's tosa.target_env.\n"
        "The default is TOSA 1.0 at level 8k, with every profile and extension.",
    )
    add_path(
        group,
        "--target",
        metavar="PRESET|FILE",
        action="append" if many else "store",
        help="a preset, such as cortex-m4 or ethos-u55, or a TOML file"
        + ("; may be repeated" if many else ""),
    )
    group.add_argument("--level", metavar="8k|none")
    group.add_argument("--profile", action="append", metavar="P,..", help="pro-int, pro-fp")
    group.add_argument(
        "--extension", action="append", metavar="E,..", help="such as int16,variable; or all, or none"
    )
    group.add_argument("--spec", metavar="1.0|1.1")
    group.add_argument(
        "--strict",
        action="store_true",
        default=None,
        help="refuse what common tools write but the specification lacks",
    )
    group.add_argument(
        "--validate-function-signature",
        action=argparse.BooleanOptionalAction,
        help="judge functions' arguments and results (default: on)",
    )
    group.add_argument(
        "--allow-invalid-op-datatype-combinations",
        action="store_true",
        default=None,
        help="pass operators on types that no profile or extension lists",
    )


def add_optimize(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--optimize",
        type=str.lower,
        choices=("speed", "memory", "none"),
        help="what the compiler aims for (default: speed); none runs each operator as written",
    )


def add_packing(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--no-source-check",
        dest="source_check",
        action="store_false",
        help="do not compare a .tflite or ONNX model with its own runtime",
    )
    parser.add_argument(
        "--vela-option",
        action="append",
        default=[],
        metavar="OPTION",
        help="passed to Vela, as in --vela-option=--memory-mode=Shared_Sram; may be repeated",
    )


def add_dump_passes(parser: ArgumentParser) -> None:
    add_path(parser, "--dump-passes", metavar="DIR", help="write the compiler's IR there after each pass")


def add_device(parser: ArgumentParser, default: str | None) -> None:
    """Without a default, --device may be repeated."""
    group = parser.add_argument_group("device")
    group.add_argument(
        "--device",
        "-d",
        metavar="D",
        default=default,
        action="store" if default else "append",
        help="sim, ref, source, host, qemu:BOARD, npu:NAME, gdb://HOST:PORT, a serial port or a pyserial URL "
        + (f"(default: {default})" if default else "(may be repeated; default: the suite's own)"),
    )
    group.add_argument(
        "--baud", type=positive_number, default=115200, help="the speed of a serial port (default: 115200)"
    )
    group.add_argument(
        "--timeout",
        type=float,
        metavar="SECONDS",
        help="how long a silent device is waited for (default: 10); one that is computing is not silent",
    )
    group.add_argument(
        "--reset",
        type=str.lower,
        choices=("none", "dtr", "rts"),
        default="none",
        help="pulse this line first, to reset the board",
    )
    group.add_argument("--backend", metavar="NAME", help="which of the firmware's back ends runs the graph")
    group.add_argument(
        "--ram",
        action="append",
        metavar="ADDRESS:SIZE",
        help="RAM for gdb://, as 0x20000000:192K; may be repeated (default: from the server's memory map)",
    )


def add_core(parser: ArgumentParser) -> None:
    """For a command that has no other use for a target."""
    parser.add_argument(
        "--target", metavar="CORE", help="the core of a gdb:// device (default: ask the chip)"
    )


def add_inputs(parser: ArgumentParser, default: str) -> None:
    group = parser.add_argument_group(
        "inputs", f"An extra leading axis means consecutive invocations.\n{default}"
    )
    source = group.add_mutually_exclusive_group()
    add_tensor_files(source, "--inputs", ".npz, .npy or raw .bin")
    source.add_argument("--random", type=positive_number, metavar="N", help="N seeded random invocations")
    group.add_argument("--seed", type=whole_number, default=0, help="for --random (default: 0)")
    group.add_argument("--quantize", action="store_true", help="convert float files with the model's scales")


def add_tensor_files(
    parser: "ArgumentParser | argparse._ActionsContainer", name: str, help_text: str
) -> None:
    add_path(
        parser, name, metavar="[NAME=]FILE", action="append", default=[], help=f"{help_text}; may be repeated"
    )


def add_state(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("state", "Files are keyed by variable name or uid.")
    add_path(group, "--state", help="the variables' values before the first invocation")
    add_path(group, "--save-state", help="write their values after the last invocation")
    add_path(group, "--expected-state", help="their values after each invocation, or after the last")


def add_tolerance(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--atol",
        type=_tolerance,
        help="absolute tolerance, in place of the default; for integers, in least significant bits",
    )
    parser.add_argument(
        "--rtol", type=_tolerance, help="relative tolerance for floats, in place of the default"
    )


def add_failures(parser: ArgumentParser) -> None:
    help_text = "where to write what reproduces a mismatch (default: %(default)s)"
    add_path(parser, "--failures", metavar="DIR", default="tosa-failures", help=help_text)


def add_report(parser: ArgumentParser, *formats: str, has_output: bool = False) -> None:
    """-o is short for --report, unless the command `has_output` of its own."""
    group = parser.add_argument_group("report")
    choices = ("text", "json", *formats)
    suffixes = ", ".join(
        suffix for suffix, name in REPORT_SUFFIXES.items() if name in choices and suffix != ".htm"
    )
    group.add_argument(
        "--format",
        type=str.lower,
        choices=choices,
        default="text",
        help="the format of the report on stdout (default: text)",
    )
    add_path(
        group,
        *(["--report"] if has_output else ["--report", "-o"]),
        action="append",
        default=[],
        help=f"also write the report here, in the format of the suffix: {suffixes}; may be repeated",
    )
    parser.set_defaults(formats=choices)
