"""A decoded operation: what it touches, which is known before it runs, and how to run it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from tosa_deploy.npu.model.feature_maps import FeatureMap
from tosa_deploy.npu.model.memory import Integers, Memory, Span
from tosa_deploy.npu.model.output import Output


@dataclass(frozen=True)
class Step:
    reads: Sequence[Span]
    writes: Sequence[Span]
    execute: Callable[[Memory], None]


def kernel_step(
    inputs: Sequence[FeatureMap],
    streams: Sequence[Span],
    compute: Callable[[Memory], Integers],
    output: Output,
) -> Step:
    reads = [span for ifm in inputs for span in ifm.spans] + list(streams)
    if output.table:
        reads.append(output.table)
    return Step(reads, output.ofm.spans, lambda memory: output.store(memory, compute(memory)))
