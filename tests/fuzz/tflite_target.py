"""What the .tflite fuzzer and the mutation test start from, and what they do with each file."""

from tests.support.tflite_cases import CASES
from tosa_deploy.checker import check
from tosa_deploy.errors import ReadError, UsageError
from tosa_deploy.formats.flatbuffer import tosa_bytes
from tosa_deploy.importers.imported import ImportOptions
from tosa_deploy.importers.tflite.importer import import_tflite
from tosa_deploy.spec.target import Target

_WIDEST = Target(level="none")


def exercise(content):
    """Whether the file imports as legal TOSA. Any exception is a fault."""
    try:
        graph = import_tflite(content, "m.tflite", ImportOptions()).graph
    except (ReadError, UsageError):
        return False
    return check(graph, _WIDEST).ok and bool(tosa_bytes(graph))


def seeds():
    return [case.draw(0).content() for case in CASES if case.type in ("int8", "float32")]
