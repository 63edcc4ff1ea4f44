"""The quantizer's process."""

import sys
from importlib import import_module

from tosa_deploy.device.source.serving import serve
from tosa_deploy.quantizers.request import Refusal, Request


def answer(request: Request) -> tuple[str | None, bytes]:
    try:
        return None, import_module(f"tosa_deploy.quantizers.for_{sys.argv[1]}").quantize(request)
    except Refusal as refusal:
        return str(refusal), b""


if __name__ == "__main__":
    serve(answer)
