"""From an ONNX file to TOSA."""

from importlib.util import find_spec
from mmap import mmap

from tosa_deploy.errors import UsageError
from tosa_deploy.importers.imported import Imported, ImportOptions


def import_onnx(content: bytes | mmap, source: str, options: ImportOptions) -> Imported:
    """`source` is the file's path. Raises CheckError with a finding for each operator that we lack."""
    if find_spec("onnx") is None:
        raise UsageError(f"{source}: reading ONNX files needs an extra: pip install 'tosa-deploy[onnx]'")
    from tosa_deploy.importers.onnx.importer import import_model

    return import_model(content, source, options)
