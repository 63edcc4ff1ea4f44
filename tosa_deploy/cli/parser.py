"""The commands and their options. Nothing heavy is imported here."""

from argparse import ArgumentParser, RawDescriptionHelpFormatter, _SubParsersAction
from typing import TypeAlias

from tosa_deploy.cli import data_parsers, options
from tosa_deploy.version import __version__

Commands: TypeAlias = "_SubParsersAction[ArgumentParser]"

_EPILOG = """\
example:
  tosa-deploy compare model.tflite --device qemu:cortex-m4 --random 10

exit status:
  0 all is well, 1 findings or mismatches, 2 bad usage or unreadable input,
  3 device or link failure, 4 a fault in tosa-deploy itself"""


def build_parser(command: str | None = None) -> ArgumentParser:
    """Given a command, it leaves out most others, which take as long to set up as a small model to read."""
    parser = ArgumentParser(
        "tosa-deploy",
        description="Take a .tflite, ONNX or TOSA model to a microcontroller or NPU,\n"
        "and prove that it computes the right thing there.",
        epilog=_EPILOG,
        formatter_class=RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=f"tosa-deploy {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    groups = {
        _add_model_commands: ("check", "convert", "inspect"),
        _add_device_commands: ("run", "compare", "profile"),
        _add_data_commands: ("evaluate", "quantize"),
        _add_pack_command: ("pack",),
        _add_regression_commands: ("test", "conformance"),
        _add_firmware_commands: ("firmware",),
        _add_host_commands: ("devices", "completion"),
    }
    for add in [add for add, names in groups.items() if command in names] or groups:
        add(commands)
    return parser


def _parser(commands: Commands, name: str, summary: str, example: str) -> ArgumentParser:
    return commands.add_parser(
        name,
        help=summary,
        description=f"{summary[0].upper()}{summary[1:]}.",
        epilog=f"example:\n  tosa-deploy {example}",
        formatter_class=RawDescriptionHelpFormatter,
        # A prefix that works today would break when a later release adds an option.
        allow_abbrev=False,
    )


def _command(commands: Commands, handler: str, summary: str, example: str) -> ArgumentParser:
    """`handler` is `module:function`, and the function has the command's name."""
    parser = _parser(commands, handler.partition(":")[2], summary, example)
    parser.set_defaults(handler=handler)
    parser.add_argument(
        "--verbose", "-v", action="store_true", help="log everything, serial frames in hex too"
    )
    parser.add_argument("--quiet", "-q", action="store_true", help="no notes or progress")
    return parser


def _add_model_commands(commands: Commands) -> None:
    check = _command(
        commands,
        "models:check",
        "audit models against targets",
        "check kws.mlir vww.tosa --target cortex-m4 --target ethos-u55",
    )
    options.add_model(check, many=True)
    options.add_target(check, many=True)
    check.add_argument(
        "--details", action="store_true", help="list every finding, and every limit's headroom"
    )
    check.add_argument("--clock", metavar="FREQUENCY", help="the clock for the estimated times, as in 80MHz")
    options.add_report(check, "junit", "sarif", "html")

    convert = _command(
        commands,
        "models:convert",
        "check a model and write it as .tosa or MLIR",
        "convert kws.mlir -o kws.tosa",
    )
    options.add_model(convert)
    options.add_path(convert, "--output", "-o", required=True, help="a .tosa or .mlir file")
    options.add_target(convert)

    inspect = _command(
        commands,
        "models:inspect",
        "list a model's inputs, outputs, variables and operators",
        "inspect kws.tosa",
    )
    options.add_model(inspect)
    options.add_report(inspect)


def _add_data_commands(commands: Commands) -> None:
    evaluate = _command(
        commands,
        "evaluation:evaluate",
        "score a model on labelled data, or compare two models",
        "evaluate model.onnx model.tdpkg --inputs test.npy --labels labels.npy",
    )
    data_parsers.add_evaluate(evaluate)
    quantize = _command(
        commands,
        "evaluation:quantize",
        "turn a float .onnx or .tflite model into integers",
        "quantize model.onnx --inputs calibration.npy --target cortex-m4 -o model.tdpkg",
    )
    data_parsers.add_quantize(quantize)


def _add_pack_command(commands: Commands) -> None:
    pack = _command(
        commands,
        "pack:pack",
        "check, compile and bundle a model with golden vectors",
        "pack kws.tflite --target cortex-m4 -o kws.tdpkg",
    )
    options.add_model(pack)
    options.add_path(
        pack, "--output", "-o", required=True, help="the package or, for --emit c, the .c file or its folder"
    )
    pack.add_argument(
        "--emit",
        type=str.lower,
        choices=("package", "c"),
        default="package",
        help="c writes the model as arrays and functions, to run from flash with no host",
    )
    pack.add_argument(
        "--shared-arena",
        action="store_true",
        help="with --emit c: keep only the model's state, and take turns with other models in one arena",
    )
    options.add_packing(pack)
    options.add_optimize(pack)
    options.add_dump_passes(pack)
    options.add_target(pack)
    options.add_inputs(pack, "They become the golden vectors. The default is --random 4.")
    options.add_tensor_files(pack, "--expected", "golden outputs, in place of the simulator's")


def _add_device_commands(commands: Commands) -> None:
    run = _command(
        commands,
        "running:run",
        "run a model and write its outputs",
        "run kws.tosa --inputs in.npz -o out.npz",
    )
    options.add_path(run, "--output", "-o", help=".npz, .npy or raw .bin (default: print the outputs)")
    run.add_argument("--dequantize", action="store_true", help="give float outputs, with the model's scales")

    compare = _command(
        commands,
        "running:compare",
        "run a model on a device, and find the first wrong layer if it is wrong",
        "compare kws.tosa --device /dev/ttyACM0 --random 10",
    )
    options.add_tensor_files(compare, "--expected", "the right outputs (default: the simulator's)")
    compare.add_argument(
        "--against",
        metavar="sim|source|FILE",
        default="sim",
        help="source compares with a .tflite or ONNX file's own runtime; for Vela's .tflite file, "
        "name the file that Vela was given (default: sim)",
    )
    options.add_failures(compare)
    profile = _command(
        commands,
        "running:profile",
        "measure each operator's cost and the memory used",
        "profile kws.tosa --device qemu:cortex-m55 --report kws.html",
    )
    defaults = (
        (run, "sim", "The default is a package's golden inputs."),
        (compare, "host", "The default is a package's golden vectors, or else --random 4."),
        (
            profile,
            "host",
            "The first is measured. The default is a package's golden inputs, or else --random 1.",
        ),
    )
    for parser, device, inputs in defaults:
        options.add_model(parser)
        options.add_optimize(parser)
        options.add_device(parser, device)
        options.add_inputs(parser, inputs)
        options.add_target(parser)
    for parser in (run, compare):
        options.add_state(parser)
        options.add_tolerance(parser)
    options.add_report(compare, "junit", "html")
    profile.add_argument(
        "--clock", metavar="FREQUENCY", help="the clock that turns cycles into milliseconds, as in 80MHz"
    )
    profile.add_argument(
        "--flash-wait-states",
        type=options.whole_number,
        metavar="N",
        help="estimate cycles with code and weights in flash that waits this long (default: 0)",
    )
    options.add_dump_passes(profile)
    options.add_report(profile, "html")


def _add_regression_commands(commands: Commands) -> None:
    test = _command(
        commands,
        "regression:test",
        "run a regression suite on devices",
        "test suite.toml -d qemu:cortex-m4 -d qemu:cortex-m55 --report report.html",
    )
    options.add_path(test, "suite", metavar="SUITE", help="a TOML file")
    test.add_argument("--record", action="store_true", help="first write the goldens, from the simulator")
    options.add_path(test, "--baseline", help="fail where a cost has grown since this was saved")
    options.add_path(test, "--save-baseline", help="save this run's costs, if it passes")
    options.add_device(test, None)
    options.add_core(test)

    conformance = _command(
        commands,
        "regression:conformance",
        "run a folder of Arm's conformance tests on a device",
        "conformance conformance/operators --device qemu:cortex-m4",
    )
    options.add_path(conformance, "folder", metavar="DIR", help="searched for desc.json and case.json files")
    options.add_device(conformance, "host")
    options.add_core(conformance)
    options.add_failures(test)
    for parser in (test, conformance):
        options.add_report(parser, "junit", "html")


def _add_firmware_commands(commands: Commands) -> None:
    group = _parser(
        commands, "firmware", "build, export or boot the device's side", "firmware export third_party/tosa"
    )
    actions = group.add_subparsers(title="commands", metavar="COMMAND", required=True)
    build = _command(
        actions,
        "firmware_commands:build",
        "build an image for a known board",
        "firmware build --device qemu:stm32f405 --only kws.tosa -o firmware.elf",
    )
    options.add_path(build, "--output", "-o", help="the ELF file (default: print its place in the cache)")
    export = _command(
        actions,
        "firmware_commands:export",
        "write the sources for a build of your own",
        "firmware export third_party/tosa --only kws.tosa",
    )
    options.add_path(export, "folder", metavar="DIR")
    export.add_argument(
        "--layout",
        type=str.lower,
        choices=("tree", "single", "arduino", "zephyr", "esp-idf"),
        default="tree",
        help="tree (the default) has a CMake target and a template port; single is tosa_deploy.c and"
        " tosa_deploy.h; the others add a platform's manifest and a serial agent to those two",
    )
    options.add_path(
        export,
        "--target",
        metavar="PRESET|FILE",
        help="for the tree layout: choose the kernels and flags of its core, such as cortex-m7",
    )
    serve = _command(
        actions,
        "firmware_commands:serve",
        "boot an emulated board and print its pyserial URL",
        "firmware serve --device qemu:cortex-m4",
    )
    serve.add_argument(
        "--port", type=options.whole_number, default=0, help="the TCP port on loopback (default: a free one)"
    )
    for parser in (build, export, serve):
        options.add_path(
            parser,
            "--only",
            metavar="MODEL",
            action="extend",
            nargs="+",
            default=[],
            help="keep only the kernels that these models need",
        )
        options.add_optimize(parser)
    for parser in (build, serve):
        parser.add_argument(
            "--device",
            "-d",
            metavar="D",
            default="host",
            help="host, qemu:BOARD or, to serve, npu:NAME (default: host)",
        )
        options.add_path(parser, "--link", metavar="MODEL", help="link this model's program into the image")
        parser.add_argument(
            "--arena-bytes", type=options.whole_number, metavar="N", help="an arena of exactly this size"
        )
        options.add_path(
            parser, "--source", action="append", default=[], help="a C file with back ends or CUSTOM kernels"
        )
        parser.add_argument(
            "--compiler", metavar="PROGRAM", help="a gcc or a clang (default: the best one installed)"
        )


def _add_host_commands(commands: Commands) -> None:
    devices = _command(
        commands, "host:devices", "list serial ports and built-in devices", "devices --format json"
    )
    options.add_report(devices)
    completion = _command(
        commands,
        "host:completion",
        "print a shell's completion script",
        "completion bash >> ~/.bash_completion",
    )
    completion.add_argument("shell", type=str.lower, choices=("bash", "zsh"))
