"""pack."""

import os
import sys
from argparse import Namespace
from pathlib import Path

from tosa_deploy import package
from tosa_deploy.cli.common import model_from, target_from
from tosa_deploy.comparator.comparison import compare
from tosa_deploy.comparator.inputs import DEFAULT_RANDOM
from tosa_deploy.comparator.tolerance import Tolerance
from tosa_deploy.device.simulator import SimulatorDevice
from tosa_deploy.files import file_name, write_file
from tosa_deploy.model_file import model_name
from tosa_deploy.regression.stimulus import Stimulus
from tosa_deploy.report import render
from tosa_deploy.report.comparison import comparison_document
from tosa_deploy.report.contents import package_document
from tosa_deploy.sim.custom import can_simulate


def pack(options: Namespace) -> int:
    file = model_from(options)
    target = target_from(options, file, options.target, to_pack=True)
    stimulus = Stimulus(
        options.inputs, options.random, options.seed, options.quantize, expected=options.expected
    )
    is_simulated = can_simulate(file.runnable)
    has_vectors = (
        options.inputs or options.random or options.expected or (file.package and file.package.golden.inputs)
    )
    vectors = stimulus.gather(file, DEFAULT_RANDOM) if is_simulated or has_vectors else None
    if vectors and options.expected and is_simulated:
        # Goldens that the graph itself does not give would fail on every device.
        result = compare(SimulatorDevice().load(file.runnable), "sim", vectors, Tolerance())
        if not result.agrees:
            sys.stdout.write(render(comparison_document(file.path, result), "text"))
            return 1
    expected = vectors.outputs if vectors and (options.expected or not is_simulated) else None
    content = package.pack(
        file.runnable,
        target,
        optimize=file.optimize(options.optimize),
        inputs=vectors.inputs if vectors else None,
        vela_options=options.vela_option,
        expected=list(expected.values.values()) if expected else None,
    )
    packed = package.read_package(content, options.output)
    if options.emit == "c":
        path = Path(options.output)
        if path.is_dir() or options.output.endswith(("/", os.sep)):
            path /= file_name(model_name(file.path))
        written = " and ".join(map(str, package.write_c(packed, path)))
    else:
        write_file(written := options.output, content)
    sys.stdout.write(render(package_document(written, packed.manifest), "text"))
    return 0
