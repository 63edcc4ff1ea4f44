"""The command line: parse, call the library, print."""

import gc
import logging
import os
import signal
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import NoReturn

from tosa_deploy.cli import console
from tosa_deploy.cli.parser import build_parser
from tosa_deploy.errors import CheckError, Error
from tosa_deploy.files import printable

log = logging.getLogger(__name__)

_SIGNALLED = 128


def run_process() -> NoReturn:
    """The console script."""
    if sys.argv[1:2] not in (["check"], ["convert"], ["inspect"]):
        sys.exit(main())
    # Build systems call these often, and their time goes to starting and stopping. They multiply no matrices,
    # make no garbage in cycles, and leave nothing open that the interpreter would have to close.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    gc.disable()
    os._exit(main())


def main(arguments: Sequence[str] | None = None) -> int:
    # Unwinding on SIGTERM, as on Ctrl-C, closes devices and removes half-written files.
    previous = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(_SIGNALLED + number))
    with console.guarded_streams(), console.logging_to_stderr():
        try:
            return _run(sys.argv[1:] if arguments is None else arguments)
        except CheckError as error:
            # Each finding says its own kind, so it needs no prefix.
            print(printable(str(error)), file=sys.stderr)
            return error.exit_status
        except Error as error:
            log.error("%s", error)
            return error.exit_status
        except MemoryError:
            log.error("this machine has too little memory for that")
            return Error.exit_status
        except KeyboardInterrupt:
            return _SIGNALLED + signal.SIGINT
        except BrokenPipeError:
            return Error.exit_status
        except OSError as error:
            log.error("%s", f"{error.filename}: {error.strerror}" if error.filename else error)
            return Error.exit_status
        finally:
            signal.signal(signal.SIGTERM, previous)


def _run(arguments: Sequence[str]) -> int:
    options = build_parser(next(iter(arguments), None)).parse_args(arguments)
    console.set_verbosity(options.verbose - options.quiet)
    # A command's module is imported only now, so that `--help` need not wait for NumPy.
    module, function = options.handler.split(":")
    status: int = getattr(import_module(f"{__name__}.{module}"), function)(options)
    return status
