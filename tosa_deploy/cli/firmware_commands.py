"""firmware build, export and serve."""

import logging
from argparse import Namespace

from tosa_deploy.device.registry import canonical_name
from tosa_deploy.errors import UsageError
from tosa_deploy.files import write_file
from tosa_deploy.firmware.build import Firmware
from tosa_deploy.firmware.export import export_firmware
from tosa_deploy.firmware.machine import Machine
from tosa_deploy.jobs.firmware_build import build_firmware, models_to_keep
from tosa_deploy.spec.npus import NPUS
from tosa_deploy.spec.target import core_of, load_target

log = logging.getLogger(__name__)


def build(options: Namespace) -> int:
    firmware = _build(options)
    if options.output:
        write_file(options.output, firmware.path.read_bytes())
    print(
        f"{options.output or firmware.path}: {firmware.code_bytes:,} bytes of code for {firmware.board.name}"
    )
    return 0


def export(options: Namespace) -> int:
    if options.target and options.layout != "tree":
        raise UsageError(
            "--target is only for --layout tree; in the others, the compiler's flags choose the core"
        )
    core = core_of(load_target(options.target)) if options.target else None
    models = models_to_keep(options.only, options.optimize)
    written = export_firmware(options.folder, models, core=core, layout=options.layout)
    kernels = f", with the {core.backend} kernels for {core.name}" if core else ""
    if options.layout != "tree":
        kernels = "; the compiler's own flags choose the kernels"
    print(f"{options.folder}: wrote {len(written)} files{kernels}")
    return 0


def serve(options: Namespace) -> int:
    name, peripheral = options.device, None
    if options.device.strip().lower().startswith("npu:"):
        from tosa_deploy.device.npu import npu_sources
        from tosa_deploy.device.npu_server import NpuServer

        server = NpuServer(NPUS[canonical_name(name).removeprefix("npu:")])
        peripheral = server.peripheral
        options = Namespace(**vars(options) | {"device": "host", "source": [*options.source, *npu_sources()]})
    with Machine(_build(options), port=options.port, peripheral=peripheral) as machine:
        print(machine.url, flush=True)
        log.info("%s is running; Ctrl-C stops it", name)
        machine.wait()
    return 0


def _build(options: Namespace) -> Firmware:
    return build_firmware(
        options.device,
        only=options.only,
        link=options.link,
        optimize=options.optimize,
        arena_bytes=options.arena_bytes,
        sources=options.source,
        compiler=options.compiler,
    )
