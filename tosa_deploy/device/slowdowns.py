"""Finds why steps are slower than the firmware's best kernels would be."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from tosa_deploy.compiler import abi, compile_graph
from tosa_deploy.compiler.emit.timing import shares
from tosa_deploy.compiler.passes.unfused import reasons_unfused
from tosa_deploy.compiler.program import Program, Work
from tosa_deploy.device.payload import missing_kernels
from tosa_deploy.device.profile import Slowdown
from tosa_deploy.graph import Graph, Operator
from tosa_deploy.graph.macs import operator_macs
from tosa_deploy.link.description import Backend
from tosa_deploy.spec.cores import Optimize, lacks_fpu
from tosa_deploy.spec.elements import Element

_FLOATS = {Element.FP32, Element.FP16, Element.BF16}
_WIDE = {Element.INT32, Element.INT48}
_GENERAL = (abi.MAP, abi.FOLD, abi.RESCALE, abi.MVE_LONE_RESCALE)
_LANES = {"portable": 4, "dsp": 4, "helium": 8}
_COSTLY_RATIO = 1.5
"""Few channels are reported only where a MAC costs this many times as much as in the model's best layer."""


def find_slowdowns(
    graph: Graph, program: Program, backend: Backend, optimize: Optimize, core: str, counts: Sequence[int]
) -> list[tuple[Slowdown, ...]]:
    """For each step, given what the device counted for it."""
    finder = _Finder(graph, program, backend, optimize, core)
    parts = [list(zip(step.work, shares(step.work), strict=True)) for step in program.steps]
    rates = (
        count * share / work.products
        for step, calls, count in zip(program.steps, parts, counts, strict=True)
        for work, share in calls
        if work.products and _layer(work) and not step.operators[0].blocks
    )
    costly_rate = _COSTLY_RATIO * min(rates, default=0)
    found = []
    for step, calls, count in zip(program.steps, parts, counts, strict=True):
        totals: dict[Slowdown, float] = defaultdict(float)
        for work, share in calls if step.npu_part is None else ():
            if slowdown := finder.of_call(work, is_costly=count * share > costly_rate * work.products):
                totals[slowdown] += share
        ranked = sorted(totals.items(), key=lambda item: -item[1])
        found.append(tuple(replace(one, share=min(share, 1)) for one, share in ranked))
    return found


@dataclass
class _Finder:
    graph: Graph
    program: Program
    backend: Backend
    optimize: Optimize
    core: str

    def of_call(self, work: Work, is_costly: bool) -> Slowdown | None:
        if not work.operators or work.kernel.params in (abi.NPU, abi.CUSTOM):
            return None
        if self._has_npu and work.kernel.name != "copy":
            return Slowdown("on-cpu", work.kernel.name)
        return self._of_build(work) or self._of_model(work, is_costly)

    def _of_build(self, work: Work) -> Slowdown | None:
        """What another mode, or other firmware, would mend. The graph is compiled so, to be sure."""
        if self.optimize == "none":
            return Slowdown("not-optimized")
        if (better := self._with_every_kernel.get(work.operators[0])) and better.kernel in self._missing:
            return Slowdown("missing-kernel", better.kernel.name)
        quick = self._for_speed.get(work.operators[0])
        if quick and quick.scratch > work.scratch and _is_quicker(quick, work):
            return Slowdown("no-scratch")
        return None

    def _of_model(self, work: Work, is_costly: bool) -> Slowdown | None:
        if work.kernel.params in (abi.COPY, abi.INDEXED):
            return Slowdown("copies", work.operators[0].name)
        layer = _layer(work)
        if layer and work.kernel.params is abi.CONVOLVE:
            reason = self._refusals.get(
                layer, f"no fused kernel takes {layer.name} of {layer.inputs[0].element}"
            )
            return Slowdown("unfused", reason)
        elements = {tensor.element for one in work.operators for tensor in (*one.inputs[:1], *one.outputs)}
        if elements & _FLOATS and lacks_fpu(self.core):
            return Slowdown("no-fpu", self.core)
        if elements & _FLOATS and self._is_quantized:
            return Slowdown("float-work", work.operators[0].name)
        if elements & _FLOATS:
            return Slowdown("float-model") if self._has_layers else None
        if elements & _WIDE and work.kernel.params in _GENERAL and self._is_quantized:
            return Slowdown("int32-work", work.operators[0].name)
        if work.has_wide_weights and self.program.backend != "portable":
            return Slowdown("uint8-weights")
        is_product = work.products and (layer or work.kernel.params is abi.PRODUCTS)
        if is_product and self.program.backend != "portable" and "portable" in work.kernel.backends:
            return Slowdown("no-simd", work.kernel.name)
        if layer and is_costly and (channels := _channels(layer)) < _LANES[self.program.backend]:
            return Slowdown("few-channels", str(channels))
        return None

    @cached_property
    def _has_npu(self) -> bool:
        return abi.KERNELS["npu"] in self.program.kernels

    @cached_property
    def _has_layers(self) -> bool:
        return any(map(operator_macs, self.graph.main.walk()))

    @cached_property
    def _is_quantized(self) -> bool:
        """Whether most MACs are of integers."""
        layers = filter(operator_macs, self.graph.main.walk())
        return sum(operator_macs(one) * (-1 if one.inputs[0].element in _FLOATS else 1) for one in layers) > 0

    @cached_property
    def _refusals(self) -> dict[Operator, str]:
        return reasons_unfused(self.graph)

    @cached_property
    def _missing(self) -> set[abi.Kernel]:
        return {kernel for kernel in missing_kernels(self.backend) if self.program.backend in kernel.backends}

    @cached_property
    def _with_every_kernel(self) -> dict[Operator, Work]:
        is_whole = self._missing <= {abi.KERNELS["npu"], abi.KERNELS["custom"]}
        return {} if is_whole else self._compiled(self.optimize, set())

    @cached_property
    def _for_speed(self) -> dict[Operator, Work]:
        return self._compiled("speed", self._missing) if self.optimize == "memory" else {}

    def _compiled(self, optimize: Optimize, missing: set[abi.Kernel]) -> dict[Operator, Work]:
        if self._has_npu:
            return {}
        steps = compile_graph(self.graph, self.backend.kernel_core, optimize, missing).steps
        return {operator: work for step in steps for work in step.work for operator in work.operators}


def _is_quicker(one: Work, other: Work) -> bool:
    if one.cycles and other.cycles and one.products and other.products:
        return one.cycles / one.products < 0.9 * other.cycles / other.products
    return one.kernel is not other.kernel or one.scratch >= 2 * other.scratch


def _layer(work: Work) -> Operator | None:
    return next(filter(operator_macs, work.operators), None)


def _channels(layer: Operator) -> int:
    """The fewer of its input's and its output's."""
    return min(layer.inputs[0].shape[-1], layer.outputs[0].shape[-1])
