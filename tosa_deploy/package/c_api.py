"""A packed model's own C functions: NAME_init, NAME_run and the rest, built on td_model.h."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from tosa_deploy.compiler.emit.kernel_table import kernel_set
from tosa_deploy.compiler.emit.read_back import Needs
from tosa_deploy.compiler.program import width
from tosa_deploy.graph import Graph, Tensor
from tosa_deploy.graph.values import slots
from tosa_deploy.spec.cores import BACKENDS, CORES
from tosa_deploy.spec.elements import Element

_LONGEST_NAME = 48
_INT32 = np.iinfo(np.int32)
_FLOAT = np.finfo(np.float32)


@dataclass
class Api:
    prefix: str
    declarations: list[str] = field(default_factory=list)
    definitions: list[str] = field(default_factory=list)

    def comment(self, text: str) -> None:
        self.declarations += ["", f"/* {text} */"]

    def function(self, result: str, name: str, parameters: str, *statements: str) -> None:
        head = self._head(result, name, parameters)
        self.declarations.append(f"{head};")
        self.definitions.append(head + _body(statements))

    def inline(self, result: str, name: str, parameters: str, *statements: str) -> None:
        self.declarations.append(f"static inline {self._head(result, name, parameters)}{_body(statements)}")

    def _head(self, result: str, name: str, parameters: str) -> str:
        return f"{result}{'' if result.endswith('*') else ' '}{self.prefix}_{name}({parameters or 'void'})"


def _body(statements: Sequence[str]) -> str:
    return "\n{\n" + "".join(f"    {statement}\n" for statement in statements) + "}"


def model_api(
    prefix: str,
    graph: Graph,
    needs: Needs,
    *,
    invocations: int,
    bounded: Collection[str],
    shared_arena: bool,
    checksum: int,
) -> Api:
    """`bounded` names the outputs whose goldens have a least and a most. `checksum` is the program's."""
    api = Api(prefix)
    _refuse_other_cores(api, needs)
    _add_life_cycle(api, needs, shared_arena)
    _add_selftest(api, graph, invocations, bounded, checksum)
    for side, tensors in (("input", slots(graph.inputs)), ("output", slots(graph.outputs))):
        for index, (tensor, alias) in enumerate(zip(tensors, _aliases(tensors), strict=True)):
            _add_accessors(api, side, index, tensor, alias, f"td_{side}({prefix}_runtime(), {index})")
            if _has_helpers(tensor):
                (_add_quantizers if side == "input" else _add_dequantizers)(api, index, tensor)
    variables = [variable.as_tensor() for variable in graph.variables]
    for index, (tensor, alias) in enumerate(zip(variables, _aliases(variables), strict=True)):
        call = f"td_variable({prefix}_runtime(), {prefix.upper()}_VARIABLE_{index}_UID)"
        _add_accessors(api, "variable", index, tensor, alias, call)
    return api


def _refuse_other_cores(api: Api, needs: Needs) -> None:
    if needs.backend == "portable":
        return
    cores = ", ".join(core.name for core in CORES.values() if core.backend == needs.backend)
    start = f'#error "{api.prefix} is packed for the {needs.backend} kernels ({cores}),'
    advice = 'pack it again with this core as --target, or with no target for any core"'
    api.declarations += [
        f"#if !TD_HAS_{needs.backend.upper()}",
        f"{start} which this build cannot run: {advice}",
        f"#elif defined(TD_BUILD_CORE) && TD_BUILD_CORE != {BACKENDS.index(needs.backend)}",
        f"{start} and the runtime has others: set TD_CORE in CMake, or {advice}",
        "#endif",
    ]


def _add_life_cycle(api: Api, needs: Needs, shared_arena: bool) -> None:
    name, macro = api.prefix, api.prefix.upper()
    api.definitions += [
        kernel_set(f"{name}_kernels", needs.backend, needs.kernels, "static").rstrip(),
        f"static td_runtime {name}_loaded;\nstatic const td_model {name}_model = "
        f"{{&{name}_loaded, &{name}_kernels, {name}_program, {macro}_PROGRAM_BYTES}};",
    ]
    if shared_arena:
        scratch = "td_shared_arena.data, td_shared_arena.size"
        state = f"{name}_state" if needs.state_bytes else "NULL"
    else:
        scratch, state = f"{name}_arena + {needs.scratch_offset}u, {macro}_SCRATCH_BYTES", f"{name}_arena"
    place = "td_shared_arena, which TD_SHARED_ARENA defines" if shared_arena else f"{name}_arena"
    api.comment(f"Verifies the program and resets its state. It runs in {place}.")
    api.function(
        "td_status",
        "init",
        "",
        f"td_memory memory = {{{scratch}, {state}, {macro}_STATE_BYTES}};",
        f"return td_model_init(&{name}_model, &memory, NULL);",
    )
    api.comment("The same, in memory of your own. `options` may be NULL.")
    parameters = "const td_memory *memory, const td_options *options"
    api.function(
        "td_status", "init_with", parameters, f"return td_model_init(&{name}_model, memory, options);"
    )
    api.comment("Write every input first. The outputs last until an input in the same scratch is written.")
    api.function("td_status", "run", "", f"return td_invoke(&{name}_loaded);")
    api.comment("Gives the variables their initial values.")
    api.function("td_status", "reset", "", f"return td_model_reset(&{name}_model);")
    api.comment("For the rest of the runtime's functions.")
    api.function("td_runtime *", "runtime", "", f"return &{name}_loaded;")


def _add_selftest(api: Api, graph: Graph, invocations: int, bounded: Collection[str], checksum: int) -> None:
    name, inputs, outputs = api.prefix, [], []
    if invocations:
        inputs = [f"{name}_golden_input_{index}" for index in range(len(slots(graph.inputs)))]
        for index, tensor in enumerate(slots(graph.outputs)):
            golden = f"{name}_golden_output_{index}"
            is_bounded = tensor.name in bounded
            outputs.append(
                f"{{{golden}_least, {golden}_most, {width(tensor)}}}"
                if is_bounded
                else f"{{{golden}, {golden}, 0}}"
            )
    count = f"{name.upper()}_GOLDEN_COUNT"
    api.comment("Checks the program and runs the goldens, initialising if need be. Leaves the state reset.")
    api.function(
        "td_status",
        "selftest",
        "",
        f"static const uint8_t *const inputs[] = {{{', '.join(inputs) or 'NULL'}}};",
        f"static const td_golden_output outputs[] = {{{', '.join(outputs) or '{NULL, NULL, 0}'}}};",
        f"static const td_goldens goldens = {{{count}, inputs, outputs, {checksum:#x}u}};",
        f"td_status status = {name}_loaded.loaded ? TD_OK : {name}_init();",
        f"return status == TD_OK ? td_model_selftest(&{name}_model, &goldens) : status;",
    )


def _aliases(tensors: Sequence[Tensor]) -> Iterator[str | None]:
    """Each name as part of an identifier. None starts with a digit, as the positions do."""
    taken: set[str] = set()
    for index, tensor in enumerate(tensors):
        alias = re.sub("[^A-Za-z0-9]+", "_", tensor.name)[:_LONGEST_NAME].strip("_")
        while alias in taken:
            alias += f"_{index}"
        if alias[:1].isalpha():
            taken.add(alias)
        yield alias if alias in taken else None


def _c_type(tensor: Tensor) -> str:
    """Floats that C lacks are given as their bits."""
    if tensor.element is Element.FP32:
        return "float"
    is_signed = tensor.element.is_integer and not tensor.unsigned
    return f"{'' if is_signed else 'u'}int{8 * width(tensor)}_t"


def _add_accessors(api: Api, side: str, index: int, tensor: Tensor, alias: str | None, call: str) -> None:
    pointer = f"{'' if side == 'input' else 'const '}{_c_type(tensor)} *"
    api.comment(f"{side.capitalize()} {index}: {tensor.type_text}. NULL until the model is initialised.")
    api.inline(pointer, f"{side}_{index}", "", f"return ({pointer}){call}.data;")
    if alias:
        api.inline(pointer, f"{side}_{alias}", "", f"return {api.prefix}_{side}_{index}();")


def _greatest(tensor: Tensor) -> int:
    return tensor.element.limits(tensor.unsigned)[1]


def _has_helpers(tensor: Tensor) -> bool:
    quantization = tensor.quantization
    return bool(
        quantization
        and tensor.element.is_integer
        and _greatest(tensor) <= _INT32.max
        and float(_FLOAT.tiny) <= quantization.scale <= float(_FLOAT.max)
        and abs(quantization.zero_point) <= _INT32.max
    )


def _add_quantizers(api: Api, index: int, tensor: Tensor) -> None:
    name, macro, stored = api.prefix, f"{api.prefix.upper()}_INPUT_{index}", _c_type(tensor)
    high = _greatest(tensor)
    limits = f"{'0' if tensor.unsigned else f'-{high} - 1'}, {high}"
    value = f"td_quantize(real, {macro}_SCALE, {macro}_ZERO_POINT, {limits})"
    api.inline(stored, f"quantize_input_{index}", "float real", f"return ({stored}){value};")
    api.inline(
        "td_status",
        f"set_input_{index}",
        "const float *real",
        f"{stored} *stored = {name}_input_{index}();",
        "if (!stored) return TD_NOT_LOADED;",
        f"for (uint32_t i = 0; i < {macro}_ELEMENTS; i++)",
        f"    stored[i] = {name}_quantize_input_{index}(real[i]);",
        "return TD_OK;",
    )


def _add_dequantizers(api: Api, index: int, tensor: Tensor) -> None:
    name, macro, stored = api.prefix, f"{api.prefix.upper()}_OUTPUT_{index}", _c_type(tensor)
    value = f"td_dequantize(stored, {macro}_SCALE, {macro}_ZERO_POINT)"
    api.inline("float", f"dequantize_output_{index}", f"{stored} stored", f"return {value};")
    api.inline(
        "td_status",
        f"get_output_{index}",
        "float *real",
        f"const {stored} *stored = {name}_output_{index}();",
        "if (!stored) return TD_NOT_LOADED;",
        f"for (uint32_t i = 0; i < {macro}_ELEMENTS; i++)",
        f"    real[i] = {name}_dequantize_output_{index}(stored[i]);",
        "return TD_OK;",
    )
