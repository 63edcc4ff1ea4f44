"""The stable code of each kind of finding, with what it means and what usually fixes it."""

from typing import NamedTuple

from tosa_deploy.findings import Kind


class Code(NamedTuple):
    kind: Kind
    summary: str
    fix: str


def _error(summary: str, fix: str) -> Code:
    return Code("error", summary, fix)


def _level(summary: str, fix: str) -> Code:
    return Code("level", summary, fix)


def _target(summary: str, fix: str) -> Code:
    return Code("target", summary, fix)


_EXPORT_AGAIN = "the file is malformed: export the model again"
_SEE_TABLE = "see the operator's entry in docs/operators.md"

CODES = {
    "no-function": _error("The module has no function.", "add a function named main"),
    "duplicate-name": _error("Two functions, inputs or outputs have one name.", "rename one of them"),
    "undefined-value": _error("A value is used, but nothing in scope defines it.", _EXPORT_AGAIN),
    "cycle": _error("A value is used before it is computed.", "carry it in a variable or a WHILE_LOOP"),
    "redefined-value": _error("A value is defined twice.", "give each result its own name"),
    "captured-value": _error(
        "A region uses a value from outside it.", "pass it as an operand; `tosa-deploy convert` does that"
    ),
    "foreign-operator": _error(
        "An operator is not TOSA, or cannot be imported.",
        "replace it in the source model with operators that can be lowered to TOSA",
    ),
    "tosa-0.80": _error("A form of TOSA 0.80 has no meaning in 1.0.", "convert the model with current tools"),
    "target-env": _error("The module's `tosa.target_env` names something unknown.", "correct or remove it"),
    "function-result": _error("A function returns other types than it declares.", "make the two agree"),
    "signature-type": _error("A function takes or returns a shape.", "take and return only tensors"),
    "element-type": _error(
        "A type is not a tensor of TOSA's elements.", "use a TOSA type, such as fp32 or int8"
    ),
    "unsigned-type": _error(
        "An unsigned type is used where TOSA would read it as signed, or under a strict target.",
        "use the signless type, and RESCALE with input_unsigned or output_unsigned",
    ),
    "unranked-tensor": _error("A tensor has no rank.", "declare its shape, or give the inputs' with --shape"),
    "dimension": _error("A dimension is less than 1.", "remove the empty tensor from the model"),
    "unresolved-shape": _error("The inputs' shapes do not decide a result's.", "declare a static shape"),
    "constant-values": _error(
        "A constant's values do not match its type.", "give one value for each element"
    ),
    "arity": _error("An operator has the wrong number of operands, results or regions.", _SEE_TABLE),
    "attribute-value": _error("An attribute is missing or has an impossible value.", _SEE_TABLE),
    "operand-type": _error("Element types that must agree do not.", "insert a CAST or RESCALE"),
    "type-combination": _error(
        "No profile or extension has an operator on these types.", "CAST or RESCALE to types that it takes"
    ),
    "nonstandard": _error(
        "A strict target refuses a form that only common tools accept.", "check without --strict"
    ),
    "operand-rank": _error("An operand has the wrong rank.", "RESHAPE the operand"),
    "operand-shape": _error("Operands' shapes do not go together.", "correct the operand's shape"),
    "result-shape": _error(
        "A result's shape is not what the operator computes.", "declare the computed shape"
    ),
    "broadcast": _error(
        "Operands do not broadcast.", "RESHAPE them to one rank, with each extent equal or 1"
    ),
    "axis": _error("An axis or permutation is out of range.", "count axes from 0, never from the end"),
    "window": _error(
        "A window does not step exactly across its input.", "adjust the padding or border, or SLICE the input"
    ),
    "value-count": _error("An attribute or shape has the wrong number of values.", "give that many values"),
    "value-range": _error("An attribute or constant operand is out of range.", "bring it within the range"),
    "unpredictable": _error(
        "A constant operand fails a REQUIRE, so no run has a defined result.", _SEE_TABLE
    ),
    "zero-point": _error("A type that has no zero point is given one.", "make it 0, and apply it separately"),
    "rescale-mode": _error(
        "RESCALE's attributes contradict its types or each other.", "split it in two RESCALEs"
    ),
    "block-size": _error("Block-scaled values do not fall into whole blocks.", "keep to whole blocks of 32"),
    "condition": _error("A condition is not one boolean.", "reduce it to one, as with REDUCE_ANY"),
    "region-signature": _error(
        "A region's arguments or results do not match its operator's.", "give them the same types, in order"
    ),
    "variable-duplicate": _error("Two variables have one name or uid.", "give each its own"),
    "variable-uid": _error("A uid does not fit in 32 bits.", "choose a smaller uid"),
    "variable-undeclared": _error("A read or write names no declared variable.", "declare the variable"),
    "variable-type": _error(
        "A read, write or initial value is not of its variable's shape and type.", "use the declared type"
    ),
    "variable-uninitialised": _error(
        "A variable is certain to be read before it has a value.",
        "give it an initial value or write it first; to run it as it is, give it a state",
    ),
    "max-rank": _level("A rank exceeds MAX_RANK.", "merge axes with RESHAPE"),
    "max-log2-size": _level("A tensor's bytes or a shape's value exceed MAX_LOG2_SIZE.", "split the tensor"),
    "max-kernel": _level("A kernel or padding exceeds MAX_KERNEL.", "use a smaller window, or several"),
    "max-stride": _level("A stride exceeds MAX_STRIDE.", "stride in two steps"),
    "max-scale": _level("RESIZE's scale exceeds MAX_SCALE.", "resize in two steps"),
    "max-nesting": _level("Control flow nests deeper than MAX_NESTING.", "flatten it, as with SELECT"),
    "max-tensor-list-size": _level(
        "A list exceeds MAX_TENSOR_LIST_SIZE.", "CONCAT some of the tensors first"
    ),
    "max-shape-len": _level("A shape operator's length exceeds MAX_SHAPE_LEN.", "compute it in parts"),
    "needs-version": _target(
        "An operator or type needs a later version of TOSA.", "use a target that has it"
    ),
    "needs-profile": _target(
        "An operator or type needs a profile that the target lacks.", "use a target that has it"
    ),
    "needs-extension": _target(
        "An operator or type needs an extension that the target lacks.", "use a target that has it"
    ),
    "dynamic-shape": _target(
        "A dimension is dynamic, which needs TOSA 1.1.",
        "resolve it with `tosa-deploy convert` (--shape sets the inputs' shapes), or use --spec 1.1",
    ),
    "constant-operand": _target(
        "An operand must be a compile-time constant.", "make it a constant, or add the extension dynamic"
    ),
    "dropped-operator": _target("The target lacks an operator.", "replace it, or run that part elsewhere"),
    # Found later than a check: by the compiler, by Vela, or against what a device says of itself.
    "arena-budget": _target("The arena exceeds the target's `arena_bytes`.", "try --optimize memory"),
    "program-budget": _target("The program exceeds the target's `program_bytes`.", "use a smaller model"),
    "device-npu": _target(
        "A command stream is for another NPU than the device's or the target's, or needs more fast memory.",
        "compile the model for that device",
    ),
    "npu-operator": _target("Vela cannot put an operator on the NPU.", "replace it, or leave it to the CPU"),
    "firmware-unsupported": _target("No firmware can run an operator or type.", "run it on the device 'sim'"),
    "firmware-size": _target("A tensor is too large for the firmware to address.", "split the tensor"),
    "device-operator": _target("The device lacks an operator or kernel.", "build the firmware with it"),
    "device-arena": _target("The arena exceeds the device's free RAM.", "try --optimize memory"),
    "device-program": _target("The program exceeds the device's RAM and flash.", "use a smaller model"),
}
