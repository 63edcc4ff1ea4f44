"""The options of the commands that take a data set."""

from argparse import ArgumentParser, ArgumentTypeError, BooleanOptionalAction

from tosa_deploy.cli import options


def _share(text: str) -> float:
    try:
        return float(text[:-1]) / 100 if text.endswith("%") else float(text)
    except ValueError:
        raise ArgumentTypeError(f"'{text}' is not a share such as 0.9 or 90%") from None


def add_data_set(parser: ArgumentParser, what: str) -> None:
    group = parser.add_argument_group(
        "data", "The samples are along the first axis, or one to a row or a file."
    )
    options.add_path(
        group,
        "--inputs",
        metavar="[NAME=]FILE",
        action="append",
        required=True,
        help=f"{what}: .npy, .npz, .bin, CSV or a folder; may be repeated, once for each input",
    )
    options.add_path(
        group,
        "--labels",
        metavar="[OUTPUT=]FILE",
        help="the right classes or values: .npy, .npz, CSV or a column's title (default: any in the inputs)",
    )
    group.add_argument(
        "--task",
        type=str.lower,
        choices=("classification", "regression"),
        help="what the labels are for (default: inferred from them)",
    )
    group.add_argument(
        "--classes",
        default=(),
        metavar="A,B,..",
        help="the classes' names, in the order of the model's output",
    )
    group.add_argument(
        "--raw-type",
        type=str.lower,
        metavar="TYPE",
        help="the element type of .bin files, such as uint8 or float32 (default: the input's)",
    )
    group.add_argument(
        "--stream",
        action=BooleanOptionalAction,
        help="keep the model's state from sample to sample (default: only where they are frames of a signal)",
    )
    group.add_argument(
        "--min-accuracy",
        type=_share,
        metavar="SHARE",
        help="exit with 1 if the accuracy is below this, such as 0.9; of two models, the second counts",
    )


def add_evaluate(parser: ArgumentParser) -> None:
    options.add_model(parser)
    options.add_path(
        parser, "other", metavar="OTHER", nargs="?", help="a second model, to compare with the first"
    )
    add_data_set(parser, "the samples")
    parser.add_argument(
        "--quantize", action="store_true", help="treat integer samples as real values, and quantize them"
    )
    parser.add_argument(
        "--top-k",
        type=options.positive_number,
        metavar="K",
        help="also give the top-K accuracy, besides the top 1, 3 and 5",
    )
    options.add_path(
        parser,
        "--target",
        metavar="PRESET|FILE",
        help="the target for two models' sizes, or the core of a gdb:// device",
    )
    options.add_optimize(parser)
    options.add_device(parser, "sim")
    options.add_report(parser, "html")


def add_quantize(parser: ArgumentParser) -> None:
    options.add_model(parser)
    options.add_path(
        parser,
        "--output",
        "-o",
        required=True,
        help="a package, or the quantized model if it has MODEL's suffix",
    )
    add_data_set(parser, "a few hundred or more typical samples")
    parser.add_argument(
        "--activations",
        type=str.lower,
        choices=("int8", "int16"),
        default="int8",
        help="int16 is more accurate, with the same int8 weights (default: int8)",
    )
    parser.add_argument("--float-io", action="store_true", help="keep the inputs and outputs in float")
    parser.add_argument(
        "--keep-float",
        action="append",
        default=[],
        metavar="LAYER|TYPE",
        help="leave this layer, or every operator of this type, in float; may be repeated",
    )
    options.add_path(
        parser, "--target", metavar="PRESET|FILE", help="the package's target, such as cortex-m4"
    )
    options.add_packing(parser)
    options.add_optimize(parser)
    options.add_device(parser, "sim, with the cost counted on an emulated board")
    parser.set_defaults(device=None)
    options.add_report(parser, "html", has_output=True)
