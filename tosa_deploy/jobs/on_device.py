"""Running, comparing and profiling one model on one device."""

from dataclasses import dataclass
from typing import Unpack

from tosa_deploy.comparator.comparison import judge_run
from tosa_deploy.comparator.inputs import DEFAULT_RANDOM
from tosa_deploy.comparator.original import expecting_original
from tosa_deploy.comparator.tolerance import Tolerance
from tosa_deploy.comparator.vectors import Results, Values, execute
from tosa_deploy.device.base import Device
from tosa_deploy.device.estimates import Conditions
from tosa_deploy.errors import UsageError
from tosa_deploy.files import PathLike
from tosa_deploy.formats.tensors import Invocations, write_state, write_tensors
from tosa_deploy.graph import Graph
from tosa_deploy.graph.npu_operator import has_streams
from tosa_deploy.jobs.arguments import (
    ModelLike,
    RunOptions,
    TargetLike,
    Tensors,
    as_stimulus,
    model_to_run,
    using,
)
from tosa_deploy.jobs.results import CompareResult, ProfileResult
from tosa_deploy.model_file import model_name
from tosa_deploy.model_options import split_options
from tosa_deploy.regression.failures import Explanation, explain, failure_folder
from tosa_deploy.spec.cores import Optimize


def compare(
    model: ModelLike,
    device: str | Device = "host",
    *,
    inputs: Tensors | None = None,
    random: int | None = None,
    seed: int = 0,
    quantize: bool = False,
    expected: Tensors | None = None,
    against: PathLike = "sim",
    state: Tensors | None = None,
    expected_state: Tensors | None = None,
    save_state: PathLike | None = None,
    atol: float | None = None,
    rtol: float | None = None,
    optimize: Optimize | None = None,
    target: TargetLike | None = None,
    failures: PathLike | None = None,
    layers: bool = False,
    **options: Unpack[RunOptions],
) -> CompareResult:
    """Run a model on a device, and hold its outputs and state against the simulator's or the expected ones.

    A mismatch is a result, not an exception. What reproduces it is written under `failures`, if that is
    given. With `layers`, each layer's error is measured even if nothing is wrong, for the HTML report.
    `against` is "sim", "source" or, for a .tflite file that Vela wrote, the file that it was given.
    """
    for_model, for_device = split_options(options)
    stimulus = as_stimulus(inputs, random, seed, quantize, expected, state, expected_state)
    tolerance, file = Tolerance(atol, rtol), model_to_run(model, target, for_model)
    file.protect(save_state)
    is_original = has_streams(file.graph) and str(against).lower() not in ("sim", "source")
    against_source = not is_original and stimulus.is_against_source(str(against))
    mode, vectors = file.optimize(optimize), stimulus.gather(file, DEFAULT_RANDOM)
    if is_original:
        if expected is not None or state is not None:
            raise UsageError("the original takes no expected values, and starts from its own state")
        vectors = expecting_original(model_to_run(against, None, for_model).runnable, file.runnable, vectors)
    with using(device, for_device, target) as opened:
        loaded = file.load_on(opened, mode)
        comparison = file.compare(loaded, opened.name, vectors, tolerance, mode, against_source)
        _save_state(save_state, file.runnable, comparison.results)
        explanation = Explanation()
        if layers or not comparison.agrees:
            folder = failure_folder(failures, model_name(file.path), opened.name)
            explanation = explain(comparison, opened, loaded, mode, folder)
    return CompareResult(file.path, comparison, explanation)


def profile(
    model: ModelLike,
    device: str | Device = "host",
    *,
    inputs: Tensors | None = None,
    random: int | None = None,
    seed: int = 0,
    quantize: bool = False,
    optimize: Optimize | None = None,
    target: TargetLike | None = None,
    dump_passes: PathLike | None = None,
    clock: str | float | None = None,
    flash_wait_states: int | None = None,
    **options: Unpack[RunOptions],
) -> ProfileResult:
    """Measure each step of the first invocation, and the memory that it uses.

    On an emulated Cortex-M4 or M0+ it also estimates cycles, for flash with `flash_wait_states`. A `clock`,
    in hertz or as "80MHz", turns cycles into milliseconds.
    """
    conditions = Conditions.of(clock, flash_wait_states)
    for_model, for_device = split_options(options)
    stimulus, file = as_stimulus(inputs, random, seed, quantize), model_to_run(model, target, for_model)
    mode, vectors = file.optimize(optimize), stimulus.gather(file, default_random=1)
    with using(device, for_device, target) as opened:
        if dump_passes is not None:
            opened.dump_passes(dump_passes, file.runnable, mode)
        measured = file.load_on(opened, mode).profile(vectors.inputs[0]).under(conditions)
    advice = "cycles are estimated on qemu:cortex-m4, qemu:stm32f405 and qemu:cortex-m0plus"
    if clock is not None and measured.estimated_ms is None:
        raise UsageError(f"{opened.name} gave no cycles for a clock to turn into time; {advice}")
    if flash_wait_states is not None and measured.estimated_cycles is None:
        raise UsageError(f"{opened.name} gave no estimate for flash wait states to change; {advice}")
    return ProfileResult(file.path, opened.name, measured)


@dataclass(frozen=True)
class Run:
    graph: Graph
    outputs: list[Values]
    state_check: CompareResult | None


def run(
    model: ModelLike,
    device: str | Device = "sim",
    *,
    inputs: Tensors | None = None,
    random: int | None = None,
    seed: int = 0,
    quantize: bool = False,
    output: PathLike | None = None,
    dequantize: bool = False,
    state: Tensors | None = None,
    expected_state: Tensors | None = None,
    save_state: PathLike | None = None,
    atol: float | None = None,
    rtol: float | None = None,
    optimize: Optimize | None = None,
    target: TargetLike | None = None,
    **options: Unpack[RunOptions],
) -> Run:
    """The job of the `run` command. It is not public, since programs have `Model.run`."""
    for_model, for_device = split_options(options)
    stimulus = as_stimulus(inputs, random, seed, quantize, None, state, expected_state)
    tolerance, file = Tolerance(atol, rtol), model_to_run(model, target, for_model)
    file.protect(output, save_state)
    graph, mode, vectors = file.runnable, file.optimize(optimize), stimulus.gather(file, default_random=None)
    with using(device, for_device, target) as opened:
        results = execute(file.load_on(opened, mode), vectors)
    if output:
        write_tensors(
            output, graph.outputs, Invocations(results.outputs, vectors.stacked), dequantize=dequantize
        )
    _save_state(save_state, graph, results)
    if expected_state is None:
        return Run(graph, results.outputs, None)
    judged = judge_run(graph, opened.name, vectors, results, tolerance, mode, with_outputs=False)
    return Run(graph, results.outputs, CompareResult(file.path, judged))


def _save_state(path: PathLike | None, graph: Graph, results: Results) -> None:
    if path and results.hidden:
        raise UsageError(
            f"cannot save the state: this device does not show the variable '{min(results.hidden)}'"
        )
    if path:
        write_state(path, graph.variables, Invocations(results.states[-1:], stacked=False))
