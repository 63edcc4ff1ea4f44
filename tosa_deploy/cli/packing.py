"""pack."""

import sys
from argparse import Namespace

from tosa_deploy import package
from tosa_deploy.cli.common import model_from, target_from
from tosa_deploy.compare.comparison import compare
from tosa_deploy.compare.tolerance import Tolerance
from tosa_deploy.device.simulator import SimulatorDevice
from tosa_deploy.files import write_file
from tosa_deploy.regression.stimulus import DEFAULT_RANDOM, Stimulus
from tosa_deploy.report import render
from tosa_deploy.report.comparison import comparison_document
from tosa_deploy.report.contents import package_document


def pack(options: Namespace) -> int:
    file = model_from(options)
    target = target_from(options, file, options.target, to_pack=True)
    stimulus = Stimulus(
        options.inputs, options.random, options.seed, options.quantize, expected=options.expected
    )
    vectors = stimulus.gather(file, DEFAULT_RANDOM)
    if options.expected:
        # Goldens that the graph itself does not give would fail on every device.
        result = compare(SimulatorDevice().load(file.runnable), "sim", vectors, Tolerance())
        if not result.passed:
            sys.stdout.write(render(comparison_document(file.path, result), "text"))
            return 1
    content = package.pack(
        file.runnable,
        target,
        optimize=file.optimize(options.optimize),
        inputs=vectors.inputs,
        vela_options=options.vela_option,
        expected=list(vectors.outputs.values.values()) if options.expected and vectors.outputs else None,
    )
    packed = package.read_package(content, options.output)
    if options.emit == "c":
        written = " and ".join(map(str, package.write_c(packed, options.output)))
    else:
        write_file(written := options.output, content)
    sys.stdout.write(render(package_document(written, packed.manifest), "text"))
    return 0
