"""Runs .tflite files in TFLite Micro or in LiteRT's reference kernels, in one child, since both can abort."""

import atexit
import os
import pickle
import subprocess
import sys
from functools import cache

ARENA_BYTES = 1 << 25


class RefusedError(Exception):
    """The runtime does not run the model."""


@cache
def _child():
    child = subprocess.Popen([sys.executable, "-P", __file__], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    atexit.register(child.communicate)
    return child


def run_source(runtime, content, invocations):
    """The outputs of each of consecutive invocations. `runtime` is `micro` or `litert`."""
    child = _child()
    pickle.dump((runtime, content, invocations), child.stdin)
    child.stdin.flush()
    try:
        answer = pickle.load(child.stdout)
    except EOFError:
        _child.cache_clear()
        answer = f"it ended with status {child.wait()}"
    if isinstance(answer, str):
        raise RefusedError(f"{runtime}: {answer}")
    return answer


def _micro(content, invocations):
    from tflite_micro.python.tflite_micro import runtime
    from tflite_micro.tensorflow.lite.micro.python import schema_py_generated as schema

    interpreter = runtime.Interpreter.from_bytes(content, arena_size=ARENA_BYTES)
    count = schema.Model.GetRootAs(content).Subgraphs(0).OutputsLength()
    for inputs in invocations:
        for index, values in enumerate(inputs):
            interpreter.set_input(values, index)
        interpreter.invoke()
        yield [interpreter.get_output(index).copy() for index in range(count)]


def _litert(content, invocations):
    from ai_edge_litert.interpreter import Interpreter, OpResolverType

    interpreter = Interpreter(model_content=content, experimental_op_resolver_type=OpResolverType.BUILTIN_REF)
    for port, values in zip(interpreter.get_input_details(), invocations[0], strict=True):
        if tuple(port["shape"]) != values.shape:
            interpreter.resize_tensor_input(port["index"], values.shape)
    interpreter.allocate_tensors()
    for inputs in invocations:
        for port, values in zip(interpreter.get_input_details(), inputs, strict=True):
            interpreter.set_tensor(port["index"], values)
        interpreter.invoke()
        yield [interpreter.get_tensor(port["index"]) for port in interpreter.get_output_details()]


def _serve():
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # the runtimes print as they go
    while sys.stdin.buffer.peek(1):
        runtime, content, invocations = pickle.load(sys.stdin.buffer)
        try:
            answer = list({"micro": _micro, "litert": _litert}[runtime](content, invocations))
        except (RuntimeError, ValueError) as error:
            answer = str(error)
        pickle.dump(answer, answers)
        answers.flush()


if __name__ == "__main__":
    _serve()
